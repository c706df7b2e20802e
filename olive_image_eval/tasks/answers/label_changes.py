"""`--label-changes`: the drop over all images, from labels for only those on which the models differ.

An image with the same answer adds nothing to the drop, whatever its label. A changed one without a label is taken at
its worst for passing, and at its best for failing, so a verdict stands whichever labels arrive.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.groups import Marks, check_groups
from olive_image_eval.gate.intervals import Interval, Outcomes
from olive_image_eval.gate.limits import DROP, Rate, check_rate, images_needed
from olive_image_eval.gate.result import Check
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS, Labels, Predictions, Records, is_labelled
from olive_image_eval.tasks.answers.ranking import agrees, is_right

BIASED_LIMITS = ("max_top5_drop", "min_relative_accuracy", "min_accuracy", "min_recall", "max_auc_drop")


@dataclass(frozen=True)
class Bounds:
    """What the labels so far leave possible for one candidate."""

    worst: Marks
    best: Marks
    changed: NDArray[np.bool_]

    @classmethod
    def of(cls, evidence: Evidence, known: Labels, ruled_out: Labels) -> "Bounds":
        pair, changed = (evidence.reference, evidence.candidate), ~agrees(evidence.reference, evidence.candidate)

        def may_be_right(answers: Predictions) -> NDArray[np.bool_]:
            is_open = ~is_right(answers, ruled_out) & (answers["top_k"][:, 0] != NO_CLASS)
            return np.where(is_labelled(known), is_right(answers, known), is_open)

        # An unchanged image is marked right for both: whether it is or not, it is neither lost nor gained.
        surely = [~changed | is_right(answers, known) for answers in pair]
        possibly = [~changed | may_be_right(answers) for answers in pair]
        everywhere = evidence.reference["top_k"][:, 0] != NO_CLASS
        return cls(
            Marks(evidence, possibly[0], surely[1], everywhere),
            Marks(evidence, surely[0], possibly[1], everywhere),
            changed,
        )

    @property
    def missing(self) -> NDArray[np.bool_]:
        return np.asarray((self.worst.before != self.best.before) | (self.worst.after != self.best.after))

    def known(self) -> Marks:
        """With the images that lack a label as unchanged."""
        return Marks(
            self.worst.evidence, self.best.before | self.missing, self.worst.after | self.missing, self.worst.among
        )

    def drop(self) -> Interval:
        evidence = self.worst.evidence
        known, best, worst = (
            DROP.interval(marks.outcomes(), evidence.method, evidence.alpha)
            for marks in (self.known(), self.best, self.worst)
        )
        return Interval(estimate=known.estimate, low=best.low, high=worst.high)

    def figures(self) -> dict[str, Any]:
        known = self.known().outcomes()
        if not known.total:
            return {}
        bounds = [(each.lost - each.gained) / each.total for each in (self.best.outcomes(), self.worst.outcomes())]
        return {"lost": round(known.lost), "gained": round(known.gained), "drop": self.drop(), "drop_bounds": bounds}

    def checks(self, kind: Rate, limit: float, limits: Limits, names: Sequence[str]) -> Iterator[Check]:
        evidence = self.worst.evidence
        if not self.worst.among.any():
            return
        worst, best = (
            check_rate(kind, limit, each.outcomes(), evidence.method, evidence.alpha)
            for each in (self.worst, self.best)
        )
        yield self._drop_check(kind, worst, best) if self.missing.any() else worst
        answers = evidence.reference["top_k"][:, 0]
        for option, group in (
            ("max_class_drop", lambda marks: marks.by_class(answers, names)),
            ("max_slice_drop", Marks.by_slice),
        ):
            at_worst, at_best = (
                check_groups(option, getattr(limits, option), group(each), evidence) for each in (self.worst, self.best)
            )
            if at_best and at_best.verdict == "fail":
                yield at_best
            elif at_worst and at_worst.verdict == "fail":
                summary = f"Until its changed images have labels, {at_worst.subject!r} may have lost too much."
                yield at_worst.model_copy(update={"verdict": "inconclusive", "summary": summary})
            elif at_worst:
                yield at_worst

    def _drop_check(self, kind: Rate, worst: Check, best: Check) -> Check:
        if worst.verdict == "pass":
            check, summary = worst, f"Even if every change without a label is a loss: {worst.summary}"
        elif best.verdict == "fail":
            check, summary = best, f"Even if every change without a label is a gain: {best.summary}"
        else:
            check = worst.model_copy(update={"verdict": "inconclusive", "images_needed": None})
            span = f"{best.estimate * 100:.2f} to {worst.estimate * 100:.2f} points"
            summary = f"{kind.title} is {span}, by the labels that are missing. {self._outlook(kind, worst, best)}"
        return check.model_copy(update={**dict(self.drop()), "summary": summary})

    def _outlook(self, kind: Rate, worst: Check, best: Check) -> str:
        """Whether labelling is worth the work."""
        evidence, at_worst, at_best = self.worst.evidence, self.worst.outcomes(), self.best.outcomes()
        lost, gained = (at_worst.lost + at_best.lost) / 2, (at_worst.gained + at_best.gained) / 2
        even = Outcomes(at_worst.total - lost - gained, lost, gained, 0)
        if check_rate(kind, worst.limit, even, evidence.method, evidence.alpha).verdict == "pass":
            return "These images are enough: it passes if those changes are as often gains as losses."
        needed = images_needed(kind, worst.limit, even, evidence.method, evidence.alpha)
        more = f" A run on about {needed:,} images would probably settle it." if needed else ""
        if best.verdict == "pass":
            return f"On this many images it passes only if most of those changes are gains.{more}"
        if worst.verdict == "fail":
            return f"On this many images labels can make it fail, but never pass.{more}"
        return f"No labels can settle the limit on this many images, so do not start on them.{more}"


def changed_rows(records: Records) -> tuple[list[int], list[int]]:
    """A row for each picture on which a candidate differs, and for each of those whose label could still matter."""
    changed, missing = np.zeros((2, len(records.ids)), np.bool_)
    for model in range(1, len(records.predictions)):
        evidence = Evidence.of(records, model, Limits(label_changes=True))
        bounds = Bounds.of(evidence, *evidence.of_changes or (evidence.labels, evidence.labels))
        changed, missing = changed | bounds.changed, missing | bounds.missing

    def once(rows: NDArray[np.bool_]) -> list[int]:
        return sorted(np.flatnonzero(rows)[np.unique(records.content[rows], return_index=True)[1]].tolist())

    return once(changed), once(missing)
