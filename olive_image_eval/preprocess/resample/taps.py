"""Resizes one axis by weighted sums of source pixels, and can compute just a range of the output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from olive_image_eval.preprocess.picture import Array


class Taps(NamedTuple):
    """The source pixels and their weights, in a row for each resized pixel. An index past the edge means the edge."""

    indices: Array
    weights: Array


def _triangle(x: Array) -> Array:
    return np.where(np.abs(x) < 1, 1 - np.abs(x), 0)


def _cubic(x: Array) -> Array:
    """Return the values of Keys' cubic kernel with a = -0.5."""
    x = np.abs(x)
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, (((x - 5) * x + 8) * x - 4) * -0.5, 0))


KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "box": (0.5, lambda x: ((x > -0.5) & (x <= 0.5)).astype(x.dtype)),
    "bilinear": (1, _triangle),
    "hamming": (1, lambda x: np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)) * (np.abs(x) < 1)),
    "bicubic": (2, _cubic),
    "lanczos3": (3, lambda x: np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3)),
}
"""The radius and the shape of each filter."""


def kernel_taps(method: str, source: int, target: int, wanted: range, antialias: bool = True) -> Taps:
    """Return the taps of a filter that is centred on each wanted pixel. Antialiasing widens it when shrinking."""
    radius, kernel = KERNELS[method]
    scale = source / target
    width = max(scale, 1) if antialias else 1
    centres = (np.array(wanted)[:, None] + 0.5) * scale
    indices = np.floor(centres - radius * width + 0.5).astype(np.intp) + np.arange(int(2 * radius * width) + 1)
    return normalised(indices, kernel((indices - centres + 0.5) / width), source)


def normalised(indices: Array, weights: Array, source: int) -> Taps:
    """Return taps whose weights are zero outside the picture, and add up to 1 inside it."""
    inside = weights * ((indices >= 0) & (indices < source))
    return Taps(indices, inside / inside.sum(axis=1, keepdims=True))


def needed_part(image: Array, taps: Taps, axis: int) -> tuple[Array, Taps]:
    """Return the image without the rows or columns that the taps never touch, and the taps shifted to match."""
    first = max(int(taps.indices.min()), 0)
    span = slice(first, int(taps.indices.max()) + 1)
    return image[span] if axis == 0 else image[:, span], Taps(taps.indices - first, taps.weights)


def weighted_sum(image: Array, taps: Taps, axis: int) -> Array:
    """Apply the taps along an axis. They are added one by one, which rounds as the libraries' own loops do."""
    shape = (-1, 1, 1) if axis == 0 else (-1, 1)
    terms = (
        image.take(indices, axis, mode="clip") * weights.reshape(shape)
        for indices, weights in zip(taps.indices.T, taps.weights.T, strict=True)
    )
    total: Array = next(terms)
    for term in terms:
        total += term
    return total
