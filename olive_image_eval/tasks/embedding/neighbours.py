"""Nearest neighbours by cosine, in a gallery that is set aside from the images.

Images that served as each other's neighbours would not be independent. Once the gallery is fixed, each of the other
images, the queries, is a trial of its own, so the usual intervals hold. The time grows with the images, not faster.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Numbers
from olive_image_eval.records import Labels, is_labelled

NEIGHBOURS = 10
LARGEST_GALLERY = 1000
FEWEST_PICTURES = 6
"""Enough for a gallery of two."""
_NUMBERS_AT_ONCE = 2**20

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class KnownImages:
    """The gallery: the images among which neighbours are sought."""

    rows: NDArray[np.intp]
    queries: NDArray[np.bool_]
    """The images that are neither in it nor copies of one that is."""

    @classmethod
    def of(cls, content: NDArray[np.intp], labels: Labels) -> "KnownImages":
        """Choose a third of the pictures, taken from each class in proportion, in the order of their hashes.

        So neither names, nor order, nor parts change it, and no model has a say.
        """
        pictures = np.unique(content, return_index=True)[1]
        _, classes, sizes = np.unique(labels[pictures, 0], return_inverse=True, return_counts=True)
        place = np.argsort(np.argsort(classes, kind="stable")) - (sizes.cumsum() - sizes)[classes]
        order = np.argsort((place + 0.5) / sizes[classes], kind="stable")
        rows = pictures[order[: min(len(pictures) // 3, LARGEST_GALLERY)]]
        return cls(rows, ~np.isin(content, content[rows]))

    @property
    def neighbours(self) -> int:
        """The number of neighbours that count: ten, or half of a gallery that is smaller than twenty."""
        return min(NEIGHBOURS, len(self.rows) // 2)

    @property
    def chance(self) -> float:
        """The overlap of neighbours that are drawn at random."""
        return self.neighbours / len(self.rows)


@dataclass(frozen=True)
class Found:
    """What one model finds for each image."""

    nearest: NDArray[np.int32]
    """Places in the gallery, in no order."""
    labels: Labels
    """Those of the nearest image that has any."""
    centre: Numbers
    """The mean direction of the gallery: what all images have in common."""

    def overlap(self, other: "Found") -> Numbers:
        """Return the share of each image's neighbours that the other model finds too."""
        return np.asarray((self.nearest[:, :, None] == other.nearest[:, None, :]).any(axis=2).mean(axis=1))

    def is_right(self, labels: Labels) -> NDArray[np.bool_]:
        """Return which images share a label with their nearest neighbour."""
        same = self.labels[:, :, None] == labels[:, None, :]
        return np.asarray((same & (labels[:, None, :] >= 0)).any(axis=(1, 2)))


def search(vectors: Vectors, labels: Labels, gallery: KnownImages) -> Found:
    """Find each image's neighbours by cosine. The common part is taken off first, to spare the digits of a float32."""
    known = directions(vectors[gallery.rows])
    centre, count = known.mean(axis=0), gallery.neighbours
    points = (known - centre).astype(np.float32)
    half_squares, unlabelled = np.square(points).sum(axis=1) / 2, ~is_labelled(labels[gallery.rows])
    nearest, first = np.empty((len(vectors), count), np.int32), np.empty(len(vectors), np.intp)
    for rows in chunks(vectors):
        distances = half_squares - (directions(vectors[rows]) - centre).astype(np.float32) @ points.T
        nearest[rows] = np.argpartition(distances, count - 1, axis=1)[:, :count]
        distances[:, unlabelled] = np.inf
        first[rows] = distances.argmin(axis=1)
    return Found(nearest, labels[gallery.rows[first]], centre)


def directions(vectors: NDArray[np.floating]) -> Numbers:
    """Return the vectors scaled to the length 1. A vector of zeros stays as it is."""
    wide = vectors.astype(np.float64)
    wide /= np.maximum(np.sqrt(np.einsum("ij,ij->i", wide, wide)), np.finfo(np.float64).tiny)[:, None]
    return wide


def chunks(vectors: Vectors) -> Iterator[slice]:
    """Yield slices of few enough rows that working on them never copies all the vectors at once."""
    step = max(1, _NUMBERS_AT_ONCE // max(vectors.shape[1], LARGEST_GALLERY))
    return (slice(start, start + step) for start in range(0, len(vectors), step))
