"""Ops that change the values of pixels."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.mean_image import read_mean_image
from olive_image_eval.preprocess.ops.arguments import Divisor, Number, PerChannel, PerChannelDivisor
from olive_image_eval.preprocess.picture import Array

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)

Change = Callable[[Array], Array]
Spread = Annotated[Number, Field(ge=0)]


def value_range(
    vmin: Number = -1, vmax: Number = 1, in_min: Number = 0, in_max: Number = 255.0, clip_values: bool = False
) -> Change:
    """Map the range from `in_min` to `in_max` onto the range from `vmin` to `vmax`.

    Args:
        vmin: What `in_min` becomes.
        vmax: What `in_max` becomes.
        in_min: The input's lowest value.
        in_max: The input's highest value.
        clip_values: Clip the result to its range.
    """
    low, span = np.float32(in_min), np.float32(in_max) - np.float32(in_min)
    if span == 0:
        raise EvalError("in_min and in_max must differ.")

    def formula(x: Array) -> Array:
        result: Array = vmin + (x - low) / span * (vmax - vmin)
        return result.clip(vmin, vmax) if clip_values else result

    return _per_value(formula)


def standardize(mean: PerChannel, std: PerChannelDivisor) -> Change:
    """Compute `(x - mean) / std`.

    Args:
        mean: A number, or one per channel.
        std: A number, or one per channel.
    """
    return normalize(mean, std, in_max=1)


def vgg_value_range(mean: PerChannel | None = None, std: PerChannelDivisor | None = None) -> Change:
    """Apply `standardize`, by default with ImageNet's mean and std times 255.

    Args:
        mean: A number, or one per channel.
        std: A number, or one per channel.
    """
    return standardize(mean or _in_levels(IMAGENET_MEAN), std or _in_levels(IMAGENET_STD))


def clip_value_range(mean: PerChannel | None = None, std: PerChannelDivisor | None = None) -> Change:
    """Apply `standardize`, by default with CLIP's mean and std times 255.

    Args:
        mean: A number, or one per channel.
        std: A number, or one per channel.
    """
    return standardize(mean or _in_levels(CLIP_MEAN), std or _in_levels(CLIP_STD))


def normalize(
    mean: PerChannel,
    std: PerChannelDivisor,
    in_max: Divisor = 255,
    precision: Literal["float32", "float64"] = "float32",
) -> Change:
    """Compute `(x / in_max - mean) / std`, as torchvision's ToTensor and Normalize do.

    Args:
        mean: A number, or one per channel.
        std: A number, or one per channel.
        in_max: The input's highest value.
        precision: `float64` subtracts and divides in double.
    """
    _check_lengths(mean, std)
    means, stds = np.array(mean, precision), np.array(std, precision)
    return _per_value(lambda x: (x / in_max - means) / stds)


def subtract_mean(mean_file: Path) -> Change:
    """Subtract a mean image of the same shape, from an MXNet array or a text file with one number per line (`.gz` too).

    Args:
        mean_file: The path of that image.
    """
    mean = read_mean_image(mean_file)
    return lambda image: np.subtract(image, _fitting(mean, image, mean_file), dtype=np.float32)


def mxnet_values(
    mean: PerChannel = (0,),
    std: PerChannelDivisor = (1,),
    scale: Number = 1,
    mean_img: Path | None = None,
    max_random_contrast: Spread = 0,
    max_random_illumination: Spread = 0,
    dtype: Literal["float32", "int8"] = "float32",
) -> Callable[..., Array]:
    """Compute `((x - mean) * contrast + illumination) * scale / std` or, with `dtype='int8'`, a saturated `x -
    round(mean)`.

    Args:
        mean: A number, or one per channel.
        std: A number, or one per channel.
        scale: A factor for all channels.
        mean_img: A file with a mean image, which replaces `mean`.
        max_random_contrast: `contrast` is drawn within this of 1.
        max_random_illumination: `illumination` is drawn within this of 0.
        dtype: The type of the result.
    """
    _check_lengths(mean, std)
    means = read_mean_image(mean_img) if mean_img else np.array(mean, np.float32)
    stds = np.array(std, np.float32)

    def centred(image: Array, offsets: Array) -> Array:
        _check_channels(max(len(mean), len(std)), image)
        result: Array = np.subtract(
            image, _fitting(offsets, image, mean_img) if mean_img else offsets, dtype=np.float32
        )
        return result

    def to_float(image: Array, contrast: float = 1, illumination: float = 0) -> Array:
        result: Array = centred(image, means) * (contrast * scale / stds) + illumination * scale / stds
        return result

    if dtype == "int8":
        if set(std) != {1} or scale != 1 or max_random_contrast or max_random_illumination:
            raise EvalError("int8 only subtracts the mean. Leave the other arguments out.")
        rounded = np.trunc(means + np.copysign(0.5, means))
        return lambda image: centred(image, rounded).clip(-128, 127).astype(np.int8)
    if max_random_contrast or max_random_illumination:
        return lambda image, rng: to_float(
            image, 1 + max_random_contrast * rng.uniform(-1, 1), max_random_illumination * rng.uniform(-1, 1)
        )
    return to_float


def _per_value(formula: Change) -> Change:
    """Return an op for a formula of one value and its channel. For 8-bit images, it looks the results up in a table."""
    table = formula(np.arange(256, dtype=np.float32)[:, None]).astype(np.float32).T.copy()

    def apply(image: Array) -> Array:
        _check_channels(len(table), image)
        if image.dtype != np.uint8:
            return formula(image.astype(np.float32, copy=False)).astype(np.float32, copy=False)
        # Stored plane by plane, so that batching for the usual channels-first model is a straight copy.
        planes = np.empty((image.shape[2], *image.shape[:2]), np.float32)
        for channel, plane in enumerate(planes):
            table[channel % len(table)].take(image[..., channel], out=plane, mode="wrap")
        return planes.transpose(1, 2, 0)

    return apply


def _in_levels(shares: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(255 * share for share in shares)


def _check_lengths(mean: tuple[float, ...], std: tuple[float, ...]) -> None:
    if len({len(mean), len(std)} - {1}) > 1:
        raise EvalError(f"mean has {len(mean)} values and std has {len(std)}. Give one, or one per channel.")


def _check_channels(values: int, image: Array) -> None:
    if values not in (1, image.shape[2]):
        raise EvalError(f"it has values for {values} channels, and the image has {image.shape[2]}.")


def _fitting(mean: Array, image: Array, file: Path) -> Array:
    if mean.shape != image.shape and mean.shape != (image.size,):
        raise EvalError(f"the mean in {file} has the shape {mean.shape}, and the image {image.shape}. They must match.")
    return mean.reshape(image.shape)
