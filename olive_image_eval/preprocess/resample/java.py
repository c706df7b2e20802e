"""Java's smooth scaling, which BigDL uses: the exact mean of the area that each pixel covers, rounded half up."""

import numpy as np
from PIL import Image

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.geometry import Size
from olive_image_eval.preprocess.picture import Array, Window, as_array
from olive_image_eval.preprocess.resample.taps import Taps, needed_part, weighted_sum

METHODS = ("area",)


def resample(source: Array | Image.Image, size: Size, method: str, window: Window) -> Array:
    """Return a window of the picture as Java would resize it to `size`."""
    image = as_array(source)
    if image.dtype != np.uint8:
        raise EvalError(f"Java resizes uint8 images, not {image.dtype}. Resize before changing the values.")
    height, width = image.shape[:2]
    image, down = needed_part(image, _overlaps(height, size[0], window.rows), axis=0)
    total = weighted_sum(weighted_sum(image, _overlaps(width, size[1], window.columns), axis=1), down, axis=0)
    rounded: Array = (2 * total + height * width) // (2 * height * width)
    return rounded.astype(np.uint8)


def _overlaps(source: int, target: int, wanted: range) -> Taps:
    """Return how much of each source pixel a resized pixel covers, in units in which both have whole lengths."""
    start = np.array(wanted, np.int64)[:, None] * source
    pixels = start // target + np.arange(source // target + 2)
    return Taps(
        pixels, (np.minimum((pixels + 1) * target, start + source) - np.maximum(pixels * target, start)).clip(0)
    )
