"""Turns a model's output into a mask of the original picture."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output
from olive_image_eval.preprocess.geometry import Geometry, Size
from olive_image_eval.records import Predictions
from olive_image_eval.tasks.segmentation.outputs import Layout, holds_class_numbers
from olive_image_eval.tasks.segmentation.runs import RECORD, VOID, Runs

_SCORES_AT_ONCE = 2**17
"""Scores are worked on in pieces of this size, which stay in the processor's cache and bound the memory."""
_ROUNDING = 0.01
"""Dequantized probabilities may lie this far outside 0 to 1."""
_MIXED = VOID - 1


class _Taps(NamedTuple):
    """For each row or column of the original picture, the two nearest ones of the output."""

    before: NDArray[np.intp]
    after: NDArray[np.intp]
    weight: NDArray[np.float32]
    """The share of `after` in the interpolated value."""
    nearest: NDArray[np.intp]
    seen: NDArray[np.bool_]
    """It was part of the model's input, and was not cropped away."""


@dataclass(frozen=True)
class MaskDecoder:
    """The decoder for one model."""

    path: str
    output: Output
    layout: Layout
    classes: int

    def __call__(self, outputs: Mapping[str, NDArray[Any]], geometry: Sequence[Geometry]) -> Predictions:
        records = np.zeros(len(geometry), RECORD)
        for row, (values, of_image) in enumerate(zip(outputs[self.output.name], geometry, strict=True)):
            is_finite = bool(np.isfinite(values.min()) and np.isfinite(values.max()))
            runs = Runs.of(self._mask(values, of_image)) if is_finite else Runs.void(of_image.original)
            records[row] = runs.size, runs.packed(), is_finite
        return records

    def _mask(self, values: NDArray[Any], geometry: Geometry) -> NDArray[np.uint16]:
        if geometry.lost_at:
            raise EvalError(
                f"--preprocess: masks cannot be mapped back to the picture through {geometry.lost_at}. Leave it out."
            )
        values = values.squeeze(tuple(at for at, size in enumerate(self.output.shape or ()) if size == 1))
        if self.layout.classes_axis is not None:
            self._confirm_layout(values.shape, geometry.size)
            values = np.moveaxis(values, self.layout.classes_axis, 0)
        rows, columns = (_taps(geometry, axis, values.shape[axis - 2]) for axis in (0, 1))
        if values.ndim == 3:
            mask = _best_classes(values, rows, columns)
        elif holds_class_numbers(self.output) or self.classes > 2:
            mask = self._class_numbers(values).take(columns.nearest, axis=1).take(rows.nearest, axis=0)
        else:
            mask = _best_classes(np.stack([np.full_like(values, self._threshold(values)), values]), rows, columns)
        mask[~rows.seen], mask[:, ~columns.seen] = VOID, VOID
        return mask

    def _confirm_layout(self, shape: tuple[int, ...], fed: Size) -> None:
        """A guess stands only if its map has the proportions of the input, and the other reading's has not."""

        def fits(height: int, width: int) -> bool:
            return abs(height * fed[1] - width * fed[0]) <= 1.5 * max(fed)

        first, last = fits(*shape[1:]), fits(*shape[:2])
        if self.layout.is_guessed and (first == last or first != (self.layout.classes_axis == 0)):
            raise EvalError(
                f"The output {self.output.name!r} of {self.path} has the shape {shape} for an input of {fed}, which "
                "does not show whether its classes come first or last. Name the classes with --labels."
            )

    def _class_numbers(self, values: NDArray[Any]) -> NDArray[np.uint16]:
        if self.classes == 2 and values.dtype == np.uint8:
            values = np.where(values == 255, 1, values)
        numbers = values.clip(0, self.classes - 1).astype(np.uint16) if values.dtype != bool else values.astype("u2")
        if (strays := values[numbers != values]).size:
            raise EvalError(
                f"The output {self.output.name!r} of {self.path} has one number for each pixel, and {strays[0]:g} is "
                f"none of the classes 0 to {self.classes - 1}. Check --labels, or export the model with its logits."
            )
        return numbers

    def _threshold(self, values: NDArray[Any]) -> float:
        """Return the value above which a single channel means the class 1: 0.5 for probabilities, and 0 for logits."""
        low, high = float(values.min()), float(values.max())
        if self.output.activation or (low >= -_ROUNDING and high <= 1 + _ROUNDING):
            return 0.5
        if low == 0 and high < 255 and (values == values.round()).all():
            raise EvalError(
                f"The output {self.output.name!r} of {self.path} holds whole numbers up to {high:g}, which seem to be "
                "classes. Name all of the model's classes with --labels."
            )
        return 0


def _taps(geometry: Geometry, axis: int, length: int) -> _Taps:
    """Follow the centres of the picture's pixels into an output of this length, which covers the whole input."""
    fed = geometry.size[axis]
    in_input = (np.arange(geometry.original[axis]) + 0.5) * geometry.scale[axis] + geometry.offset[axis]
    centres = (in_input * length / fed - 0.5).round(9).clip(0, length - 1)
    before, after = np.floor(centres).astype(np.intp), np.ceil(centres).astype(np.intp)
    weight = (centres - before).astype(np.float32)
    return _Taps(before, after, weight, np.where(weight < 0.5, before, after), (in_input >= 0) & (in_input <= fed))


def _best_classes(scores: NDArray[Any], rows: _Taps, columns: _Taps) -> NDArray[np.uint16]:
    """Return the argmax of the bilinearly resized scores, which are classes x height x width.

    Between four points that have the same best class, that class is the best everywhere. So only the pixels along the
    borders of regions are interpolated, and the resized scores are never held in memory.
    """
    classes, height, width = scores.shape
    flat = np.ascontiguousarray(scores).reshape(classes, -1)
    best = np.concatenate([flat[:, piece].argmax(axis=0) for piece in _pieces(height * width, classes)])
    best = best.astype(np.uint16).reshape(height, width)
    for axis, taps in ((1, columns), (0, rows)):
        # Rows that lie between the same two rows of the output are alike, so each such pair is worked out once.
        pairs, places = np.unique(taps.before + taps.after, return_inverse=True)
        one, other = best.take(pairs // 2, axis), best.take((pairs + 1) // 2, axis)
        best = np.where(one == other, one, np.uint16(_MIXED)).take(places, axis)
    mixed = np.flatnonzero(best == _MIXED)
    for piece in _pieces(len(mixed), classes):
        y, x = np.divmod(mixed[piece], best.shape[1])
        left, right, across, down = columns.before[x], columns.after[x], columns.weight[x], rows.weight[y]
        upper, lower = (
            flat.take(start + left, axis=1) * (1 - across) + flat.take(start + right, axis=1) * across
            for start in (rows.before[y] * width, rows.after[y] * width)
        )
        best[y, x] = (upper * (1 - down) + lower * down).argmax(axis=0)
    return best


def _pieces(pixels: int, classes: int) -> Iterator[slice]:
    step = max(1, _SCORES_AT_ONCE // classes)
    return (slice(start, start + step) for start in range(0, pixels, step))
