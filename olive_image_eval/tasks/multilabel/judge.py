"""The metrics, checks and doubts of the task multilabel."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from olive_image_eval import codes
from olive_image_eval.errors import EvalError, some
from olive_image_eval.facts import RunFacts
from olive_image_eval.findings import Finding
from olive_image_eval.gate.coverage import Subgroups
from olive_image_eval.gate.estimates import Influences
from olive_image_eval.gate.evidence import Mask
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.metric import Check, Metric
from olive_image_eval.gate.slice_recalls import ClassInSlice, by_class_in_slice
from olive_image_eval.gate.subgroups import Correctness, Subgroup, drop_metric
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import is_labelled
from olive_image_eval.tasks import thresholds
from olive_image_eval.tasks.judge import AGREEMENT, BOTH, Judge, absent_classes
from olive_image_eval.tasks.multilabel import label_sets

MAP = Metric(name="map", title="mAP", full_title="Mean average precision", shown="headline")
F1 = Metric(name="f1", title="F1", shown="headline")
MAP_DROP = drop_metric("drop", "mAP drop", option="max_drop", subject="map")
# The ranking survives a shift of the scores that leaves none above the threshold, so --max-drop holds for F1 too.
F1_DROP = drop_metric("f1_drop", "F1 drop", full_title="Mean F1 drop", option="max_drop", subject="f1")
# mAP and mean F1 skip the labels that no image has. F1 by image also counts false alarms on those labels.
IMAGE_F1_DROP = drop_metric(
    "image_f1_drop", "Drop in F1 by image", option="max_drop", subject="image_f1", shown="never"
)
_CLEARLY_ABOVE_CHANCE = 0.65


class MultilabelDetails(thresholds.ThresholdDetails):
    """The further figures of a model that answers with a set of labels."""

    labels: list[label_sets.LabelFigures] = []
    """The labels that some image has. `map` and `f1` are the means over these."""


class MultilabelJudge(Judge):
    """An image is right to the extent of its F1, since with many labels hardly any set is right as a whole."""

    needs = {
        **dict.fromkeys(("max_drop", "max_class_drop", "max_slice_drop"), BOTH),
        "min_agreement": ("reference",),
        "threshold": (),
    }
    own_metrics = (MAP, F1)
    paired_metrics = (MAP_DROP, F1_DROP, AGREEMENT.metric)
    details_type = MultilabelDetails
    rates = (AGREEMENT,)

    @classmethod
    def require_judgeable(cls, run: RunFacts, limits: Limits, *, paired: bool, labelled: bool) -> None:
        super().require_judgeable(run, limits, paired=paired, labelled=labelled)
        if paired and not labelled and limits.min_agreement is None:
            raise EvalError(
                "No image has a label, so precision cannot be compared. Give labelled data, or say how often the "
                "candidate must give the reference's set of labels, for example --min-agreement 95%."
            )

    @cached_property
    def truth(self) -> Mask:
        """The right set of labels for each image. Without labels, the reference's answers stand for them."""
        if self.evidence.has_labels:
            return label_sets.as_sets(self.evidence.labels, self.run.labels.num_outputs)
        return np.asarray(self.evidence.reference["answers"])

    @cached_property
    def correctness(self) -> Correctness:
        """The F1 of each model's set of labels, for each image."""
        evidence = self.evidence
        among = is_labelled(evidence.labels) if evidence.has_labels else evidence.reference["finite"]
        before, after = (label_sets.image_f1(each, self.truth) for each in self._answers)
        return Correctness(evidence, before, after, among)

    @cached_property
    def scores(self) -> label_sets.Scores | None:
        """This model's means over the labels, or None if no label applies to any image."""
        evidence = self.evidence
        return label_sets.score(evidence.candidate, self.truth, evidence) if (evidence.labels >= 0).any() else None

    @cached_property
    def subgroups(self) -> Subgroups:
        # Each label gives two classes, present and absent, because a model can miss it or predict it everywhere.
        classes = []
        for label in range(self.truth.shape[1]):
            before, after = (each[:, label] == self.truth[:, label] for each in self._answers)
            classes += self._yes_and_no(replace(self.correctness, before=before, after=after), label, self.truth)
        return {"class": classes, "slice": self.correctness.by_slice()}

    @cached_property
    def classes_in_slices(self) -> list[ClassInSlice]:
        evidence, (before, after), found = self.evidence, self._answers, []
        for label in np.flatnonzero(self.truth.any(axis=0)) if evidence.has_labels and evidence.slices else ():
            marked = Correctness(evidence, before[:, label], after[:, label], self.truth[:, label])
            found += by_class_in_slice(marked, np.full(len(before), label, np.int32), self.run.labels.class_names)
        return found

    def _yes_and_no(self, marked: Correctness, label: int, sets: Mask) -> list[Subgroup]:
        name = self.run.labels.class_names[label]
        found = marked.by_class(sets[:, label].astype(np.int32), [f"no {name}", name])
        return [replace(each, key=(None, label if each.key[1] else f"no {label}")) for each in reversed(found)]

    @property
    def _answers(self) -> tuple[Mask, Mask]:
        return self.evidence.reference["answers"], self.evidence.candidate["answers"]

    def outcomes(self, counts: str) -> Outcomes:
        same = np.equal(*self._answers).all(axis=1) & self.evidence.candidate["finite"]
        return Correctness(self.evidence, same, same, np.ones_like(same)).outcomes()

    def measure(self) -> Iterator[Metric]:
        if after := self.scores:
            yield after.map.estimate().as_metric(MAP)
            yield after.f1.estimate().as_metric(F1)
        if after and self.reference and (before := self.reference.scores):
            yield before.map.drop_to(after.map).as_metric(MAP_DROP)
            yield before.f1.drop_to(after.f1).as_metric(F1_DROP)
            if not self.truth.any(axis=0).all():
                marked, weights = self.correctness, self.evidence.weights(self.correctness.among)
                was, now = (Influences.of_mean(each, weights, self.evidence) for each in (marked.before, marked.after))
                yield was.drop_to(now).as_metric(IMAGE_F1_DROP)
        yield from super().measure()

    def details(self) -> dict[str, Any]:
        labels = self.scores.labels if self.scores else []
        return super().details() | thresholds.details(self.run, self.evidence, *self._answers) | {"labels": labels}

    def checks(self) -> Iterator[Check]:
        # The table of labels has one row for "dog" and "no dog", so a check that names either is about that row.
        labels = {f"no {name}": name for name in self.run.labels.class_names}
        for check in super().checks():
            named = [labels[name] for name in (check.subject, *check.also_about) if name in labels]
            yield check.replace(also_about=[*check.also_about, *named]) if check.verdict != "pass" else check
        if self.evidence.paired and self.limits.max_class_drop is None:
            before, after = (np.asarray((each & self.truth).any(axis=1)) for each in self._answers)
            given = self.correctness.among & before
            yield from thresholds.check_silence(self.evidence, self.limits, given, after, "a label")

    def answer_changes(self) -> tuple[Correctness, Sequence[Subgroup]] | None:
        evidence, (before, after) = self.evidence, self._answers
        gained = is_labelled(evidence.labels)[:, None] & (before != after) & (after == self.truth)
        kept, by_answer = (before == after) | gained, []
        for label in range(before.shape[1]):
            changes = Correctness(evidence, ~gained[:, label], kept[:, label], evidence.reference["finite"])
            by_answer += self._yes_and_no(changes, label, before)
        # An image counts as changed by 1 minus the F1 between the two models' sets of labels.
        alike, better = label_sets.image_f1(after, before), self.correctness.after > self.correctness.before
        return replace(changes, before=np.where(better, alike, 1), after=np.where(better, 1, alike)), by_answer

    def doubt_reference(self) -> Iterator[Finding]:
        if not self.evidence.has_labels:
            return
        labels, given = self.run.labels, (self.evidence.reference, self.truth, self.evidence)
        if moves := label_sets.misplaced(*given):
            moved = (f"{labels.class_names[label]!r} as output {to}, not {label}" for label, to in moves.items())
            yield codes.LABELS_IN_OTHER_ORDER(
                f"The labels seem to be in another order than the model's outputs: it answers {some(moved, str)}. "
                "Give the true order with --labels or --label-map."
            )
        auc, error = label_sets.mean_auc(*given) or (1, 0)
        if auc < _CLEARLY_ABOVE_CHANCE and auc - 3 * error < 0.5:
            yield codes.REFERENCE_GUESSES(
                f"The reference ranks the images no better than chance (mean AUC {auc:.2f}). Check --labels and "
                "--preprocess."
            )

    def doubt_reading(self) -> Iterator[Finding]:
        return thresholds.doubt_activations(self.run, self.evidence)

    def doubt_pair(self) -> Iterator[Finding]:
        answers = self.evidence.reference["answers"]
        if (answers == answers[0]).all():
            yield codes.REFERENCE_GIVES_ONE_ANSWER(
                "The reference gives every image the same labels, so a candidate that ignores its input would do as "
                "well. Check --threshold and --preprocess, or add images with other labels."
            )
        if not self.scores and (self.limits.max_drop is not None or self.limits.min_agreement is None):
            yield codes.LIMIT_NOT_MEASURED(
                "No drop can be measured, because none of the model's labels applies to any image. Add such images, "
                "or gate on --min-agreement alone."
            )

    def cautions(self) -> Iterator[Finding]:
        yield from thresholds.say_how_read(self.run.models[0], self.evidence.reference["scores"])
        if self.evidence.has_labels and not is_labelled(self.evidence.labels).all():
            yield codes.IMAGES_WITHOUT_LABELS(
                "Images with an empty label cell count as unlabelled. To say that no label applies to an image, give "
                "a 0 or 1 column for each label."
            )

    def unjudged_classes(self) -> list[int]:
        return absent_classes(self.evidence, self.run.labels)
