"""The records of the task multilabel, how it is recognised, and how scores become sets of labels."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.labels import LabelSpace
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.gate.evidence import Mask
from olive_image_eval.records import NONE_APPLIES, Labels, Predictions, Targets, is_labelled, label_table
from olive_image_eval.tasks import thresholds
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.multilabel.judge import MultilabelJudge
from olive_image_eval.tasks.multilabel.label_sets import as_sets
from olive_image_eval.tasks.multilabel.view import MultilabelView
from olive_image_eval.tasks.outputs import class_scores, is_row
from olive_image_eval.tasks.setup import Context, Decoder, ModelSummary, Setup, decoder_of

_PROBLEM_TYPE = "multi_label_classification"


class MultilabelSetup(Setup):
    """Reads the one output that has a score for each label."""

    refused_options = ("subset_argmax",)

    def choose_outputs(self, model: ModelSummary) -> list[Output]:
        return [thresholds.with_known_scale(class_scores(model), model)]

    def decoder(self, outputs: Sequence[Output], run: RunFacts) -> Decoder:
        return decoder_of(outputs[0], read_scores, are_probabilities=outputs[0].activation is not None)

    def labels(self, space: LabelSpace) -> Labels:
        source = self.context.source
        empty = (NONE_APPLIES,) if source.lists_all_labels else ()
        return label_table([space.labels_of(entry) or empty for entry in source.entries])


class Multilabel(Task):
    """A record holds every label's score and probability, and whether that is above the threshold."""

    setup, judge, view = MultilabelSetup, MultilabelJudge, MultilabelView

    def __init__(self, run: RunFacts) -> None:
        super().__init__(run)
        self.record = _record_for(run.labels.num_outputs)

    @classmethod
    def recognise(cls, context: Context) -> str | None:
        # A configuration may be borrowed for its preprocessing alone, so it counts only where the output fits it.
        config, outputs = context.model_config(), context.models[0].offered
        sizes = {prod(each.shape or ()) for each in outputs if is_row(each) and each.activation != "softmax"}
        fits = cls.recognise_checkpoint(config) and (len(config.get("id2label") or ()) or 2) in sizes
        return f"the problem_type of {context.configured_by} says so" if fits else None

    @classmethod
    def recognise_checkpoint(cls, config: Mapping[str, Any]) -> str | None:
        return f"its problem_type is {_PROBLEM_TYPE}" if config.get("problem_type") == _PROBLEM_TYPE else None

    def with_threshold(self, predictions: list[Predictions]) -> list[Predictions]:
        kinds = thresholds.are_probabilities(self.run.models, [each["scores"] for each in predictions])
        return [_answered(*pair, thresholds.threshold_of(self.run)) for pair in zip(predictions, kinds, strict=True)]

    def renumbered(self, predictions: Predictions, numbers: NDArray[np.int32]) -> Predictions:
        result = predictions.copy()
        for field in ("scores", "probabilities", "answers"):
            result[field][:, numbers] = predictions[field]
        return result

    def is_answered(self, predictions: Predictions) -> Mask:
        return np.asarray(predictions["finite"])

    def losses(
        self, reference: Predictions, candidate: Predictions, labels: Labels, targets: Targets | None
    ) -> NDArray[np.float32]:
        # An image is worth showing by how far the probability moved on the worst label that was right and is wrong.
        threshold = np.float32(thresholds.threshold_of(self.run))
        before, after = (each["probabilities"] > threshold for each in (reference, candidate))
        truth = np.where(is_labelled(labels)[:, None], as_sets(labels, self.run.labels.num_outputs), before)
        moved = np.abs(reference["probabilities"] - candidate["probabilities"])
        return np.asarray((moved * ((before == truth) & (after != truth))).max(axis=1))


def read_scores(output: NDArray[Any], *, are_probabilities: bool) -> Predictions:
    """Return the records for a row of scores for each image, with the answers of the default threshold."""
    scores = output.reshape(len(output), -1).astype(np.float32)
    predictions = np.zeros(len(scores), _record_for(scores.shape[1]))
    finite = predictions["finite"] = np.isfinite(scores).all(axis=1)
    predictions["scores"][finite] = scores[finite]
    return _answered(predictions, are_probabilities, thresholds.DEFAULT_THRESHOLD)


def _record_for(labels: int) -> np.dtype[Any]:
    row = (labels,)
    return np.dtype([("scores", "<f4", row), ("probabilities", "<f4", row), ("answers", "?", row), ("finite", "?")])


def _answered(predictions: Predictions, are_probabilities: bool, threshold: float) -> Predictions:
    result, scores = predictions.copy(), predictions["scores"]
    result["probabilities"] = scores.clip(0, 1) if are_probabilities else thresholds.sigmoid(scores)
    result["probabilities"][~result["finite"]] = 0
    result["answers"] = result["probabilities"] > np.float32(threshold)
    return result
