"""The records of a run: what each model answered for each image. Every metric and verdict is derived from them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.facts import RunFacts

NO_CLASS = -1
NONE_APPLIES = -2
"""The label of an image to which none of a multi-label model's labels applies, which is not the same as unlabelled."""

Predictions = NDArray[Any]
"""One model's record for each image, in the structured type that the task defines."""

Labels = NDArray[np.int32]
"""Images x labels, filled up with NO_CLASS. Any of an image's labels is a right answer."""


def data_sha256(image_hashes: NDArray[np.uint8]) -> str:
    """One hash for a set of images, whatever their order."""
    return hashlib.sha256(np.sort(np.ascontiguousarray(image_hashes).view("S32"), axis=None).tobytes()).hexdigest()


def label_table(labels: Sequence[Sequence[int]]) -> Labels:
    table = np.full((len(labels), max(1, max(map(len, labels), default=1))), NO_CLASS, np.int32)
    for row, of_image in zip(table, labels, strict=True):
        row[: len(of_image)] = of_image
    return table


def is_labelled(labels: Labels) -> NDArray[np.bool_]:
    return np.asarray(labels[:, 0] != NO_CLASS)


@dataclass(frozen=True)
class Records:
    """All models on the same images, in the same order: pairing cannot go wrong."""

    facts: RunFacts
    ids: list[str]
    image_hashes: NDArray[np.uint8]
    """Images x 32 bytes."""
    labels: Labels
    predictions: list[Predictions]
    """In the order of `facts.models`: the reference first."""
    thumbnails: dict[str, bytes] = field(default_factory=dict)
    """Small JPEGs of some lost images, by id."""
    columns: dict[str, NDArray[np.object_]] = field(default_factory=dict)
    """The data's columns that were sliced by, as text."""

    @cached_property
    def content(self) -> NDArray[np.intp]:
        """A number for each image, which its copies share."""
        return np.unique(np.ascontiguousarray(self.image_hashes).view("S32").ravel(), return_inverse=True)[1]
