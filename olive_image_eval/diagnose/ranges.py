"""Measures how well the float activations of real images fit the ranges that calibration chose."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.diagnose.graph import Arrays, IndexedGraph
from olive_image_eval.diagnose.layers import Activation, grid


@dataclass
class RangeUse:
    """The calibrated range of one tensor, from `low` to `high`, and running totals of the values seen in it."""

    tensor: str
    low: float
    high: float
    step: float
    values: int = 0
    outside: int = 0
    least: float = 0
    most: float = 0
    clipping_error: float = 0
    rounding_error: float = 0
    """Like `clipping_error`, a sum of squared errors."""

    @classmethod
    def of(cls, activation: Activation, quantized: IndexedGraph) -> "RangeUse | None":
        """Return an activation's range, or None unless the whole tensor has one calibrated range of integers."""
        if activation.route.is_dynamic:
            return None
        scale, zero_point = grid(activation.route.steps[0], quantized)
        if scale.size > 1 or zero_point.dtype.kind not in "iu":
            return None
        levels, step, zero = np.iinfo(zero_point.dtype), float(scale.item()), int(zero_point.item())
        return cls(activation.tensor, (levels.min - zero) * step, (levels.max - zero) * step, step)

    def add(self, activations: Arrays) -> None:
        """Add the tensor's values on one image to the totals."""
        values: NDArray[Any] = activations[self.tensor]
        # Up to half a step beyond an end is only rounding.
        beyond = values[(values < self.low - self.step / 2) | (values > self.high + self.step / 2)].astype(np.float64)
        self.values += values.size
        self.outside += beyond.size
        self.least = min(self.least, float(values.min(initial=0)))
        self.most = max(self.most, float(values.max(initial=0)))
        self.clipping_error += float(np.square(beyond - beyond.clip(self.low, self.high)).sum())
        self.rounding_error += int(np.count_nonzero(values)) * self.step**2 / 12

    @property
    def clipped(self) -> float:
        """The share of the values that lie outside the range."""
        return self.outside / max(1, self.values)

    @property
    def mostly_clips(self) -> bool:
        """Whether clipping causes more error than rounding does."""
        return self.clipping_error > self.rounding_error


def peak_ratio(values: NDArray[Any]) -> float:
    """Return the largest absolute value divided by the median one. Zeros are left out."""
    sizes = np.abs(values[values != 0])
    return float(sizes.max() / np.median(sizes)) if sizes.size else 1
