"""Any number of labels for each image: those whose probability is above a threshold."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError, some
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.groups import Group, Marks, slice_figures
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.limits import SHARE, Rate
from olive_image_eval.gate.result import Check
from olive_image_eval.options.limits import DEFAULT_MAX_DROP, Limits
from olive_image_eval.records import Labels, Predictions, Records, is_labelled
from olive_image_eval.tasks import label_sets, thresholds
from olive_image_eval.tasks.answers.per_class import unjudged
from olive_image_eval.tasks.base import Doubt, Reader, Task
from olive_image_eval.tasks.estimates import Figure, check_estimate
from olive_image_eval.tasks.outputs import class_scores

_AGREEMENT = Rate("min_agreement", "Agreement with the reference", SHARE, "agreement", needs_labels=False)
_CLEARLY_ABOVE_CHANCE = 0.65


class Multilabel(Task):
    needs = {
        **dict.fromkeys(("max_drop", "max_class_drop", "max_slice_drop"), ("labels", "reference")),
        "min_agreement": ("reference",),
        "threshold": (),
    }
    stops_early = False

    def __init__(self, run: RunFacts) -> None:
        super().__init__(run)
        row = (run.labels.num_outputs,)
        self.record = np.dtype(
            [("scores", "<f4", row), ("probabilities", "<f4", row), ("answers", "?", row), ("finite", "?")]
        )

    @classmethod
    def choose_output(cls, outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
        return class_scores(outputs, asked, model, option)

    def reader(self, output: Output) -> Reader:
        return partial(_read, record=self.record, are_probabilities=output.activation is not None)

    def decide(self, records: Records, limits: Limits) -> None:
        kinds = thresholds.are_probabilities(self.run.models, [each["scores"] for each in records.predictions])
        for predictions, are_probabilities in zip(records.predictions, kinds, strict=True):
            _answer(predictions, are_probabilities, thresholds.threshold_in(limits.as_written()))

    def is_answered(self, predictions: Predictions) -> NDArray[np.bool_]:
        return np.asarray(predictions["finite"])

    def losses(self, reference: Predictions, candidate: Predictions, labels: Labels) -> NDArray[np.float32]:
        """How far the probability moved on the worst label that was right and is wrong."""
        threshold = np.float32(thresholds.threshold_in(self.run.limits))
        before, after = (each["probabilities"] > threshold for each in (reference, candidate))
        truth = np.where(is_labelled(labels)[:, None], self._sets(labels), before)
        moved = np.abs(reference["probabilities"] - candidate["probabilities"])
        return np.asarray((moved * ((before == truth) & (after != truth))).max(axis=1))

    def figures(self, evidence: Evidence) -> dict[str, Any]:
        figures: dict[str, Any] = {"threshold": thresholds.threshold_in(self.run.limits)}
        figures["slices"] = slice_figures(self._slices(evidence), evidence)
        if evidence.paired:
            same = self.outcomes("agreement", evidence)
            figures["agreement"] = same.right_after / same.total
            figures["crossed"] = thresholds.crossed(*_answers(evidence), evidence)
        if (evidence.labels >= 0).any():
            after = self._score(evidence.candidate, evidence)
            figures |= {"map": after.map.value, "map_interval": after.map.estimate().interval(), "labels": after.labels}
            figures |= {"f1": after.f1.value, "f1_interval": after.f1.estimate().interval()}
            if evidence.paired:
                before = self._score(evidence.reference, evidence)
                figures["drop"] = before.map.drop_to(after.map).interval()
                figures["f1_drop"] = before.f1.drop_to(after.f1).interval()
        return figures

    def require_judgeable(self, limits: Limits, *, paired: bool, labelled: bool) -> None:
        super().require_judgeable(limits, paired=paired, labelled=labelled)
        if paired and not labelled and limits.min_agreement is None:
            raise EvalError(
                "No image has a label, so precision cannot be compared. Give labelled data, or say how often the "
                "candidate must give the reference's set of labels, for example --min-agreement 95%."
            )

    def rates(self, limits: Limits, *, paired: bool, labelled: bool) -> dict[Rate, float]:
        return {} if limits.min_agreement is None else {_AGREEMENT: limits.min_agreement}

    def outcomes(self, counts: str, evidence: Evidence) -> Outcomes:
        same = np.equal(*_answers(evidence)).all(axis=1) & evidence.candidate["finite"]
        return Outcomes.count(same, same, evidence.weights())

    def groups(self, evidence: Evidence) -> dict[str, list[Group]]:
        """Each label makes two classes, since it can be lost by silence or by firing on everything."""
        (truth, among), (before, after) = self._standard(evidence), _answers(evidence)
        weights, classes = (evidence.weights(among), evidence.shares(among)), []
        for label, name in enumerate(self.run.labels.class_names):
            true = truth[:, label]
            right = before[:, label] == true, after[:, label] == true
            for key, title, members in ((label, name, true), (f"no {label}", f"no {name}", ~true)):
                if (members & among).any():
                    counted, seen = (Outcomes.count(*right, each * members) for each in weights)
                    classes.append(Group((None, key), title, counted, seen))
        return {"max_class_drop": classes, "max_slice_drop": self._slices(evidence)}

    def checks(self, evidence: Evidence, limits: Limits) -> Iterator[Check]:
        if evidence.paired and (evidence.labels >= 0).any():
            limit = DEFAULT_MAX_DROP if limits.max_drop is None else limits.max_drop
            before, after = (self._score(each, evidence) for each in (evidence.reference, evidence.candidate))
            yield check_estimate("max_drop", "mAP drop", limit, before.map.drop_to(after.map), evidence, "map")
            # The ranking survives a shift of the scores that leaves none above the threshold.
            yield check_estimate("max_drop", "Mean F1 drop", limit, before.f1.drop_to(after.f1), evidence, "f1")
            truth, among = self._standard(evidence)
            if not truth.any(axis=0).all():  # Both means leave out the labels without images, and their false alarms.
                by_image = [label_sets.image_f1(each, truth) for each in _answers(evidence)]
                was, now = (Figure.mean(each, evidence.weights(among), evidence) for each in by_image)
                yield check_estimate("max_drop", "Drop in F1 by image", limit, was.drop_to(now), evidence, "image_f1")
        yield from super().checks(evidence, limits)
        if evidence.paired and limits.max_class_drop is None:
            (truth, among), (said, says) = self._standard(evidence), _answers(evidence)
            spoke, kept = among & (said & truth).any(axis=1), np.asarray((says & truth).any(axis=1))
            yield from thresholds.check_silence(
                evidence, spoke, kept, "a label", by_slice=limits.max_slice_drop != "none"
            )

    def doubt(self, reference: Evidence) -> Doubt | None:
        if not reference.has_labels:
            return None
        labels, given = self.run.labels, (reference.reference, self._sets(reference.labels), reference)
        auc, error = label_sets.mean_auc(*given) or (1, 0)
        is_guessing = auc < _CLEARLY_ABOVE_CHANCE and auc - 3 * error < 0.5
        if moves := label_sets.misplaced(*given):
            moved = (f"{labels.class_names[label]!r} as output {to}, not {label}" for label, to in moves.items())
            text = (
                f"The labels seem to be in another order than the model's outputs: it answers {some(moved, str)}. "
                "Give the true order with --labels or --label-map."
            )
            return Doubt(text, only_warns=labels.matched_by != "assumption" and not is_guessing)
        text = f"It ranks the images no better than chance (mean AUC {auc:.2f}). Check --labels and --preprocess."
        return Doubt(text) if is_guessing else None

    def doubt_pair(self, evidence: Evidence, limits: Limits) -> str | None:
        answers = evidence.reference["answers"]
        if (answers == answers[0]).all():
            return (
                "The reference gives every image the same labels, so a candidate that is blind would do as well. "
                "Check --threshold and --preprocess, or add images with other labels."
            )
        if evidence.has_labels and not (evidence.labels >= 0).any() and "max_drop" in limits.asked_for():
            return "--max-drop cannot be measured: none of the model's labels applies to any image. Add such images."
        if not (evidence.labels >= 0).any() and limits.min_agreement is None:
            return "None of the model's labels applies to any image. Add such images, or gate on --min-agreement."
        return None

    def unjudged_classes(self, evidence: Evidence) -> list[int]:
        return unjudged(set(evidence.labels.ravel().tolist()), self.run.labels) if evidence.has_labels else []

    def cautions(self, reference: Evidence, limits: Limits) -> Iterator[str]:
        yield from thresholds.say_how_read(self.run.models, reference.reference["scores"])
        if reference.has_labels and not is_labelled(reference.labels).all():
            yield "An empty cell means unlabelled. To say that no label applies, give a 0 or 1 column for each label."

    def _sets(self, labels: Labels) -> NDArray[np.bool_]:
        return label_sets.as_sets(labels, self.run.labels.num_outputs)

    def _score(self, predictions: Predictions, evidence: Evidence) -> label_sets.Scores:
        return label_sets.score(predictions, self._sets(evidence.labels), evidence)

    def _standard(self, evidence: Evidence) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The right sets, and the images that have one. Without labels, the reference's stand for them."""
        if evidence.has_labels:
            return self._sets(evidence.labels), is_labelled(evidence.labels)
        return evidence.reference["answers"], evidence.reference["finite"]

    def _slices(self, evidence: Evidence) -> list[Group]:
        """An image is right to the extent of its F1. With many labels, hardly any set is right as a whole."""
        truth, among = self._standard(evidence)
        before, after = (label_sets.image_f1(each, truth) for each in _answers(evidence))
        both = np.minimum(before, after)
        cells = np.array([both, before - both, after - both, 1 - np.maximum(before, after)]).T
        weights, slices = (evidence.weights(among), evidence.shares(among)), []
        for group in Marks(evidence, among, among, among).by_slice():
            members = evidence.slices[str(group.key[0])] == group.key[1]
            counted, seen = (Outcomes(*(each[members] @ cells[members]).round(6).tolist()) for each in weights)
            slices.append(Group(group.key, group.name, counted, seen))
        return slices


def _answers(evidence: Evidence) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    return evidence.reference["answers"], evidence.candidate["answers"]


def _read(output: NDArray[Any], *, record: np.dtype[Any], are_probabilities: bool) -> Predictions:
    scores, predictions = output.reshape(len(output), -1).astype(np.float32), np.zeros(len(output), record)
    finite = predictions["finite"] = np.isfinite(scores).all(axis=1)
    predictions["scores"][finite] = scores[finite]
    _answer(predictions, are_probabilities, thresholds.threshold_in({}))
    return predictions


def _answer(predictions: Predictions, are_probabilities: bool, threshold: float) -> None:
    scores = predictions["scores"]
    predictions["probabilities"] = scores.clip(0, 1) if are_probabilities else thresholds.sigmoid(scores)
    predictions["probabilities"][~predictions["finite"]] = 0
    predictions["answers"] = predictions["probabilities"] > np.float32(threshold)
