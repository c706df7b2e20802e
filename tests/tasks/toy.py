"""A task that is defined outside the package: find the one bright square in a picture.

It has boxes as targets, reads two outputs, and keeps a varying number of boxes for each image.
"""

from functools import cached_property

import numpy as np
from PIL import ImageDraw

from olive_image_eval.data.labels import resolve_labels
from olive_image_eval.gate.estimates import Influences
from olive_image_eval.gate.metric import Metric
from olive_image_eval.gate.subgroups import Correctness, drop_metric
from olive_image_eval.records import varying
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.judge import BOTH, Judge
from olive_image_eval.tasks.setup import Setup
from olive_image_eval.tasks.view import Answer, View

RECORD = np.dtype([("boxes", varying("<f4", 4)), ("finite", "?")])
TARGET = np.dtype([("boxes", varying("<f4", 4))])
OVERLAP = Metric(name="overlap", title="Mean IoU", shown="headline")
DROP = drop_metric("drop", "IoU drop", option="max_drop")


def best_overlaps(predictions, targets):
    def iou(box, true):
        shared = np.prod((np.minimum(box[2:], true[2:]) - np.maximum(box[:2], true[:2])).clip(0))
        return shared / (np.prod(box[2:] - box[:2]) + np.prod(true[2:] - true[:2]) - shared)

    pairs = zip(predictions["boxes"], targets["boxes"], strict=True)
    return np.array([max((iou(box, truth[0]) for box in found), default=0) for found, truth in pairs], float)


def decode(outputs, geometry):
    records = np.zeros(len(geometry), RECORD)
    for row, of_image in enumerate(geometry):
        kept = outputs["boxes"][row][outputs["scores"][row] > 0.5]
        records[row] = of_image.boxes_in_original(kept).astype(np.float32), np.isfinite(kept).all()
    return records


class SquareSetup(Setup):
    def choose_outputs(self, model):
        return [each for name in ("boxes", "scores") for each in model.outputs if each.name == name]

    def label_space(self, outputs):
        source = self.context.source
        return resolve_labels(source, self.context.options, num_outputs=2, model_class_names=source.class_names)

    def decoder(self, outputs, run):
        return decode

    def targets(self, space, positions):
        targets = np.zeros(len(positions), TARGET)
        for row, position in enumerate(positions):
            targets["boxes"][row] = self.context.source.boxes(position).corners
        return targets


class SquareJudge(Judge):
    needs = dict.fromkeys(("max_drop", "max_class_drop"), BOTH)
    own_metrics, paired_metrics = (OVERLAP,), (DROP,)

    @cached_property
    def overlaps(self):
        return [
            best_overlaps(each, self.evidence.targets) for each in (self.evidence.reference, self.evidence.candidate)
        ]

    @cached_property
    def subgroups(self):
        marked = Correctness(self.evidence, *self.overlaps, ~self.evidence.probed)
        return {"class": marked.by_class(self.evidence.labels[:, 0], self.run.labels.class_names)}

    def measure(self):
        before, after = (Influences.of_mean(each, self.evidence.weights(), self.evidence) for each in self.overlaps)
        yield after.estimate().as_metric(OVERLAP)
        if self.evidence.paired:
            yield before.drop_to(after).as_metric(DROP)


class SquareView(View):
    main_metrics, slice_title, csv_columns = ("overlap",), "IoU", ("boxes",)

    def describe(self, records, model, rows):
        return (Answer(text=f"{len(boxes)} squares found") for boxes in records.predictions[model]["boxes"][rows])

    def csv_cells(self, records, model):
        return ([len(boxes)] for boxes in records.predictions[model]["boxes"])

    def draw(self, picture, records, row):
        ImageDraw.Draw(picture).rectangle((records.targets["boxes"][row][0] * 4).tolist(), fill="red")
        return picture


class Square(Task):
    setup, judge, view = SquareSetup, SquareJudge, SquareView
    record, target = RECORD, TARGET

    def is_answered(self, predictions):
        return predictions["finite"]

    def losses(self, reference, candidate, labels, targets):
        return (best_overlaps(reference, targets) - best_overlaps(candidate, targets)).clip(0).astype(np.float32)
