"""What one model is judged on: its records beside the reference's, and how much each image counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.judge.limits import Method
from olive_image_eval.records import Labels, Predictions, Records, is_labelled


@dataclass(frozen=True)
class Evidence:
    reference: Predictions
    candidate: Predictions
    """The model in question, which is the reference itself unless `paired`."""
    paired: bool
    labels: Labels
    method: Method
    content: NDArray[np.intp]
    """The same number for copies of one image."""
    probed: NDArray[np.bool_]
    slices: dict[str, NDArray[np.object_]]
    """The columns to slice by."""

    @classmethod
    def of(cls, records: Records, model: int, method: Method, slice_by: list[str]) -> "Evidence":
        reference, candidate = records.predictions[0], records.predictions[model]
        probed = np.arange(len(records.ids)) >= len(records.ids) - records.facts.data.probes
        slices = {column: records.columns[column] for column in slice_by}
        return cls(reference, candidate, model > 0, records.labels, method, records.content, probed, slices)

    @property
    def has_labels(self) -> bool:
        return bool(is_labelled(self.labels).any())

    def weights(self, among: NDArray[np.bool_] | bool = True) -> NDArray[np.float64]:
        """How much each image counts towards a figure over those `among`. Probes are no part of the sample.

        Under `--rule point` the images are the benchmark as they stand, copies and all.
        """
        sample = among & ~self.probed
        return sample.astype(np.float64) if self.method == "point" else self.shares(sample)

    def shares(self, among: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Weights under which the copies of an image together count as one, as any test against chance needs."""
        return np.asarray(among / np.maximum(1, np.bincount(self.content, among)[self.content]))
