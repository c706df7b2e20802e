"""Ops that move pixels without changing them: crops, padding, flips and channel order."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.preprocess.geometry import Geometry, Size
from olive_image_eval.preprocess.ops.arguments import Margins, PerChannel, Sides
from olive_image_eval.preprocess.picture import Array, Picture, Window, cut, size_of


def central_crop(
    crop_size: Sides | None = None,
    *,
    rounding: Literal["down", "torchvision"] = "down",
    fill: PerChannel | None = None,
) -> Callable[[Picture], Array]:
    """Crop the centre, by default to the largest square. A smaller picture is invalid, or is padded with `fill`.
    `rounding='torchvision'` rounds a half-pixel offset to even.

    Args:
        crop_size: A number, or `(height, width)`.
        rounding: Where an odd margin puts the crop.
        fill: The padding's value. A number, or one per channel.
    """

    def apply(picture: Picture) -> Array:
        height, width = size_of(picture)
        size = crop_size or (min(height, width), min(height, width))
        top, left = _crop_offset(height - size[0], rounding), _crop_offset(width - size[1], rounding)
        inside = Window(range(max(top, 0), min(top + size[0], height)), range(max(left, 0), min(left + size[1], width)))
        if height >= size[0] and width >= size[1]:
            return cut(picture, inside)
        if fill is None:
            raise InvalidImageError(f"at {width}x{height} it is smaller than the crop of {size[1]}x{size[0]}")
        return framed(cut(picture, inside), size, max(-top, 0), max(-left, 0), fill)

    return apply


def central_crop_longer() -> Callable[[Picture], Array]:
    """Crop to the largest square, with the offset that Scenic uses."""

    def apply(picture: Picture) -> Array:
        side = min(size_of(picture))
        top, left = (length // 2 - side // 2 for length in size_of(picture))
        return cut(picture, Window(range(top, top + side), range(left, left + side)))

    return apply


def pad(pad_size: Margins) -> Callable[[Array], Array]:
    """Add zeros on every side.

    Args:
        pad_size: Pixels on each side: a number, or `(rows, columns)`.
    """
    rows, columns = pad_size
    return lambda image: np.pad(image, ((rows, rows), (columns, columns), (0, 0)))


def mirror() -> Callable[[Array], Array]:
    """Flip the image from left to right."""
    return lambda image: image[:, ::-1]


def flip_lr() -> Callable[[Array, "np.random.Generator"], Array]:
    """Flip a random half of the images from left to right."""
    return lambda image, rng: image[:, ::-1] if rng.random() < 0.5 else image


def flip_ud() -> Callable[[Array, "np.random.Generator"], Array]:
    """Flip a random half of the images upside down."""
    return lambda image, rng: image[::-1] if rng.random() < 0.5 else image


def select_channels(
    channels: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1, max_length=64)],
) -> Callable[[Array], Array]:
    """Keep these channels, in this order. `select_channels([2, 1, 0])` turns RGB into BGR.

    Args:
        channels: The channels to keep, in their order in the result.
    """

    def apply(image: Array) -> Array:
        if max(channels) >= image.shape[2]:
            raise EvalError(f"there is no channel {max(channels)}; the image has 0 to {image.shape[2] - 1}.")
        return image[..., channels]

    return apply


def replicate(num_replicas: Annotated[int, Field(ge=1, le=64)] = 2) -> Callable[[Array], Array]:
    """Stack copies of the image along a new first axis.

    Args:
        num_replicas: How many copies.
    """
    return lambda images: np.stack([images] * num_replicas)


def after_central_crop(geometry: Geometry, size: Size, arguments: Mapping[str, Any]) -> Geometry:
    """Return the geometry after `central_crop`, or after `pad`, which is a central crop to a larger size."""
    top, left = (
        _crop_offset(old - new, arguments.get("rounding", "down")) for old, new in zip(geometry.size, size, strict=True)
    )
    return geometry.then(size, offset=(-top, -left))


def after_central_crop_longer(geometry: Geometry, size: Size, arguments: Mapping[str, Any]) -> Geometry:
    """Return the geometry after `central_crop_longer`."""
    top, left = (old // 2 - new // 2 for old, new in zip(geometry.size, size, strict=True))
    return geometry.then(size, offset=(-top, -left))


def after_mirror(geometry: Geometry, size: Size, arguments: Mapping[str, Any]) -> Geometry:
    """Return the geometry after `mirror`."""
    return geometry.then(size, scale=(1, -1), offset=(0, size[1]))


def _crop_offset(spare: int, rounding: str) -> int:
    if rounding == "down":
        return spare // 2
    return round(spare / 2) if spare >= 0 else -(-spare // 2)


def framed(image: Array, size: Size, top: int, left: int, fill: tuple[float, ...]) -> Array:
    """Return a picture of this size and of the colour `fill`, which holds the image at a row and a column."""
    height, width, channels = image.shape
    if len(fill) not in (1, channels):
        raise EvalError(f"fill has {len(fill)} values, and the image has {channels} channels.")
    frame = np.full((*size, channels), fill, image.dtype)
    frame[top : top + height, left : left + width] = image
    return frame
