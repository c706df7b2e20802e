"""Measures how well scores rank positive images above negative ones, by the ROC curve and average precision."""

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Numbers

_ROC_POINTS = 200


class Curve:
    """The images in the order of their scores, the highest first. Images with equal scores share a level."""

    def __init__(self, scores: NDArray[np.floating], truth: NDArray[np.bool_], weights: Numbers) -> None:
        self._truth, self._weights = truth, weights
        self._level = np.unique(-scores, return_inverse=True)[1]
        self._yes, self._no = (np.bincount(self._level, weights * each) for each in (truth, ~truth))
        self.positives, self.negatives = float(self._yes.sum()), float(self._no.sum())

    def area(self) -> tuple[float, Numbers]:
        """Return the AUC, and each image's influence on it (DeLong et al., Biometrics 1988, 44:837)."""
        negatives_below = 1 - (self._no.cumsum() - self._no / 2) / self.negatives
        positives_above = (self._yes.cumsum() - self._yes / 2) / self.positives
        area = float(self._yes @ negatives_below / self.positives)
        of_positive, of_negative = (negatives_below - area) / self.positives, (positives_above - area) / self.negatives
        return area, self._weights * np.where(self._truth, of_positive[self._level], of_negative[self._level])

    def average_precision(self) -> tuple[float, Numbers]:
        """Return the average precision as scikit-learn defines it, and each image's influence on it."""
        predicted = np.maximum((self._yes + self._no).cumsum(), 1e-12)
        precision = self._yes.cumsum() / predicted
        value = float(self._yes @ precision / self.positives)
        # An image changes the precision at its own level, and at every level below.
        raises, lowers = ((self._yes * each / predicted)[::-1].cumsum()[::-1] for each in (1 - precision, precision))
        slope = np.where(self._truth, (precision - value + raises)[self._level], -lowers[self._level])
        return value, self._weights * slope / self.positives

    def roc(self) -> list[list[float]]:
        """Return about 200 points of the ROC curve, each a false and a true positive rate."""
        across, up = (np.concatenate([[0], each.cumsum() / each.sum()]) for each in (self._no, self._yes))
        length = across + up
        kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], _ROC_POINTS)))
        return list(np.column_stack([across, up])[kept].round(6).tolist())
