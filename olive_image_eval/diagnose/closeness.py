"""How far a model's records are from the reference's, for any task."""

import numpy as np

from olive_image_eval.records import Records


def score_distance(records: Records, model: int) -> float:
    """The mean absolute difference of all scores that the task keeps. It moves long before an answer changes."""
    before, after = records.predictions[0], records.predictions[model]
    scores = [name for name in before.dtype.names or () if before[name].dtype.kind == "f"]
    with np.errstate(invalid="ignore"):
        distance = sum(float(np.abs(after[name].astype(np.float64) - before[name]).mean()) for name in scores)
    return distance if np.isfinite(distance) else float(np.finfo(np.float64).max)
