"""Converts between a model's integer inputs or outputs and the real numbers that they stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Calibration may clip or leave room, but not by this factor. Pixels and normalised values differ by 50 or more.
_MOST_MISMATCH = 8


@dataclass(frozen=True)
class Scale:
    """An integer `q` stands for `(q - zero) * step`. There is one of each, or one for each place along `axis`."""

    step: tuple[float, ...]
    zero: tuple[int, ...]
    axis: int = 1

    def real(self, integers: NDArray[Any]) -> NDArray[np.float32]:
        """Return the real numbers that the integers stand for."""
        step, zero = self._along(integers.shape)
        return (integers.astype(np.float32) - zero) * step

    def integers(self, real: NDArray[Any], dtype: str) -> NDArray[Any]:
        """Return the integers for real numbers, rounding and saturating as QuantizeLinear does."""
        (step, zero), bounds = self._along(real.shape), np.iinfo(dtype)
        return np.asarray(np.clip(np.rint(real.astype(np.float32) / step) + zero, bounds.min, bounds.max), dtype)

    def range(self, dtype: str) -> tuple[float, float]:
        """Return the least and the largest real number that the integer type can stand for."""
        bounds, step, zero = np.iinfo(dtype), np.array(self.step), np.array(self.zero)
        return float(((bounds.min - zero) * step).min()), float(((bounds.max - zero) * step).max())

    def suits(self, arrays: Sequence[NDArray[Any]], dtype: str) -> bool:
        """Return whether these real values fit the scale, being neither far outside it nor within a few steps."""
        (low, high), least, most = self.range(dtype), min(map(np.min, arrays)), max(map(np.max, arrays))
        reach = max(high, float(most)) - min(low, float(least))
        return reach < _MOST_MISMATCH * (high - low) and float(most) - float(least) > _MOST_MISMATCH * min(self.step)

    def matches(self, factor: float) -> bool:
        """Return whether its integers mean the same to a float model that first multiplies them by `factor`."""
        is_shifted = factor == 1 and max(map(abs, self.zero)) > 1
        return math.isclose(float(np.mean(self.step)), factor, rel_tol=0.05) and not is_shifted

    def _along(self, shape: tuple[int, ...]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        # A Transpose or a Reshape may lie between the tensor and the node that named the axis.
        axes = [axis for axis in (self.axis, *range(-1, -len(shape) - 1, -1)) if -len(shape) <= axis < len(shape)]
        form = [1] * len(shape)
        if len(self.step) > 1:
            form[next((axis for axis in axes if shape[axis] == len(self.step)), -1)] = -1
        return np.array(self.step, np.float32).reshape(form), np.array(self.zero, np.float32).reshape(form)


def are_integers(arrays: Sequence[NDArray[Any]], dtype: str) -> bool:
    """Return whether the integer type holds every value exactly."""
    with np.errstate(invalid="ignore"):
        return all(array.dtype == dtype or np.array_equal(array, array.astype(dtype)) for array in arrays)
