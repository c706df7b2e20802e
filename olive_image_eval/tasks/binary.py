"""One of two classes: class 1 where its probability is above a threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.preconditions import refuse
from olive_image_eval.gate.result import Check
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import Labels, Predictions, Records, is_labelled
from olive_image_eval.tasks import thresholds
from olive_image_eval.tasks.answers import ranking
from olive_image_eval.tasks.base import Doubt, Reader
from olive_image_eval.tasks.classification import Classification
from olive_image_eval.tasks.curves import Curve
from olive_image_eval.tasks.estimates import Figure, Numbers, check_estimate
from olive_image_eval.tasks.outputs import asked_for, is_features, is_row, is_single_score, listed


class Binary(Classification):
    """The records are those of a classifier with two classes. A single score is class 1's, and class 0 has a zero."""

    needs = {
        **{name: needs for name, needs in Classification.needs.items() if name != "max_top5_drop"},
        "max_auc_drop": ("labels", "reference"),
        "threshold": (),
    }

    @classmethod
    def choose_output(cls, outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
        able = [each for each in asked_for(outputs, asked, model, option) if is_single_score(each) or _is_pair(each)]
        final = [each for each in able if each.name == "logits"] or [each for each in able if not is_features(each)]
        if len(final or able) == 1:
            return (final or able)[0]
        cure = f"Choose with {option}" if able else "For more classes, give --task classification or multilabel"
        raise EvalError(f"--task binary reads one score or two, and {model} gives {listed(outputs)}. {cure}.")

    def reader(self, output: Output) -> Reader:
        return partial(_read, are_probabilities=output.activation is not None)

    def decide(self, records: Records, limits: Limits) -> None:
        models, threshold = self.run.models, thresholds.threshold_in(limits.as_written())
        scores = [_by_class(each, "scores") for each in records.predictions]
        kinds = thresholds.are_probabilities(models, scores)
        for model, predictions, own, are_probabilities in zip(models, records.predictions, scores, kinds, strict=True):
            is_single = model.output is not None and is_single_score(model.output)
            _answer(predictions, _probability(own, are_probabilities, is_single), threshold)

    def losses(self, reference: Predictions, candidate: Predictions, labels: Labels) -> NDArray[np.float32]:
        """Pictures are chosen while scoring, before `decide` has seen the records."""
        pair = reference.copy(), candidate.copy()
        for predictions in pair:
            _answer(predictions, probability(predictions), thresholds.threshold_in(self.run.limits))
        return super().losses(*pair, labels)

    def figures(self, evidence: Evidence) -> dict[str, Any]:
        figures = super().figures(evidence) | {"threshold": thresholds.threshold_in(self.run.limits)}
        figures |= dict.fromkeys(figures.keys() & {"top5", "top5_interval", "top5_drop"})
        before, after = (each["top_k"][:, :1] == 1 for each in (evidence.reference, evidence.candidate))
        if evidence.paired:
            figures["crossed"] = thresholds.crossed(before, after, evidence)
        weights, truth, said = evidence.weights(is_labelled(evidence.labels)), evidence.labels[:, 0] == 1, after[:, 0]
        for name, among in (("precision", said), ("recall", truth)):
            figures[name] = float(weights @ (said & truth) / (weights @ among)) if weights @ among else None
        if _has_both_classes(evidence):
            auc = auc_of(evidence.candidate, evidence)
            figures |= {"auc": auc.value, "roc": _curve(evidence.candidate, evidence).roc()}
            if evidence.method != "anytime":
                figures["auc_interval"] = auc.estimate().interval()
            if evidence.method != "anytime" and evidence.paired:
                figures["auc_drop"] = auc_of(evidence.reference, evidence).drop_to(auc).interval()
        return figures

    def require_judgeable(self, limits: Limits, *, paired: bool, labelled: bool) -> None:
        super().require_judgeable(self._naming_class_1(limits), paired=paired, labelled=labelled)
        if self.run.early_stop:
            refuse(limits, ["max_auc_drop"], "its interval needs a fixed set of images; leave out --early-stop")

    def checks(self, evidence: Evidence, limits: Limits) -> Iterator[Check]:
        yield from super().checks(evidence, self._naming_class_1(limits))
        if limits.max_auc_drop is not None:
            if not _has_both_classes(evidence):
                raise EvalError("--max-auc-drop cannot be measured: it needs labelled images of both classes.")
            drop = auc_of(evidence.reference, evidence).drop_to(auc_of(evidence.candidate, evidence))
            yield check_estimate("max_auc_drop", "AUC drop", limits.max_auc_drop, drop, evidence)
        if evidence.paired and limits.max_class_drop is None:
            marks, answers = self.marks(evidence), evidence.reference["top_k"][:, 0]
            for label, name in enumerate(self.run.labels.class_names):
                spoke = marks.among & marks.before & (answers == label)
                if evidence.of_changes:
                    has, has_not = evidence.of_changes
                    spoke &= ~((has == 1 - label).any(axis=1) | (has_not == label).any(axis=1))
                yield from thresholds.check_silence(
                    evidence, spoke, marks.after, f"the answer {name!r}", by_slice=limits.max_slice_drop != "none"
                )

    def doubt(self, reference: Evidence) -> Doubt | None:
        doubt = super().doubt(reference)
        if doubt and not doubt.label_map:
            return replace(doubt, text=f"{doubt.text} Or --threshold does not suit the model.")
        return doubt

    def doubt_pair(self, evidence: Evidence, limits: Limits) -> str | None:
        if not evidence.has_labels and np.ptp(evidence.reference["top_k"][:, 0]) == 0:
            return (
                "The reference gives every image the same answer, so a candidate that is blind would agree with it. "
                "Add images of the other class, or check --threshold and --preprocess."
            )
        return super().doubt_pair(evidence, limits)

    def cautions(self, reference: Evidence, limits: Limits) -> Iterator[str]:
        yield from super().cautions(reference, limits)
        yield from thresholds.say_how_read(self.run.models, reference.reference["scores"])

    def _naming_class_1(self, limits: Limits) -> Limits:
        """A --min-recall that names no class means the positive one."""
        positive = self.run.labels.class_names[1]
        named = {name or positive: least for name, least in limits.min_recall.items()}
        return limits.model_copy(update={"min_recall": named})


def probability(predictions: Predictions) -> Numbers:
    """Of class 1."""
    return _by_class(predictions, "probabilities")[:, 1]


def _is_pair(output: Output) -> bool:
    return is_row(output) and prod(output.shape or ()) == 2 and not output.ranked


def _read(output: NDArray[Any], *, are_probabilities: bool) -> Predictions:
    scores = output.reshape(len(output), -1)
    is_single = scores.shape[1] == 1
    predictions = ranking.rank_scores(np.pad(scores, ((0, 0), (int(is_single), 0))))
    positive = _probability(_by_class(predictions, "scores"), are_probabilities, is_single)
    _answer(predictions, positive, thresholds.threshold_in({}))
    return predictions


def _by_class(predictions: Predictions, field: str) -> Numbers:
    pairs = predictions[field][:, :2].astype(np.float64)
    return np.where(predictions["top_k"][:, :1] == 1, pairs[:, ::-1], pairs)


def _probability(scores: Numbers, are_probabilities: bool, is_single: bool) -> Numbers:
    if not are_probabilities:
        return thresholds.sigmoid(scores[:, 1] - scores[:, 0])
    scores = scores.clip(0, 1)
    return scores[:, 1] if is_single else scores[:, 1] / np.maximum(scores.sum(axis=1), np.finfo(np.float64).tiny)


def _answer(predictions: Predictions, positive: Numbers, threshold: float) -> None:
    """Put the class on the threshold's side first. Scores have 32 bits, so 0.3 must not be above a threshold of 0.3."""
    rows, rounded = ranking.is_answered(predictions), positive.astype(np.float32)
    order = np.where((rounded > np.float32(threshold))[:, None], [1, 0], [0, 1])
    by_class = {"scores": _by_class(predictions, "scores"), "probabilities": np.column_stack([1 - positive, positive])}
    for field, values in by_class.items():
        predictions[field][rows, :2] = np.take_along_axis(values, order, axis=1)[rows]
    predictions["top_k"][rows, :2] = order[rows]
    predictions["tied"] = rows & (rounded == np.float32(threshold))


def _has_both_classes(evidence: Evidence) -> bool:
    return {0, 1} <= set(evidence.labels[~evidence.probed, 0].tolist())


def _curve(predictions: Predictions, evidence: Evidence) -> Curve:
    """By the scores, since the probabilities of large logits are all 1. An image without a score ranks worst."""
    truth, margin = evidence.labels[:, 0] == 1, np.diff(_by_class(predictions, "scores"))[:, 0]
    scores = np.where(ranking.is_answered(predictions), margin, np.where(truth, -np.inf, np.inf))
    return Curve(scores, truth, evidence.weights(is_labelled(evidence.labels)))


def auc_of(predictions: Predictions, evidence: Evidence) -> Figure:
    curve = _curve(predictions, evidence)
    return Figure(*curve.area(), 1 / min(curve.positives, curve.negatives), evidence)
