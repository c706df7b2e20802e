"""A model's answer as its best classes, and what makes one right."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.records import NO_CLASS, Labels, Predictions, is_labelled

TOP_K = 5
NEITHER, CANNOT_TELL = "neither", "cannot tell"
"""What a person may say of a changed image, besides a class."""
PREDICTION = np.dtype(
    [("top_k", "<i4", TOP_K), ("scores", "<f4", TOP_K), ("probabilities", "<f4", TOP_K), ("tied", "?")]
)
"""One model's answer for one image, best class first. Places that hold no class have NO_CLASS and zeros."""


def rank_scores(scores: NDArray[Any], subset: Sequence[int] | None = None) -> Predictions:
    """Keep the best classes of each row of scores. Among equal scores the lowest index comes first.

    A row with a NaN or an infinity gets no class at all, so it can be neither right nor in agreement.
    """
    scores = scores.reshape(len(scores), -1).astype(np.float32)
    finite = np.isfinite(scores).all(axis=1)
    classes = np.arange(scores.shape[1]) if subset is None else np.sort(subset)
    probabilities = _as_probabilities(scores[finite])[:, classes]
    scores = scores[finite][:, classes]
    best = _best(scores)
    best_scores = np.take_along_axis(scores, best, axis=1)
    total = np.maximum(probabilities.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)

    predictions = np.zeros(finite.shape, PREDICTION)
    places = best.shape[1]
    predictions["top_k"] = NO_CLASS
    predictions["top_k"][finite, :places] = classes[best]
    predictions["scores"][finite, :places] = best_scores
    predictions["probabilities"][finite, :places] = np.take_along_axis(probabilities, best, axis=1) / total
    predictions["tied"][finite] = (best_scores[:, 1:2] == best_scores[:, :1]).any(axis=1)
    return predictions


def _best(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    """Return the places of each row's highest scores. Taking them one by one is far faster than sorting a thousand."""
    left, rows = scores.copy(), np.arange(len(scores))
    best = np.empty((len(scores), min(TOP_K, scores.shape[1])), np.intp)
    for place in range(best.shape[1]):
        best[:, place] = left.argmax(axis=1)
        left[rows, best[:, place]] = -np.inf
    return best


def _as_probabilities(scores: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return probabilities that are not yet normalised. Scores that add up to roughly 1 are a softmax already."""
    wide = scores.astype(np.float64)
    is_softmax = (wide >= 0).all(axis=1, keepdims=True) & (np.abs(wide.sum(axis=1, keepdims=True) - 1) < 0.25)
    return np.where(is_softmax, wide, np.exp(wide - wide.max(axis=1, keepdims=True)))


def is_answered(predictions: Predictions) -> NDArray[np.bool_]:
    """Return which images have an answer."""
    return np.asarray(predictions["top_k"][:, 0] != NO_CLASS)


def is_right(predictions: Predictions, labels: Labels, k: int = 1) -> NDArray[np.bool_]:
    """Return which images have one of their labels among the `k` best classes."""
    answers = predictions["top_k"][:, :k, None]
    return np.asarray(((answers == labels[:, None, :]) & (answers != NO_CLASS)).any(axis=(1, 2)))


def agrees(reference: Predictions, candidate: Predictions) -> NDArray[np.bool_]:
    """Return on which images the candidate gives the reference's answer."""
    return np.asarray((reference["top_k"][:, 0] == candidate["top_k"][:, 0]) & is_answered(candidate))


def is_lost(reference: Predictions, candidate: Predictions, labels: Labels) -> NDArray[np.bool_]:
    """Return which images only the reference got right. Without a label, any change of answer counts."""
    lost = is_right(reference, labels) & ~is_right(candidate, labels)
    return np.where(is_labelled(labels), lost, ~agrees(reference, candidate))


def distances(reference: Predictions, candidate: Predictions) -> NDArray[np.float64]:
    """Return how far the candidate's scores and probabilities are from the reference's, class by class.

    For a class that is not among the candidate's best, its lowest kept score stands in, and a probability of 0.
    """
    kept = reference["top_k"] != NO_CLASS
    same = (reference["top_k"][:, :, None] == candidate["top_k"][:, None, :]) & kept[:, :, None]
    lowest = np.where(candidate["top_k"] != NO_CLASS, candidate["scores"], np.inf).min(axis=1, keepdims=True)
    total = np.zeros(len(reference))
    for field, missing in (("scores", lowest), ("probabilities", 0)):
        theirs = np.where(same.any(axis=2), (same * candidate[field][:, None, :]).sum(axis=2), missing)
        total += np.where(kept, np.abs(theirs.astype(np.float64) - reference[field]), 0).mean(axis=1)
    return total


def distinct_names(class_names: Sequence[str]) -> list[str]:
    """Return names by which a person can say which class is meant. One that is not unique gets its number."""
    names = [name.replace("|", "/").strip() for name in class_names]
    uses = Counter([*map(str.casefold, names), NEITHER, CANNOT_TELL, ""])
    return [f"{name} ({label})".strip() if uses[name.casefold()] > 1 else name for label, name in enumerate(names)]
