"""The forms that an image takes between ops. Only the ops that resize and crop see any but the array."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from olive_image_eval.errors import InvalidImageError
from olive_image_eval.preprocess.geometry import Size

MAX_OUTPUT_SIDE = 4096
"""Of any size in an op string. An image is enlarged to at most its square."""

Array = NDArray[Any]


class Window(NamedTuple):
    rows: range
    columns: range

    def of(self, image: Array) -> Array:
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
    if isinstance(picture, Resized):
        return picture.size
    if isinstance(picture, Image.Image):
        return picture.height, picture.width
    return picture.shape[0], picture.shape[1]


def as_array(picture: Picture) -> Array:
    if isinstance(picture, Resized):
        return cut(picture, Window(range(picture.size[0]), range(picture.size[1])))
    array = np.asarray(picture)
    return array[..., None] if isinstance(picture, Image.Image) and array.ndim == 2 else array


def cut(picture: Picture, window: Window) -> Array:
    if not isinstance(picture, Resized):
        return window.of(as_array(picture))
    height, width = size_of(picture.source)
    if len(window.rows) * len(window.columns) > max(height * width, MAX_OUTPUT_SIDE**2):
        raise InvalidImageError(
            f"resizing would enlarge it from {width}x{height} to {len(window.columns)}x{len(window.rows)} pixels; "
            "crop directly after the resize"
        )
    return picture.resample(picture.source, picture.size, picture.method, window)
