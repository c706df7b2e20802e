"""From a tensor of any size to a vector that can be kept for every image, and the cosines between vectors."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Numbers
from olive_image_eval.gate.watched import folds
from olive_image_eval.records import Predictions
from olive_image_eval.tasks.embedding.neighbours import chunks, directions

LONGEST = 8192
_NUMBERS_PER_TOKEN = 8
FOLDING_ERROR = 2 / LONGEST**0.5
"""The most that the standard error of a folded cosine can be, as a share of its distance from 1."""


def record_for(shape: Sequence[int]) -> np.dtype[Any]:
    """Return the type of the record for features of this shape.

    Features with a row for each token also keep a sketch of each token.
    """
    sizes = [size for size in shape if size > 1]
    tokens = [("tokens", "<f4", (sizes[0], _NUMBERS_PER_TOKEN))] if len(sizes) == 2 else []
    return np.dtype([("embedding", "<f4", (min(prod(shape), LONGEST),)), ("finite", "?"), *tokens])


def read_vectors(output: NDArray[Any]) -> Predictions:
    """Return the records for some images' features, flattened and, if they are very long, folded."""
    flat = output.reshape(len(output), -1).astype(np.float32, copy=False)
    predictions = np.zeros(len(flat), record_for(output.shape[1:]))
    finite = predictions["finite"] = np.isfinite(flat).all(axis=1)
    for row in np.flatnonzero(finite):
        predictions["embedding"][row] = flat[row] if flat.shape[1] <= LONGEST else _folded(flat[row])
    if "tokens" in (predictions.dtype.names or ()):
        tokens = flat[finite].reshape(
            -1, predictions["tokens"].shape[1], flat.shape[1] // predictions["tokens"].shape[1]
        )
        places, signs = folds(tokens.shape[2], _NUMBERS_PER_TOKEN)
        predictions["tokens"][finite] = tokens @ (np.eye(_NUMBERS_PER_TOKEN, dtype=np.float32)[places] * signs[:, None])
    return predictions


def _folded(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each number is added to a random place with a random sign, which keeps angles on average (a count sketch)."""
    places, signs = folds(len(values), LONGEST)
    return np.bincount(places, values * signs, LONGEST).astype(np.float32)


def cosines(reference: Predictions, candidate: Predictions, centres: tuple[Numbers, Numbers] | None = None) -> Numbers:
    """Return the cosine between two models' vectors for each image, or 0 where either is zero or not finite.

    With `centres`, each model's centre is subtracted from its directions first.
    """
    found = np.empty(len(reference))
    for rows in chunks(reference["embedding"]):
        pair = [directions(each["embedding"][rows]) for each in (reference, candidate)]
        if centres:
            pair = [directions(each - centre) for each, centre in zip(pair, centres, strict=True)]
        found[rows] = np.einsum("ij,ij->i", *pair)
    return found.clip(-1, 1)
