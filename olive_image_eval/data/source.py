"""What every reader provides: a light index of all images, and their content on demand."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError, InvalidImageError

MAX_IMAGE_BYTES = 256 * 2**20
"""Per file and per record. An uncompressed 60-megapixel TIFF has 180 MB."""

ImageData = bytes | NDArray[np.uint8]
"""An encoded image file or, where the source stores pixels, an RGB array of height x width x 3."""


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    """Unique in the source and the same on every machine: a relative path with forward slashes, or a record's key."""
    labels: tuple[int, ...]
    """Indices into `class_names`, or bare class numbers where the source has no names. Empty when unlabelled."""


class Source(ABC):
    """One split of a dataset."""

    def __init__(self, description: str, entries: Sequence[Entry], class_names: Sequence[str] | None = None) -> None:
        self.description = description
        self.entries = entries
        self.class_names = class_names
        self.split: str | None = None
        self.warnings: list[str] = []

    def column(self, name: str) -> Sequence[str]:
        """A further column of the data, as text, with a value for each entry. A missing value is empty."""
        raise EvalError(f"--slice-by {name}: {self.description} has no columns. List the images in a CSV that has.")

    @abstractmethod
    def read(self, positions: Sequence[int]) -> Iterator[ImageData | InvalidImageError]:
        """The content of `entries[p]` for each position, in the order given, without decoding it.

        One unreadable image is yielded as its error, so that it can be skipped. A damaged container raises.
        """


def content_hash(image: ImageData) -> bytes:
    """What identifies an image in the cache and across datasets, whatever its name."""
    if isinstance(image, bytes):
        return hashlib.sha256(image).digest()
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest()
