"""The records of the task detection, and how two of them are compared."""

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Mask
from olive_image_eval.records import Predictions
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.detection.detections import RECORD, TARGET
from olive_image_eval.tasks.detection.setup import DetectionSetup, recognise_detector
from olive_image_eval.tasks.setup import Context


class Detection(Task):
    """A record holds the boxes, scores and classes that a model found in an image, and a target the true objects."""

    setup = DetectionSetup
    record, target = RECORD, TARGET

    @classmethod
    def recognise(cls, context: Context) -> str | None:
        return recognise_detector(context)

    def is_answered(self, predictions: Predictions) -> Mask:
        return np.asarray(predictions["finite"])

    def renumbered(self, predictions: Predictions, numbers: NDArray[np.int32]) -> Predictions:
        result = predictions.copy()
        for row, classes in enumerate(predictions["classes"]):
            result["classes"][row] = numbers[classes]
        return result
