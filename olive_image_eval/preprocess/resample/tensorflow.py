"""`tf.image.resize` as Scenic and big_vision call it: float32 arithmetic, then truncation to the input's type."""

import numpy as np
from PIL import Image

from olive_image_eval.preprocess.geometry import Size
from olive_image_eval.preprocess.picture import Array, Window, as_array
from olive_image_eval.preprocess.resample.taps import KERNELS, Taps, kernel_taps, needed_part, normalised, weighted_sum

METHODS = ("nearest", "bilinear", "bicubic", "area", "lanczos3")

_CUBIC_TABLE_STEPS = 1024


def resample(source: Array | Image.Image, size: Size, method: str, window: Window, antialias: bool) -> Array:
    """Return a window of the picture as TensorFlow would resize it to `size`."""
    image = as_array(source)
    down, across = (image.shape[0], size[0], window.rows), (image.shape[1], size[1], window.columns)
    if method == "nearest":
        rows, columns = (_centres(*axis).astype(np.intp) for axis in (down, across))
        return image.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    if method == "area":
        result = _filter(image, _area_taps(*down), _area_taps(*across))
        result *= 1 / (_scale(*down[:2]) * _scale(*across[:2]))
    elif antialias or method == "lanczos3":
        result = _filter(image, kernel_taps(method, *down, antialias), kernel_taps(method, *across, antialias))
    elif method == "bicubic":
        result = _filter(image, _cubic_taps(*down), _cubic_taps(*across))
    else:
        result = _bilinear(image, _centres(*down) - 0.5, _centres(*across) - 0.5)
    if image.dtype.kind in "iu":
        result = result.clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return result.astype(image.dtype, copy=False)


def _scale(source: int, target: int) -> np.float32:
    return np.float32(source) / np.float32(target)


def _centres(source: int, target: int, wanted: range) -> Array:
    centres: Array = (np.array(wanted, np.float32) + 0.5) * _scale(source, target)
    return centres


def _filter(image: Array, down: Taps, across: Taps) -> Array:
    image, down = needed_part(image, down, axis=0)
    for axis, (indices, weights) in ((1, across), (0, down)):
        image = weighted_sum(image, Taps(indices, weights.astype(np.float32)), axis)
    return image


def _bilinear(image: Array, rows: Array, columns: Array) -> Array:
    def blend(start: Array, end: Array, positions: Array) -> Array:
        start = start.astype(np.float32, copy=False)
        blended: Array = start + (end - start) * (positions - np.floor(positions))
        return blended

    def neighbours(pixels: Array, positions: Array, axis: int) -> list[Array]:
        return [pixels.take(side(positions).astype(np.intp), axis, mode="clip") for side in (np.floor, np.ceil)]

    first = max(int(rows[0]), 0)
    left, right = neighbours(image[first : int(rows[-1]) + 2], columns, axis=1)
    top, bottom = neighbours(blend(left, right, columns[:, None]), rows - first, axis=0)
    return blend(top, bottom, rows[:, None, None])


def _area_taps(source: int, target: int, wanted: range) -> Taps:
    """Return how much of each source pixel a resized pixel covers.

    The weights are not normalised here, as in TensorFlow. Truncation would show even the last bit's difference.
    """
    scale = _scale(source, target)
    positions = np.array(wanted, np.float32)[:, None]
    start, end = positions * scale, (positions + 1) * scale
    pixels = np.floor(start) + np.arange(int(scale) + 2, dtype=np.float32)
    overlap = (np.minimum(pixels + 1, end) - np.maximum(pixels, start)).clip(0)
    return Taps(pixels.astype(np.intp), np.where((pixels < start) & (pixels + 1 > end), scale, overlap))


def _cubic_taps(source: int, target: int, wanted: range) -> Taps:
    positions = _centres(source, target, wanted)[:, None] - 0.5
    whole, offsets = np.floor(positions), np.arange(-1, 3)
    fraction = np.rint((positions - whole) * _CUBIC_TABLE_STEPS) / _CUBIC_TABLE_STEPS
    _, cubic = KERNELS["bicubic"]
    return normalised(whole.astype(np.intp) + offsets, cubic(offsets - fraction), source)
