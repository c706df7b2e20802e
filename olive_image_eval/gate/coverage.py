"""Classes and slices that the records say too little of: after an early stop, or for want of labelled images."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil

from olive_image_eval.errors import some
from olive_image_eval.facts import DataFacts
from olive_image_eval.gate.groups import Group, Key
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.result import Check
from olive_image_eval.options.limits import Limits

NOTHING = Outcomes(0, 0, 0, 0)
_FEWEST_TO_FAIL = 5
"""No smaller group can lose beyond chance."""
_RIGHT_TO_CLEAR = 4
"""A class or slice is clear once the reference was right on so many of its images, and few of them are lost."""
_SUSPICIOUS_DROP = 0.15
_MOST_PROBED = 256


def option_for(key: Key) -> str:
    return "max_class_drop" if key[0] is None else "max_slice_drop"


def more_to_see(key: Key, seen: Outcomes, unscored: int, limits: Limits) -> int:
    """How many more images of a group must be scored before a run that stopped early may pass."""
    if (
        getattr(limits, option_for(key)) == "none"
        or seen.total + unscored < _FEWEST_TO_FAIL
        or seen.total >= _MOST_PROBED
    ):
        return 0
    if seen.lost - seen.gained > _SUSPICIOUS_DROP * seen.total:
        return min(unscored, max(1, round(seen.total)))
    missing = ceil(_RIGHT_TO_CLEAR - seen.right_before)
    return min(unscored, max(missing, round(seen.total / 2))) if missing > 0 else 0


def check_unscored(groups: Mapping[str, Sequence[Group]], data: DataFacts, limits: Limits) -> Iterator[Check]:
    """A run that stopped for a fail, or under other limits, has not seen what a pass needs."""
    seen, asked = {group.key: group.seen for of_kind in groups.values() for group in of_kind}, limits.asked_for()
    waiting = [
        (column, value)
        for column, value, count in data.unscored
        if column in (None, *limits.slice_by)
        and (
            more_to_see((column, value), seen.get((column, value), NOTHING), count, limits)
            or ((column, value) not in seen and option_for((column, value)) in asked)
        )
    ]
    for option in sorted(set(map(option_for, waiting))):
        noun = option.split("_")[1]
        summary = f"The run stopped before it had seen enough of every {noun}. Run it again, with these limits."
        yield Check(name=option, verdict="inconclusive", limit=0, estimate=0, summary=summary)


def unjudged_slices(groups: Mapping[str, Sequence[Group]], data: DataFacts, limits: Limits) -> str | None:
    """Names those whose images are all unlabelled or invalid."""
    judged = {group.key for group in groups.get("max_slice_drop", ())} | {key[:2] for key in data.unscored}
    absent = [(column, value) for column in limits.slice_by for value in data.slice_values.get(column, ())]
    names = [f"{column}={value}" for column, value in absent if (column, value) not in judged]
    return some(names) if names and "max_slice_drop" in groups else None
