"""`--label-changes`: the drop over all images, from labels for only those on which the models differ.

An image with the same answer adds nothing to the drop, whatever its label. A changed one without a label is taken at
its worst for passing, and at its best for failing, so a verdict stands whichever labels arrive.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.findings import Code, Finding
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import Interval, Outcomes, sign_test
from olive_image_eval.gate.metric import Check, check
from olive_image_eval.gate.rates import DROP, Rate
from olive_image_eval.gate.slice_recalls import by_class_in_slice, check_slice_recalls
from olive_image_eval.gate.subgroups import Correctness, Kind, Subgroup, check_subgroups, option_for
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS, Labels, Predictions, Records, is_labelled
from olive_image_eval.tasks.classification.ranking import agrees, is_right

BIASED_LIMITS = ("max_top5_drop", "min_relative_accuracy", "min_accuracy", "min_recall", "max_auc_drop")
LABELS_FIT_NEITHER = Code("labels_fit_neither", "error", "The labels of nearly all changed images fit neither model.")
_MOST_FITTING_NEITHER = 0.75
"""On a hard task, up to about half of a healthy model's changes go from one wrong answer to another."""
_NEITHER_BY_LUCK = 0.005


@dataclass(frozen=True)
class Bounds:
    """What the labels so far leave possible for one candidate."""

    worst: Correctness
    best: Correctness
    changed: NDArray[np.bool_]

    @classmethod
    def of(cls, evidence: Evidence, known: Labels, ruled_out: Labels) -> "Bounds":
        """Return the bounds, given the classes that each image is known to have and known not to have."""
        pair, changed = (evidence.reference, evidence.candidate), ~agrees(evidence.reference, evidence.candidate)

        def may_be_right(answers: Predictions) -> NDArray[np.bool_]:
            is_open = ~is_right(answers, ruled_out) & (answers["top_k"][:, 0] != NO_CLASS)
            return np.where(is_labelled(known), is_right(answers, known), is_open)

        # An unchanged image is marked right for both: whether it is or not, it is neither lost nor gained.
        surely = [~changed | is_right(answers, known) for answers in pair]
        possibly = [~changed | may_be_right(answers) for answers in pair]
        everywhere = evidence.reference["top_k"][:, 0] != NO_CLASS
        return cls(
            Correctness(evidence, possibly[0], surely[1], everywhere),
            Correctness(evidence, surely[0], possibly[1], everywhere),
            changed,
        )

    @property
    def missing(self) -> NDArray[np.bool_]:
        """The changed images whose label could still matter."""
        return np.asarray((self.worst.before != self.best.before) | (self.worst.after != self.best.after))

    def known(self) -> Correctness:
        """Return what the labels so far show, with the images that still lack one counted as unchanged."""
        return Correctness(
            self.worst.evidence, self.best.before | self.missing, self.worst.after | self.missing, self.worst.among
        )

    def drop(self) -> Interval:
        """Return the known drop, with an interval that holds whichever labels arrive."""
        evidence = self.worst.evidence
        known, best, worst = (
            DROP.interval(marked.outcomes(), evidence.method, evidence.alpha)
            for marked in (self.known(), self.best, self.worst)
        )
        return Interval(estimate=known.estimate, low=best.low, high=worst.high)

    def details(self) -> dict[str, Any]:
        """Return the known losses and gains, and the smallest and largest drop that the missing labels allow."""
        known = self.known().outcomes().in_images()
        if not known.total:
            return {}
        bounds = [(each.lost - each.gained) / each.total for each in (self.best.outcomes(), self.worst.outcomes())]
        return {"lost": round(known.lost), "gained": round(known.gained), "drop_bounds": bounds}

    def check_drop(self, rate: Rate, limits: Limits) -> Iterator[Check]:
        """Check the drop. It passes only if it passes at its worst, and fails only if it fails at its best."""
        evidence, limit = self.worst.evidence, limits.in_force("max_drop") or 0
        if not self.worst.among.any():
            return
        worst, best = (
            check(rate.measure(each.outcomes(), evidence.method, evidence.alpha), limit, evidence.method)
            for each in (self.worst, self.best)
        )
        if not self.missing.any():
            yield worst
            return
        if worst.verdict == "pass":
            found, summary = worst, f"Even if every change without a label is a loss: {worst.summary}"
        elif best.verdict == "fail":
            found, summary = best, f"Even if every change without a label is a gain: {best.summary}"
        else:
            found = worst.replace(verdict="inconclusive", images_needed=None)
            span = f"{best.estimate * 100:.2f} to {worst.estimate * 100:.2f} points"
            summary = (
                f"{rate.metric.title} is {span}, depending on the labels that are missing. "
                f"{self._outlook(rate, worst, best)}"
            )
        yield found.replace(**dict(self.drop()), summary=summary)

    def check_subgroups(self, limits: Limits, class_names: Sequence[str]) -> Iterator[Check]:
        """Check the classes and slices. One that may have collapsed blocks a pass until labels clear it."""
        evidence, answers = self.worst.evidence, self.worst.evidence.reference["top_k"][:, 0]
        splits: dict[Kind, Callable[[Correctness], list[Subgroup]]] = {
            "class": lambda marked: marked.by_class(answers, class_names),
            "slice": Correctness.by_slice,
        }
        for kind, split in splits.items():
            limit = getattr(limits, option_for(kind))
            at_worst, at_best = (
                check_subgroups(kind, limit, split(each), evidence) for each in (self.worst, self.best)
            )
            yield from _whichever_labels_arrive(at_worst, at_best)

    def check_slice_recalls(self, limits: Limits, class_names: Sequence[str]) -> Iterator[Check]:
        """Check each of the reference's answers within each slice, in the same way."""
        answers = self.worst.evidence.reference["top_k"][:, 0]
        at_worst, at_best = (
            next(check_slice_recalls(by_class_in_slice(each, answers, class_names), limits), None)
            for each in (self.worst, self.best)
        )
        if at_best:  # An unchanged image counts as right here, so the shares in its summary would be no recalls.
            summary = f"The candidate lost at least {at_best.estimate:.0%} of the answers {at_best.subject!r}."
            at_best = at_best.replace(summary=f"{summary} That is beyond chance.")
        return _whichever_labels_arrive(at_worst, at_best)

    def doubt_labels(self, rate: Rate, limits: Limits) -> Iterator[Finding]:
        """Doubt labels that fit neither model on nearly all changes, if the verdict rests on them.

        Such a change is neither a loss nor a gain, so labels in another vocabulary would clear any candidate.
        """
        evidence, known, labelled = self.worst.evidence, self.known(), self.changed & ~self.missing
        neither = labelled & ~known.before & ~known.after
        counts = Correctness(evidence, neither, neither, labelled).guard_outcomes()
        is_usual = counts.both_right <= _MOST_FITTING_NEITHER * counts.total
        if is_usual or sign_test(round(counts.both_right), round(counts.both_wrong)) > _NEITHER_BY_LUCK:
            return
        as_losses = replace(self.worst, before=self.worst.before | neither).outcomes()
        if rate.decide(limits.in_force("max_drop") or 0, as_losses, evidence.method, evidence.alpha) != "pass":
            yield LABELS_FIT_NEITHER(
                f"The labels of {neither.sum():,} of the {labelled.sum():,} changed images fit neither model, so those "
                "changes would count as harmless. Check the labels, and that they name the model's classes."
            )

    def _outlook(self, rate: Rate, worst: Check, best: Check) -> str:
        """Return a sentence on whether labelling is worth the work."""
        evidence, at_worst, at_best = self.worst.evidence, self.worst.outcomes(), self.best.outcomes()
        lost, gained = (at_worst.lost + at_best.lost) / 2, (at_worst.gained + at_best.gained) / 2
        even = Outcomes(at_worst.total - lost - gained, lost, gained, 0, at_worst.design_effect)
        if rate.decide(worst.limit, even, evidence.method, evidence.alpha) == "pass":
            return "These images are enough: it passes if those changes are as often gains as losses."
        needed = rate.images_needed(worst.limit, even, evidence.method, evidence.alpha)
        more = f" A run on about {needed:,} images would probably settle it." if needed else ""
        if best.verdict == "pass":
            return f"On this many images it passes only if most of those changes are gains.{more}"
        if worst.verdict == "fail":
            return f"On this many images labels can make it fail, but never pass.{more}"
        return f"No labels can settle the limit on this many images, so do not start labelling.{more}"


def _whichever_labels_arrive(at_worst: Check | None, at_best: Check | None) -> Iterator[Check]:
    """Yield the check that stands, given one with all missing labels against the candidate and one with all for it."""
    if at_best and at_best.verdict == "fail":
        yield at_best
    elif at_worst and at_worst.verdict == "fail":
        summary = f"Until its changed images have labels, {at_worst.subject!r} may have lost too much."
        yield at_worst.replace(verdict="inconclusive", summary=summary)
    elif at_worst:
        yield at_worst


def changed_rows(records: Records) -> tuple[list[int], list[int]]:
    """Return a row for each picture on which a candidate differs, and the rows of those that still need a label."""
    changed, missing = np.zeros((2, len(records.ids)), np.bool_)
    for model in range(1, len(records.predictions)):
        evidence = Evidence.of(records, model, Limits(label_changes=True), records.content)
        bounds = Bounds.of(evidence, *evidence.labels_of_changes or (evidence.labels, evidence.labels))
        changed, missing = changed | bounds.changed, missing | bounds.missing

    def once(rows: NDArray[np.bool_]) -> list[int]:
        return sorted(np.flatnonzero(rows)[np.unique(records.content[rows], return_index=True)[1]].tolist())

    return once(changed), once(missing)
