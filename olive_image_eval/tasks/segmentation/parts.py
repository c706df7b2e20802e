"""The IoU of each class and the mean IoU of each slice, with the limits and the default guards on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from olive_image_eval.errors import some
from olive_image_eval.gate.estimates import Estimate, Influences
from olive_image_eval.gate.evidence import Evidence, Mask, Numbers
from olive_image_eval.gate.metric import Check, Verdict, decide, say_against, say_value
from olive_image_eval.gate.subgroups import (
    GUARDED_DROP,
    Correctness,
    Kind,
    Subgroup,
    beyond_chance,
    drop_metric,
    option_for,
)
from olive_image_eval.tasks.segmentation.overlap import Overlap

_CLEARLY = 0.9
"""An image counts as lost if the candidate keeps less than this share of its IoU, and as gained the other way."""
_LEAST_TO_COLLAPSE = 0.05
"""A class whose IoU falls by more than this and by more than half has collapsed, even if it had under 25 points."""


@dataclass(frozen=True)
class Part:
    """One class or slice, with both models' IoU over all its pixels."""

    images: Subgroup
    """The numbers of its images that were clearly lost and gained, which say whether a loss is beyond chance."""
    before: Influences
    after: Influences

    @property
    def drop(self) -> Estimate:
        """The reference's IoU minus the candidate's."""
        return self.before.drop_to(self.after)


def class_parts(before: Overlap, after: Overlap, evidence: Evidence, names: Sequence[str]) -> Iterator[Part]:
    """Yield the classes that some mask has. An image counts under each class that it has."""
    weights = evidence.weights(before.judged)
    for label in range(len(names)):
        was, now = (each.mean_iou(weights, evidence, label) for each in (before, after))
        if was and now:
            one, other = (each.of_class(label) for each in (before, after))
            # False pixels in an image without the class are a loss of that class too.
            flooded = (other.given - one.given)[:, 0] > one.true.sum() / one.judged.sum()
            has = one.true[:, 0] > 0
            marked = _changes(evidence, np.where(has, one.by_image(), 1), other.by_image() * has, has | flooded)
            (images,) = marked.by_class(np.full(len(weights), label, np.int32), names)
            yield Part(images, was, now)


def slice_parts(before: Overlap, after: Overlap, evidence: Evidence) -> Iterator[Part]:
    """Yield the slices in which some pixel has a class."""
    labelled = before.judged
    for images in _changes(evidence, before.by_image(), after.by_image(), labelled).by_slice():
        weights = evidence.weights(labelled & (evidence.slices[str(images.key[0])] == images.key[1]))
        was, now = (each.mean_iou(weights, evidence) for each in (before, after))
        if was and now:
            yield Part(images, was, now)


def _changes(evidence: Evidence, before: Numbers, after: Numbers, among: Mask) -> Correctness:
    return Correctness(evidence, before >= _CLEARLY * after, after >= _CLEARLY * before, among)


def check_parts(
    kind: Kind, limit: float | Literal["none"] | None, parts: Sequence[Part], evidence: Evidence
) -> Check | None:
    """Hold all classes or all slices against a limit. The default guard gives a check only if it fails."""
    if limit == "none" or not parts:
        return None
    losing = {each.key for each in beyond_chance([part.images for part in parts])}

    def has_collapsed(part: Part) -> bool:
        drop, most = part.before.value - part.after.value, min(GUARDED_DROP, part.before.value / 2)
        return part.images.key in losing and drop > max(most, _LEAST_TO_COLLAPSE, limit or 0)

    if collapsed := sorted(filter(has_collapsed, parts), key=lambda part: part.after.value - part.before.value):
        worst = collapsed[0]
        listed = some((f"{p.images.name!r} (from {p.before.value:.1%} to {p.after.value:.1%})" for p in collapsed), str)
        summary = f"The candidate's IoU collapsed in the {kind} {listed}, which is beyond chance."
        most = max(_LEAST_TO_COLLAPSE, min(GUARDED_DROP, worst.before.value / 2))
        found = _check(kind, worst, "fail", most if limit is None else limit, summary)
        return found.replace(also_about=[part.images.name for part in collapsed[1:]])
    return None if limit is None else _check_every(kind, limit, parts, evidence)


def _check_every(kind: Kind, limit: float, parts: Sequence[Part], evidence: Evidence) -> Check:
    """To pass, all must hold, which needs no correction. One is enough to fail, so there they share the 5%."""
    strict = replace(evidence, alpha=evidence.alpha / len(parts))

    def judged(part: Part) -> tuple[Verdict, Part]:
        drop = part.drop
        usual, shared = (
            decide(each.interval(), limit, evidence.method, higher_is_better=False)
            for each in (drop, replace(drop, evidence=strict))
        )
        return shared if usual == "fail" else usual, part

    order = ["fail", "inconclusive", "pass"]
    (verdict, worst), *rest = sorted(map(judged, parts), key=lambda each: (order.index(each[0]), -each[1].drop.value))
    others = [part.images.name for same, part in rest if same == verdict != "pass"]
    drop = drop_metric("drop", "Drop").measured(worst.drop.interval())
    summary = (
        f"The IoU of the worst {kind} of {len(parts):,}, {worst.images.name!r}, drops "
        f"{say_value(drop, evidence.method)}; {say_against(drop, limit, verdict)}."
        + (f" The same holds for {some(others)}." if others else "")
    )
    return _check(kind, worst, verdict, limit, summary).replace(also_about=others)


def _check(kind: Kind, worst: Part, verdict: Verdict, limit: float, summary: str) -> Check:
    return Check(
        name=option_for(kind),
        subject=worst.images.name,
        verdict=verdict,
        limit=limit,
        **dict(worst.drop.interval()),
        unit="points",
        higher_is_better=False,
        summary=summary,
    )
