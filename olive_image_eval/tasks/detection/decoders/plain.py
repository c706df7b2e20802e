"""Decoders for models that give boxes, scores and classes as three outputs."""

from collections.abc import Sequence

import numpy as np

from olive_image_eval.facts import Output
from olive_image_eval.preprocess.geometry import Size
from olive_image_eval.tasks.detection.decoders.base import Arrays, BoxDecoder, chosen, only
from olive_image_eval.tasks.detection.detections import Detections

_CLASS_OUTPUTS = ("classes", "labels", "class_idx")
TENSORFLOW_OUTPUTS = ("detection_boxes", "detection_scores", "detection_classes")
_COUNT = "num_detections"


def plain_name(name: str) -> str:
    """Return an output's name without the `:0` that TensorFlow's converter appends."""
    return name.removesuffix(":0")


def _find(outputs: Sequence[Output], classes: int | None) -> list[Output]:
    """Find the three outputs by their names or, where a converter has renamed them, by their shapes and types."""
    by_name = {plain_name(each.name): each for each in outputs if each.shape is not None}
    named = [by_name[name] for name in ("boxes", "scores", *_CLASS_OUTPUTS) if name in by_name]
    if len(named) == 3 and {"boxes", "scores"} <= by_name.keys():
        boxes, *lists = (each.shape or () for each in named)
        return named if boxes[-1:] == (4,) and all(np.prod(shape) == np.prod(boxes[:-1]) for shape in lists) else []
    found = only([each for each in by_name.values() if each.shape and each.shape[-1] == 4])
    rest = [each for each in by_name.values() if found and each.shape == (found[0].shape or ())[:-1]]
    found += [*only([each for each in rest if "float" in each.dtype]), *only([e for e in rest if "int" in e.dtype])]
    return found if len(found) == 3 else []


def _find_tensorflow(outputs: Sequence[Output], classes: int | None) -> list[Output]:
    by_name = {plain_name(each.name): each for each in outputs}
    if not by_name.keys() >= set(TENSORFLOW_OUTPUTS):
        return []
    # These follow the order of the detections, which any rounding changes, so they cannot be watched.
    further = (_COUNT, "detection_anchor_indices", "detection_multiclass_scores")
    return [by_name[name] for name in (*TENSORFLOW_OUTPUTS, *further) if name in by_name]


def _read(arrays: Arrays, size: Size) -> Detections:
    boxes, scores, classes, *_ = arrays.values()
    return Detections(boxes.reshape(-1, 4), scores.ravel(), classes.ravel().astype(np.float64))


def _read_tensorflow(arrays: Arrays, size: Size) -> Detections:
    found = _read(arrays, size)
    count = next((each.item() for name, each in arrays.items() if name.startswith(_COUNT)), len(found.scores))
    corners = (found.corners * np.array(size * 2, np.float32))[:, [1, 0, 3, 2]]
    return chosen(Detections(corners, found.scores, found.classes), np.arange(len(corners)) < round(count))


BOXES = BoxDecoder("boxes", "final boxes, with classes from 0", _find, _read)
AI_HUB = BoxDecoder("ai-hub", "boxes before NMS, as from Qualcomm AI Hub", _find, _read, nms_iou=0.7)
TORCHVISION = BoxDecoder("torchvision", "final boxes, with 0 as the background", _find, _read, first_class=1)
TENSORFLOW = BoxDecoder(
    "tensorflow", "TensorFlow's Object Detection API", _find_tensorflow, _read_tensorflow, first_class=1
)
