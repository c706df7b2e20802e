"""The records of the task detection, and how two of them are compared."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Mask, Numbers
from olive_image_eval.options.task import TaskOptions
from olive_image_eval.records import Labels, Predictions, Targets
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.detection.changes import Changes, distances
from olive_image_eval.tasks.detection.decoders import detr
from olive_image_eval.tasks.detection.decoders.choice import DECODER_KEY, decoder_in_metadata, recognise_detector
from olive_image_eval.tasks.detection.detections import RECORD, TARGET
from olive_image_eval.tasks.detection.judge import DetectionJudge
from olive_image_eval.tasks.detection.setup import DetectionSetup, record_decoder
from olive_image_eval.tasks.detection.view import DetectionView
from olive_image_eval.tasks.setup import Context, Decoder


class Detection(Task):
    """A record holds the boxes, scores and classes that a model found in an image, and a target the true objects."""

    setup, judge, view = DetectionSetup, DetectionJudge, DetectionView
    record, target = RECORD, TARGET
    exported_outputs = detr.OUTPUTS

    @classmethod
    def recognise(cls, context: Context) -> str | None:
        return recognise_detector(context)

    @classmethod
    def recognise_checkpoint(cls, config: Mapping[str, Any]) -> str | None:
        saved_as = str((config.get("architectures") or [""])[0])
        return f"it is a {saved_as}" if saved_as.endswith("ForObjectDetection") else None

    @classmethod
    def options_in_checkpoint(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        decoder = detr.decoder_in_config(config)
        return {"decoder": decoder.name} if decoder else {}

    @classmethod
    def metadata_to_carry(
        cls, options: TaskOptions, config: Mapping[str, Any], carried: Sequence[Mapping[str, str]]
    ) -> dict[str, str]:
        named = (options.decoder, *map(decoder_in_metadata, carried), cls.options_in_checkpoint(config).get("decoder"))
        return {DECODER_KEY: decoder} if (decoder := next(filter(None, named), None)) else {}

    def is_answered(self, predictions: Predictions) -> Mask:
        return np.asarray(predictions["finite"])

    def losses(
        self, reference: Predictions, candidate: Predictions, labels: Labels, targets: Targets | None
    ) -> NDArray[np.float32]:
        return Changes(self.run, reference, candidate, labels, targets).harm().astype(np.float32)

    def distances(self, reference: Predictions, candidate: Predictions) -> Numbers:
        return distances(reference, candidate)

    def probing_decoder(self) -> Decoder:
        # Raw outputs would weigh boxes that nobody sees, and coordinates far more than scores.
        reference = self.run.models[0]
        return record_decoder(list(filter(None, (reference.output, *reference.further_outputs))), self.run)

    def renumbered(self, predictions: Predictions, numbers: NDArray[np.int32]) -> Predictions:
        result = predictions.copy()
        for row, classes in enumerate(predictions["classes"]):
            result["classes"][row] = numbers[classes]
        return result
