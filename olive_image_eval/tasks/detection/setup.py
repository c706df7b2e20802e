"""What the task detection decides before inference: the outputs that are read, the classes, and the true objects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.labels import LabelSpace, resolve_labels
from olive_image_eval.data.source import Entry
from olive_image_eval.data.targets import Boxes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.preprocess.geometry import Geometry
from olive_image_eval.records import NONE_APPLIES, Labels, Predictions, Targets, label_table
from olive_image_eval.tasks.detection.detections import Detections, as_records, as_targets
from olive_image_eval.tasks.outputs import listed
from olive_image_eval.tasks.setup import Context, Decoder, ModelSummary, Setup

_PLAIN = ("boxes", "scores", "classes")


def recognise_detector(context: Context) -> str | None:
    """Return why the models are certainly detectors, or None if they do not show that."""
    names = {each.name for each in context.models[0].outputs}
    return "the outputs are boxes, scores and classes" if names.issuperset(_PLAIN) else None


class DetectionSetup(Setup):
    """Reads a detector that gives plain boxes, scores and classes."""

    own_options = ("decoder",)
    refused_options = ("subset_argmax",)
    reads_boxes = True
    takes_varying_shapes = True

    def choose_outputs(self, model: ModelSummary) -> list[Output]:
        chosen = [each for name in _PLAIN for each in model.outputs if each.name == name]
        if len(chosen) < len(_PLAIN):
            raise EvalError(f"{model.path} does not give boxes, scores and classes, but {listed(model.outputs)}.")
        return chosen

    def label_space(self, outputs: Sequence[Output]) -> LabelSpace:
        source = self.context.source
        names = self.class_names() or source.class_names
        return resolve_labels(source, self.context.options, num_outputs=len(names or ()), model_class_names=names)

    def decoder(self, outputs: Sequence[Output], run: RunFacts) -> Decoder:
        return _decode

    def labels(self, space: LabelSpace) -> Labels:
        source = self.context.source
        empty = (NONE_APPLIES,) if source.lists_all_labels else ()
        return label_table([space.labels_of(entry) or empty for entry in source.entries])

    def targets(self, space: LabelSpace, positions: Sequence[int]) -> Targets:
        def renumbered(boxes: Boxes) -> Boxes:
            numbers = [space.labels_of(Entry("", (label,)))[0] for label in boxes.classes.tolist()]
            return replace(boxes, classes=np.array(numbers, np.int32))

        return as_targets([boxes and renumbered(boxes) for boxes in map(self.context.source.boxes, positions)])


def _decode(outputs: Mapping[str, NDArray[Any]], geometry: Sequence[Geometry]) -> Predictions:
    rows = zip(geometry, *(outputs[name] for name in _PLAIN), strict=True)
    return as_records([Detections(each.boxes_in_original(boxes), *rest) for each, boxes, *rest in rows], geometry)
