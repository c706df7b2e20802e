"""Non-maximum suppression (NMS) within each class, in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.tasks.detection.detections import Detections

_MOST_CANDIDATES = 30_000
_CHUNK = 256


def suppress_overlaps(found: Detections, iou: float, most: int) -> NDArray[np.intp]:
    """Return the indices of the best `most` detections that no better one of their class overlaps by more than `iou`.

    The result is that of greedy NMS, in which a suppressed box suppresses no other. The candidates are taken in chunks,
    the best first, so that the many weak ones are never looked at once enough boxes have been kept.
    """
    order = _best_first(found.scores, _MOST_CANDIDATES)
    corners, classes = np.asarray(found.corners, np.float32), np.rint(found.classes).astype(np.int32)
    kept = order[:0]
    for start in range(0, len(order), _CHUNK):
        chunk = order[start : start + _CHUNK]
        chunk = np.delete(chunk, _overlaps(corners, classes, kept, chunk, iou)[1])
        better, weaker = _overlaps(corners, classes, chunk, chunk, iou)
        better, weaker = better[better < weaker], weaker[better < weaker]
        # Each round settles at least one more box, and usually all are settled after three or four.
        stands, before = np.ones(len(chunk), bool), None
        while before is None or (stands != before).any():
            stands, before = np.bincount(weaker[stands[better]], minlength=len(chunk)) == 0, stands
        kept = np.concatenate([kept, chunk[stands]])
        if len(kept) >= most:
            break
    return kept[:most]


def _best_first(scores: NDArray[Any], most: int) -> NDArray[np.intp]:
    """Return the indices of the highest scores. Equal ones, which int8 gives many of, stay in their order."""
    lowest = np.partition(scores, -most)[-most] if len(scores) > most else -np.inf
    high = np.flatnonzero(scores >= lowest)
    return high[np.argsort(-scores[high], kind="stable")[:most]]


def _overlaps(
    corners: NDArray[np.float32], classes: NDArray[np.int32], one: NDArray[np.intp], other: NDArray[np.intp], iou: float
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the places in `one` and in `other` of all pairs that have the same class and overlap too much."""
    mine, theirs = np.ascontiguousarray(corners[one].T), np.ascontiguousarray(corners[other].T)
    # Comparisons are far cheaper than areas, and rule out most pairs.
    touch = classes[one, None] == classes[other]
    for low, high in ((0, 2), (1, 3)):
        touch &= mine[low, :, None] < theirs[high]
        touch &= mine[high, :, None] > theirs[low]
    rows, columns = np.divmod(np.flatnonzero(touch), max(len(other), 1))
    mine, theirs = mine.take(rows, axis=1), theirs.take(columns, axis=1)
    shared = _areas(np.maximum(mine[:2], theirs[:2]), np.minimum(mine[2:], theirs[2:]))
    too_much = shared > iou * (_areas(mine[:2], mine[2:]) + _areas(theirs[:2], theirs[2:]) - shared)
    return rows[too_much], columns[too_much]


def _areas(low: NDArray[np.float32], high: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray((high[0] - low[0]) * (high[1] - low[1]))
