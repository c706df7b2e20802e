"""The guards on changed answers. They need no labels, so they also hold where labels are missing or wrong."""

from collections.abc import Iterator, Sequence
from math import sqrt

from olive_image_eval import codes
from olive_image_eval.errors import some
from olive_image_eval.gate.intervals import ALPHA, Outcomes, binomial_tail, share_interval
from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.subgroups import Kind, Subgroup

MOST = 0.5
LARGE_GAIN = 0.05
"""Quantization does not make a model better by this much."""
FEWEST_CHANGES = 5
"""So few images may all be near-ties, whatever happens to the others."""
_UNLABELLED_EXCESS = 0.1
"""Images without a label are often the ambiguous ones, so they may change twice as often as the others, plus this."""


def check_changed_answers(kind: Kind, groups: Sequence[Subgroup], most: float = MOST) -> Iterator[Check]:
    """Fail if most answers of one kind, or in one slice, change beyond chance, and most changes are no known gains.

    In these subgroups `lost` counts the changes that no label shows to be gains, and `gained` the other changes.

    Chance is measured by the other images. In a healthy model, classes that are easily confused change far more often
    than the average, so a subgroup is allowed the square root of the others' rate: 10% where they have 1%, and 32%
    where they have 10%. The 5% are shared among the subgroups that are large enough to fail.
    """
    changed, total = (sum(count(group.seen) for group in groups) for count in (_changed, lambda seen: seen.total))
    able = [group for group in groups if round(group.seen.total) >= FEWEST_CHANGES]

    def has_collapsed(seen: Outcomes) -> bool:
        if _changed(seen) <= most * seen.total or seen.gained > seen.lost or round(_changed(seen)) < FEWEST_CHANGES:
            return False
        chance = min(MOST, sqrt((changed - _changed(seen) + 1) / (total - seen.total + 1)))
        return binomial_tail(round(_changed(seen)), round(seen.total), chance) <= ALPHA / len(able)

    found = sorted(
        (group for group in able if has_collapsed(group.seen)), key=lambda g: g.seen.both_right / g.seen.total
    )
    if found:
        counts = [(group.name, group.seen.in_images()) for group in found]
        listed = some((f"{name!r} ({_changed(seen):,.0f} of {seen.total:,.0f} images)" for name, seen in counts), str)
        where = "where the reference answers" if kind == "class" else "in the slice"
        yield Check(
            name=codes.ANSWERS_CHANGED.name,
            subject=found[0].name,
            also_about=[group.name for group in found[1:]],
            verdict="fail",
            limit=most,
            estimate=_changed(found[0].seen) / found[0].seen.total,
            higher_is_better=False,
            summary=f"The candidate changed most answers {where} {listed}. That is beyond chance, and no labels show "
            "those changes to be gains.",
        )


def check_unlabelled(labelled: Outcomes, unlabelled: Outcomes) -> Iterator[Check]:
    """Fail if far more answers change on the images without a label than on those from which the drop is measured."""
    if not (labelled.total and unlabelled.total):
        return
    few, many = (
        share_interval(Outcomes(_changed(each), 0, 0, each.both_right), z=3) for each in (labelled, unlabelled)
    )
    limit = 2 * few.estimate + _UNLABELLED_EXCESS
    if many.estimate > limit and many.low > few.high:
        yield Check(
            name=codes.UNLABELLED_IMAGES_CHANGED.name,
            verdict="fail",
            limit=limit,
            estimate=many.estimate,
            higher_is_better=False,
            summary=f"The candidate changed {many.estimate:.0%} of the answers on the images without a label, and "
            f"only {few.estimate:.0%} on those with one, so the measured drop says nothing about the unlabelled "
            "images. Label them or, for a classifier, give --label-changes.",
        )


def _changed(outcomes: Outcomes) -> float:
    return outcomes.lost + outcomes.gained
