"""What changed between two models, beyond the counts that the gate needs."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from olive_image_eval.gate.result import Changes, ClassChange, Confusion, ScoreShift
from olive_image_eval.gate.subgroups import Subgroup, beyond_chance
from olive_image_eval.records import Labels, Predictions, is_labelled
from olive_image_eval.tasks.classification.ranking import is_answered, is_right

CALIBRATION_BINS = 15
CONFUSIONS_LISTED = 10


def describe_changes(
    reference: Predictions, candidate: Predictions, labels: Labels, classes: Sequence[Subgroup]
) -> Changes:
    """Return how far the scores moved, which classes changed, and the most frequent new mistakes."""
    lost = is_right(reference, labels) & ~is_right(candidate, labels) & is_answered(candidate)
    confusions = Counter(zip(labels[lost, 0].tolist(), candidate["top_k"][lost, 0].tolist(), strict=True))
    return Changes(
        score_shift=_score_shift(reference, candidate),
        classes=_class_changes(classes),
        new_confusions=[
            Confusion(label=label, predicted=predicted, images=images)
            for (label, predicted), images in confusions.most_common(CONFUSIONS_LISTED)
        ],
    )


def calibration_error(predictions: Predictions, labels: Labels) -> float | None:
    """Return the expected calibration error over 15 equal bins of confidence, or None without labels."""
    labelled = is_labelled(labels)
    if not labelled.any():
        return None
    confidence = predictions["probabilities"][labelled, 0].astype(np.float64)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    gaps = np.bincount(bins, weights=is_right(predictions, labels)[labelled] - confidence)
    return float(np.abs(gaps).sum() / len(confidence))


def _score_shift(reference: Predictions, candidate: Predictions) -> ScoreShift:
    same_class = candidate["top_k"] == reference["top_k"][:, :1]
    shift = np.abs(reference["probabilities"][:, 0] - (candidate["probabilities"] * same_class).sum(axis=1))
    return ScoreShift(mean=float(shift.mean()), median=float(np.median(shift)), largest=float(shift.max()))


def _class_changes(classes: Sequence[Subgroup]) -> list[ClassChange]:
    unlucky = {group.key for group in beyond_chance(classes)}
    changes = [
        ClassChange(
            label=int(key[1]),
            images=round(seen.total),
            reference_right=round(seen.right_before),
            lost=round(seen.lost),
            gained=round(seen.gained),
            beyond_chance=key in unlucky,
        )
        for key, seen in ((group.key, group.seen.in_images()) for group in classes)
        if seen.lost or seen.gained
    ]
    return sorted(changes, key=lambda change: (not change.beyond_chance, change.gained - change.lost))
