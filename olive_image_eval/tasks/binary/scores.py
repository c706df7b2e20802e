"""The records of a binary model, which are those of a classifier with two classes.

A model's single score is the score of class 1, and class 0 then has the score 0.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Numbers
from olive_image_eval.records import Predictions
from olive_image_eval.tasks import thresholds
from olive_image_eval.tasks.classification import ranking


def read_scores(output: NDArray[Any], *, are_probabilities: bool) -> Predictions:
    """Return the records for one score or two for each image, with the answers of the default threshold."""
    scores = output.reshape(len(output), -1)
    is_single = scores.shape[1] == 1
    ranked = ranking.rank_scores(np.pad(scores, ((0, 0), (int(is_single), 0))))
    return answered(ranked, probability_from_scores(ranked, are_probabilities, is_single), thresholds.DEFAULT_THRESHOLD)


def by_class(predictions: Predictions, field: str) -> Numbers:
    """Return a field of the records with class 0 first, where the records have the answer first."""
    pairs = predictions[field][:, :2].astype(np.float64)
    return np.where(predictions["top_k"][:, :1] == 1, pairs[:, ::-1], pairs)


def probability_from_scores(predictions: Predictions, are_probabilities: bool, is_single: bool) -> Numbers:
    """Return the probability of class 1."""
    scores = by_class(predictions, "scores")
    if not are_probabilities:
        return thresholds.sigmoid(scores[:, 1] - scores[:, 0])
    scores = scores.clip(0, 1)
    return scores[:, 1] if is_single else scores[:, 1] / np.maximum(scores.sum(axis=1), np.finfo(np.float64).tiny)


def answered(predictions: Predictions, positive: Numbers, threshold: float) -> Predictions:
    """Return the records with class 1 first where its probability `positive` is above the threshold."""
    # Scores have 32 bits, and a score of 0.3 must not be above a threshold of 0.3.
    rows, rounded, result = ranking.is_answered(predictions), positive.astype(np.float32), predictions.copy()
    order = np.where((rounded > np.float32(threshold))[:, None], [1, 0], [0, 1])
    fields = {"scores": by_class(predictions, "scores"), "probabilities": np.column_stack([1 - positive, positive])}
    for field, values in fields.items():
        result[field][rows, :2] = np.take_along_axis(values, order, axis=1)[rows]
    result["top_k"][rows, :2] = order[rows]
    result["tied"] = rows & (rounded == np.float32(threshold))
    return result
