"""Losses that mAP hides: those of one class, of one object size or of one slice. Each is called a part here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from olive_image_eval.errors import some
from olive_image_eval.facts import Facts
from olive_image_eval.findings import Code
from olive_image_eval.gate.estimates import Estimate
from olive_image_eval.gate.intervals import ALPHA, Interval
from olive_image_eval.gate.metric import Check, Method, Verdict, decide, say_against, say_value
from olive_image_eval.gate.subgroups import GUARDED_DROP, drop_metric
from olive_image_eval.tasks.detection.scores import Scores

SIZE_COLLAPSED = Code("size_collapsed", "error", "The candidate lost much of its AP or F1 on the objects of one size.")
PartKind = Literal["class", "size", "slice"]
_CHECK_NAMES = {"class": "max_class_drop", "size": SIZE_COLLAPSED.name, "slice": "max_slice_drop"}
_SMALLEST_COLLAPSE = 0.05
"""A part also counts as collapsed if it lost half of what it had, provided that this is at least so much."""


class PartFigures(Facts):
    """The figures of a detector on the objects of one class, one size or one slice."""

    name: str
    objects: int
    ap: float
    """COCO's average precision, over IoUs from 0.5 to 0.95."""
    ap50: float
    f1: float
    precision: float | None
    """Null where the model has no detection above the threshold."""
    recall: float
    drop: Interval | None = None
    """The loss of `ap`, for a candidate."""
    beyond_chance: bool = False
    """That loss is more than luck, given how many parts were looked at."""


@dataclass(frozen=True)
class Loss:
    """What a candidate lost of one figure of one part."""

    part: str
    figure: Literal["AP", "F1"]
    before: float
    estimate: Estimate
    tests: int
    """The number of losses of this kind of part, among which the risk of a false alarm is shared."""

    def is_surely_over(self, limit: float) -> bool:
        """Return whether the loss is over a limit by more than the worst of so many losses would be by luck."""
        strict = replace(self.estimate.evidence, alpha=ALPHA / self.tests)
        return replace(self.estimate, evidence=strict).interval().low > limit

    @property
    def guarded(self) -> float:
        """The loss beyond which the part has collapsed."""
        return min(GUARDED_DROP, max(self.before / 2, _SMALLEST_COLLAPSE))

    def __str__(self) -> str:
        return f"{self.part!r} ({self.figure} from {self.before:.1%} to {self.before - self.estimate.value:z.1%})"


def losses_of(before: Mapping[str, Scores], after: Mapping[str, Scores]) -> list[Loss]:
    """Return the loss of AP and the loss of F1 for each part, given both models' scores by the part's name."""
    losses = []
    for name, was in before.items():
        losses.append(Loss(name, "AP", was.ap.value, was.ap_drop_to(after[name]), 2 * len(before)))
        losses.append(Loss(name, "F1", was.f1.value, was.f1_drop_to(after[name]), 2 * len(before)))
    return losses


def part_figures(scores: Mapping[str, Scores], losses: list[Loss]) -> list[PartFigures]:
    """Return the report's figures for each part. The reference has no losses."""
    of_ap = {loss.part: loss for loss in losses if loss.figure == "AP"}
    return [
        PartFigures(
            name=name,
            objects=each.objects,
            ap=each.ap.value,
            ap50=each.ap50,
            f1=each.f1.value,
            precision=each.precision,
            recall=each.recall,
            drop=of_ap[name].estimate.interval() if of_ap else None,
            beyond_chance=bool(of_ap) and of_ap[name].is_surely_over(0),
        )
        for name, each in scores.items()
    ]


def check_parts(
    kind: PartKind, limit: float | Literal["none"] | None, losses: list[Loss], method: Method
) -> Check | None:
    """Hold all parts of one kind against a limit. The default guard gives a check only if it fails."""
    if limit == "none" or not losses:
        return None
    collapsed = [loss for loss in losses if loss.estimate.value > max(loss.guarded, limit or 0)]
    collapsed = sorted((loss for loss in collapsed if loss.is_surely_over(0)), key=lambda loss: -loss.estimate.value)
    if collapsed and (limit or 0) <= GUARDED_DROP:
        named = some((loss for loss in collapsed if loss is next(x for x in collapsed if x.part == loss.part)), str)
        summary = f"The candidate collapsed in the {'object size' if kind == 'size' else kind} {named}, beyond chance."
        found = _check(kind, collapsed[0], "fail", collapsed[0].guarded if limit is None else limit, summary)
        return found.replace(also_about=sorted({loss.part for loss in collapsed} - {found.subject}))
    return None if limit is None else _check_every(kind, limit, losses, method)


def _check_every(kind: PartKind, limit: float, losses: list[Loss], method: Method) -> Check:
    """To pass, all must hold, which needs no correction. One is enough to fail, so there they share the risk."""

    def verdict_on(loss: Loss) -> Verdict:
        verdict = decide(loss.estimate.interval(), limit, method, higher_is_better=False)
        may_be_luck = verdict == "fail" and method != "point" and not loss.is_surely_over(limit)
        return "inconclusive" if may_be_luck else verdict

    order = ["pass", "inconclusive", "fail"]
    worst = max(losses, key=lambda loss: (order.index(verdict_on(loss)), loss.estimate.value))
    verdict, found = verdict_on(worst), drop_metric("drop", "Drop").measured(worst.estimate.interval())
    summary = (
        f"The worst {kind} of {len(losses) // 2:,}, {worst.part!r}, drops {say_value(found, method)} in "
        f"{worst.figure}; {say_against(found, limit, verdict)}."
    )
    others = {loss.part for loss in losses if verdict_on(loss) == verdict != "pass"} - {worst.part}
    return _check(kind, worst, verdict, limit, summary).replace(also_about=sorted(others))


def _check(kind: PartKind, worst: Loss, verdict: Verdict, limit: float, summary: str) -> Check:
    about = {"name": _CHECK_NAMES[kind], "subject": worst.part, "unit": "points", "higher_is_better": False}
    return Check(**about, verdict=verdict, limit=limit, **dict(worst.estimate.interval()), summary=summary)
