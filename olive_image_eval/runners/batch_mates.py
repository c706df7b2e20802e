"""Finds out whether an image's outputs depend on the other images of its batch.

They do in a model that was exported in training mode, for one. Such a model can look perfect in mixed batches and be
wrong on single images, which is how it is deployed, so it is scored one image at a time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from olive_image_eval.errors import EvalError
from olive_image_eval.runners.base import Tensors

_ROUNDING = 1e-3


def depends_on_batch_mates(infer: Callable[[list[Tensors]], Sequence[Any]], example: Tensors) -> bool:
    """Run an image beside a copy of itself and beside a blank one, and return whether its outputs differ.

    `infer` gives the outputs for a batch. An output without a row for each image counts as one that differs.
    """
    blank = [np.full_like(each, not each.any()) for each in example]  # It must differ from a black image too.
    try:
        beside_copy, beside_blank = (infer([example, mate]) for mate in (example, blank))
    except EvalError:  # If that was not the blank image's fault, the run meets the error again and explains it.
        return False
    for one, other in zip(beside_copy, beside_blank, strict=True):
        if one.shape != other.shape or len(np.atleast_1d(one)) < 2:
            return True
        mine, theirs = np.nan_to_num(one[0].astype(np.float64)), np.nan_to_num(other[0].astype(np.float64))
        if np.abs(mine - theirs).max(initial=0) > _ROUNDING * np.abs(mine).max(initial=0):
            return True
    return False
