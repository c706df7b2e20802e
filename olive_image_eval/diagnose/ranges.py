"""How the float activations of real images sit in the ranges that calibration chose."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.diagnose.graph import Arrays, Graph
from olive_image_eval.diagnose.layers import Activation, grid


@dataclass
class RangeUse:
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
    """Both are sums of squares."""

    @classmethod
    def of(cls, activation: Activation, quantized: Graph) -> "RangeUse | None":
        """None unless the whole tensor has one calibrated range of whole numbers."""
        if activation.route.is_dynamic:
            return None
        scale, zero_point = grid(activation.route.steps[0], quantized)
        if scale.size > 1 or zero_point.dtype.kind not in "iu":
            return None
        levels, step, zero = np.iinfo(zero_point.dtype), float(scale.item()), int(zero_point.item())
        return cls(activation.tensor, (levels.min - zero) * step, (levels.max - zero) * step, step)

    def add(self, activations: Arrays) -> None:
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
        return self.outside / max(1, self.values)

    @property
    def mostly_clips(self) -> bool:
        return self.clipping_error > self.rounding_error


def peak_ratio(values: NDArray[Any]) -> float:
    """The largest value over the median one, by size and without the zeros."""
    sizes = np.abs(values[values != 0])
    return float(sizes.max() / np.median(sizes)) if sizes.size else 1
