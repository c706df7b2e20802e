"""Classes and slices that the records say too little about: after an early stop, or for want of labelled images."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil

from olive_image_eval.facts import DataFacts
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.subgroups import Key, Kind, Subgroup, option_for
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS

NOTHING = Outcomes(0, 0, 0, 0)
UNLABELLED: Key = (None, NO_CLASS)
"""The key under which an early stop counts the images without a label."""
_FEWEST_TO_FAIL = 5
"""No smaller subgroup can lose beyond chance."""
_RIGHT_TO_CLEAR = 4
"""A subgroup is clear once the reference was right on this many of its images, and few of them are lost."""
_SUSPICIOUS_DROP = 0.15
_MOST_PROBED = 256

Subgroups = Mapping[Kind, Sequence[Subgroup]]


def kind_of(key: Key) -> Kind:
    """Return whether the key names a class or a slice."""
    return "class" if key[0] is None else "slice"


def more_to_see(key: Key, seen: Outcomes, unscored: int, limits: Limits) -> int:
    """Return how many more images of a subgroup must be scored before a run that stopped early may pass."""
    is_off = getattr(limits, option_for(kind_of(key))) == "none"
    if key == UNLABELLED and not is_off:  # Any of them may be the only sign of a rare answer that was lost.
        return unscored
    if is_off or seen.total + unscored < _FEWEST_TO_FAIL or seen.total >= _MOST_PROBED:
        return 0
    if seen.lost - seen.gained > _SUSPICIOUS_DROP * seen.total:
        return min(unscored, max(1, round(seen.total)))
    missing = ceil(_RIGHT_TO_CLEAR - seen.right_before)
    return min(unscored, max(missing, round(seen.total / 2))) if missing > 0 else 0


def check_unscored(groups: Subgroups, data: DataFacts, limits: Limits) -> Iterator[Check]:
    """Hold back a run that stopped early for a fail, or under other limits, and has not seen what a pass needs."""
    seen, asked = {group.key: group.seen for of_kind in groups.values() for group in of_kind}, limits.asked_for()
    unscored = {(column, value): count for column, value, count in data.unscored if column in (None, *limits.slice_by)}
    waiting = {
        kind_of(key)
        for key, count in unscored.items()
        if more_to_see(key, seen.get(key, NOTHING), count, limits)
        or (key not in seen and key != UNLABELLED and option_for(kind_of(key)) in asked)
    }
    for kind in sorted(waiting):
        summary = f"The run stopped before it had seen enough of every {kind}. Run it again, with these limits."
        yield Check(name=option_for(kind), verdict="inconclusive", limit=0, estimate=0, summary=summary)


def unjudged_slices(groups: Subgroups, data: DataFacts, limits: Limits) -> list[str]:
    """Return the names of the slices whose images are all unlabelled or invalid."""
    judged = {group.key for group in groups.get("slice", ())} | {key[:2] for key in data.unscored}
    every = [(column, value) for column in limits.slice_by for value in data.slice_values.get(column, ())]
    return [f"{column}={value}" for column, value in every if (column, value) not in judged and "slice" in groups]
