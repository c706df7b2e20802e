"""What one model is judged on: its records beside the reference's, and how much each image counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.judge.limits import Method
from olive_image_eval.records import Labels, Predictions, is_labelled


@dataclass(frozen=True)
class Evidence:
    reference: Predictions
    candidate: Predictions
    """The model in question, which is the reference itself unless `paired`."""
    paired: bool
    labels: Labels
    method: Method

    @property
    def has_labels(self) -> bool:
        return bool(is_labelled(self.labels).any())

    def weights(self, among: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """How much each image counts in a figure over those `among`, or over all."""
        return np.ones(len(self.labels)) if among is None else among.astype(np.float64)
