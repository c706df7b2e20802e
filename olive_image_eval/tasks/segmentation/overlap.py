"""Counts where masks overlap, image by image, and reduces those counts to IoU with each image's influence on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.gate.estimates import Influences
from olive_image_eval.gate.evidence import Evidence, Mask, Numbers
from olive_image_eval.records import Predictions, Targets
from olive_image_eval.tasks.segmentation.runs import VOID, Runs, overlaid

_MOST_FALSE_PIXELS = 3
"""A ruined image is allowed for as if it gave a class up to this many times its usual area in false pixels."""


@dataclass(frozen=True)
class Overlap:
    """The pixels that a model's masks share with the true ones. Each array is images x classes."""

    true: NDArray[np.int32]
    given: NDArray[np.int32]
    shared: NDArray[np.int32]

    @property
    def union(self) -> NDArray[np.int32]:
        """The pixels that have the class in either mask."""
        return self.true + self.given - self.shared

    @property
    def judged(self) -> Mask:
        """Which images have any pixel with a true class."""
        return np.asarray(self.true.any(axis=1))

    def of_class(self, label: int) -> "Overlap":
        """Return the counts of one class alone."""
        return Overlap(*(each[:, label : label + 1] for each in (self.true, self.given, self.shared)))

    def ious(self) -> Numbers:
        """Return the IoU of each class in each image. It is 0 where neither mask has the class."""
        return np.asarray(self.shared / np.maximum(self.union, 1))

    def by_image(self) -> Numbers:
        """Return each image's mean IoU over the classes that it truly has, or 1 if it has none."""
        classes = (self.true > 0).sum(axis=1)
        return np.where(classes, self.ious().sum(axis=1) / np.maximum(classes, 1), 1)

    def mean_iou(self, weights: Numbers, evidence: Evidence, label: int | None = None) -> Influences | None:
        """Return the mean IoU over the classes that the weighted images truly have, or the IoU of one class.

        Pixels are pooled over the images. The result is None if no image has such a class.
        """
        rows, counts = np.flatnonzero(weights), self if label is None else self.of_class(label)
        present = np.flatnonzero(counts.true[rows].any(axis=0))
        if not len(present):
            return None
        true, given, shared = (
            each[np.ix_(rows, present)] * weights[rows, None] for each in (counts.true, counts.given, counts.shared)
        )
        union = true + given - shared
        unions = union.sum(axis=0)
        ious, by_image = shared.sum(axis=0) / unions, np.zeros(len(weights))
        by_image[rows] = ((shared - ious * union) / unions).mean(axis=1)
        # A sample may have missed the images that a model ruins. Such an image loses its shared pixels, and spreads
        # its area evenly over the classes as false ones. Images that weigh more are the likelier to hold the loss.
        usual = unions / weights.sum()
        even = self.true[rows].sum(axis=1, dtype=np.float64) / self.true.shape[1]
        false = np.minimum(even[:, None], _MOST_FALSE_PIXELS * usual) * weights[rows, None]
        ruin = ((union + ious * false) * np.maximum(ious, 0.5) / unions).mean(axis=1)
        return Influences(float(ious.mean()), by_image, float(ruin @ ruin / ruin.sum()), evidence)

    def pixel_accuracy(self, weights: Numbers, evidence: Evidence) -> Influences:
        """Return the share of all pixels with a class that the model got right."""
        pixels = self.true.sum(axis=1, dtype=np.float64)
        weighed = weights * pixels
        found = Influences.of_mean(self.shared.sum(axis=1) / np.maximum(pixels, 1), weighed, evidence)
        return replace(found, step=float(weighed @ weighed / weighed.sum() ** 2))


class Overlaps(NamedTuple):
    """All that is counted of a candidate's masks. Pixels that the reference never saw are left out everywhere."""

    before: Overlap
    """The reference against the labels."""
    after: Overlap
    """The candidate against the labels."""
    agreed: Overlap
    """The candidate against the reference's masks."""
    confusion: Numbers
    """The pixels of all images by their true class and the candidate's."""


def count_overlaps(reference: Predictions, candidate: Predictions, targets: Targets | None, classes: int) -> Overlaps:
    """Compare the masks of two models with each other, and with the labels where an image has them."""
    counts, confusion = np.zeros((3, 3, len(reference), classes), np.int32), np.zeros((classes, classes))
    for row in range(len(reference)):
        first = Runs.stored(reference[row])
        second = first if candidate is reference else Runs.stored(candidate[row])
        if first.size != second.size:
            raise EvalError(
                f"One model saw a picture at a size of {first.size}, and another at {second.size}. Let the "
                "preprocessing of both treat the EXIF orientation alike."
            )
        truth = Runs.stored(targets[row]) if targets is not None and targets["size"][row, 0] else Runs.void(first.size)
        lengths, values = overlaid([truth, first, second])
        seen = (lengths * (values[1] != VOID)).astype(np.float64)
        true, before, after = (np.minimum(each, classes).astype(np.intp) for each in values)
        for at, (rows, columns) in enumerate([(true, before), (true, after), (before, after)]):
            # The last row and column hold the pixels without a class. Only the row is left out of everything.
            table = np.bincount(rows * (classes + 1) + columns, seen, (classes + 1) ** 2).reshape(classes + 1, -1)[:-1]
            counts[at, :, row] = table.sum(axis=1), table.sum(axis=0)[:-1], table.diagonal()
            if columns is after and rows is true:
                confusion += table[:, :-1]
    return Overlaps(Overlap(*counts[0]), Overlap(*counts[1]), Overlap(*counts[2]), confusion)
