"""The records of the task classification, and how they are decoded from a model's scores."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from olive_image_eval import codes
from olive_image_eval.data.labels import LabelSpace
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.findings import Finding
from olive_image_eval.gate.evidence import Mask, Numbers
from olive_image_eval.records import NO_CLASS, Labels, Predictions, Records, Targets, is_labelled
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.classification import label_changes, ranking
from olive_image_eval.tasks.classification.judge import ClassificationJudge
from olive_image_eval.tasks.classification.view import ClassificationView
from olive_image_eval.tasks.judge import Judge
from olive_image_eval.tasks.outputs import class_scores
from olive_image_eval.tasks.setup import Decoder, ModelSummary, Setup, decoder_of
from olive_image_eval.tasks.view import View

_FEATURE_WORDS = ("embed", "feat", "pool", "hidden")
_USUAL_FEATURE_WIDTHS = (128, 192, 256, 384, 512, 576, 640, 768, 960, 1024, 1152, 1280, 1536, 2048, 4096)


class ClassificationSetup(Setup):
    """Reads the one output that has a score for each class."""

    def choose_outputs(self, model: ModelSummary) -> list[Output]:
        return [class_scores(model)]

    def findings(self, outputs: Sequence[Output], space: LabelSpace) -> Iterator[Finding]:
        if self.context.options.task:
            return
        output, labels = outputs[0], space.facts
        is_unnamed = labels.class_names[-1].isdecimal() and len(labels.mapping) < labels.num_outputs
        has_usual_width = is_unnamed and labels.num_outputs in _USUAL_FEATURE_WIDTHS and output.name != "logits"
        several = sum(len(space.labels_of(entry)) > 1 for entry in self.context.source.entries)
        if several and not self.context.options.real_labels:
            yield codes.TASK_UNCERTAIN(
                f"{several:,} images have several labels. If the model should give them all, give --task multilabel. "
                "If any one of them is a right answer, give --task classification."
            )
        elif output.activation == "sigmoid":
            yield codes.TASK_UNCERTAIN(
                "The model ends in a Sigmoid, so it may give several labels at once. If an image can have several "
                "labels or none, give --task multilabel; else --task classification."
            )
        elif not output.activation and (has_usual_width or any(word in output.name.lower() for word in _FEATURE_WORDS)):
            yield codes.TASK_UNCERTAIN(
                f"The {labels.num_outputs:,} numbers of {output.name!r} may be class scores, but look like features. "
                "If they are features, give --task embedding. Otherwise give --task classification."
            )

    def decoder(self, outputs: Sequence[Output], run: RunFacts) -> Decoder:
        return decoder_of(outputs[0], ranking.rank_scores, subset=run.labels.subset)


class Classification(Task):
    """A record holds the five best classes, with their scores and probabilities."""

    setup: ClassVar[type[Setup]] = ClassificationSetup
    judge: ClassVar[type[Judge]] = ClassificationJudge
    view: ClassVar[type[View]] = ClassificationView
    record = ranking.PREDICTION
    scores_compete = True

    def blank(self, count: int) -> Predictions:
        records = super().blank(count)
        records["top_k"] = NO_CLASS
        return records

    def filled(self, predictions: Predictions) -> ArrayLike:
        return np.asarray(predictions["top_k"] != NO_CLASS)

    def is_answered(self, predictions: Predictions) -> Mask:
        return ranking.is_answered(predictions)

    def losses(
        self, reference: Predictions, candidate: Predictions, labels: Labels, targets: Targets | None
    ) -> NDArray[np.float32]:
        # The losses that the reference was surest of are the least likely to be near-ties.
        return np.asarray(ranking.is_lost(reference, candidate, labels) * reference["probabilities"][:, 0])

    def distances(self, reference: Predictions, candidate: Predictions) -> Numbers:
        return ranking.distances(reference, candidate)

    def renumbered(self, predictions: Predictions, numbers: NDArray[np.int32]) -> Predictions:
        result = predictions.copy()
        result["top_k"] = np.where(predictions["top_k"] == NO_CLASS, NO_CLASS, numbers[predictions["top_k"]])
        return result

    def main_classes(self, reference: Predictions, labels: Labels) -> NDArray[np.int32]:
        return np.where(is_labelled(labels), labels[:, 0], reference["top_k"][:, 0])

    def changed_rows(self, records: Records) -> tuple[list[int], list[int]]:
        return label_changes.changed_rows(records)
