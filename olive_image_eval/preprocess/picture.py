"""The forms that an image takes between ops: an array, a Pillow image, or a resize that is not yet computed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from olive_image_eval.errors import InvalidImageError
from olive_image_eval.preprocess.geometry import Size

MAX_OUTPUT_SIDE = 4096
"""The largest size that an op string may name. No image is enlarged to more pixels than a square with this side."""

Array = NDArray[Any]


class Window(NamedTuple):
    """A rectangle of pixels, as ranges of rows and columns."""

    rows: range
    columns: range

    def of(self, image: Array) -> Array:
        """Return the part of an image that lies in the window."""
        return image[self.rows.start : self.rows.stop, self.columns.start : self.columns.stop]


Resampler = Callable[[Array | Image.Image, Size, str, Window], Array]


@dataclass(frozen=True)
class Resized:
    """A resize that waits for the next op, so that only the pixels that a crop keeps are computed.

    Otherwise a picture of 3000x2 would grow to 384000x256 on its way to 224x224.
    """

    source: Array | Image.Image
    size: Size
    method: str
    resample: Resampler


Picture = Array | Image.Image | Resized


def size_of(picture: Picture) -> Size:
    """Return a picture's height and width, without computing a pending resize."""
    if isinstance(picture, Resized):
        return picture.size
    if isinstance(picture, Image.Image):
        return picture.height, picture.width
    return picture.shape[0], picture.shape[1]


def as_array(picture: Picture) -> Array:
    """Return a picture as an array of height x width x channels."""
    if isinstance(picture, Resized):
        return cut(picture, Window(range(picture.size[0]), range(picture.size[1])))
    array = np.asarray(picture)
    return array[..., None] if isinstance(picture, Image.Image) and array.ndim == 2 else array


def cut(picture: Picture, window: Window) -> Array:
    """Return a window of a picture. Of a pending resize, only that window is computed."""
    if not isinstance(picture, Resized):
        return window.of(as_array(picture))
    height, width = size_of(picture.source)
    if len(window.rows) * len(window.columns) > max(height * width, MAX_OUTPUT_SIDE**2):
        raise InvalidImageError(
            f"resizing would enlarge it from {width}x{height} to {len(window.columns)}x{len(window.rows)} pixels; "
            "crop directly after the resize"
        )
    return picture.resample(picture.source, picture.size, picture.method, window)
