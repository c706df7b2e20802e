"""Ops on the entries of a sample, rather than on one image."""

import warnings
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.preprocess.ops.arguments import Number
from olive_image_eval.preprocess.picture import Array

Sample = dict[str, Any]
SampleOp = Callable[[Sample], Sample]


class InputsAndTargets(NamedTuple):
    """The inputs and targets that `to_sample` gathers, like Analytics Zoo's Sample. Unlabelled ones have no targets."""

    inputs: list[Array]
    targets: list[Array]


def keep(*keys: str) -> SampleOp:
    """Keep only these entries of the sample.

    Args:
        keys: Their names. An absent one is no error.
    """
    return lambda sample: {key: value for key, value in sample.items() if key in keys}


def drop(*keys: str) -> SampleOp:
    """Remove these entries, if they are present.

    Args:
        keys: Their names.
    """
    return lambda sample: {key: value for key, value in sample.items() if key not in keys}


def delete_field(key: str) -> SampleOp:
    """Remove one entry, as `drop(key)` does.

    Args:
        key: The entry's name.
    """
    return drop(key)


def copy(inkey: str, outkey: str) -> SampleOp:
    """Duplicate an entry.

    Args:
        inkey: The entry to copy.
        outkey: The name of the copy.
    """
    return lambda sample: {**sample, outkey: sample[inkey]}


def onehot(
    depth: Annotated[int, Field(ge=1, le=10**6)],
    key: str = "labels",
    key_result: str | None = None,
    multi: bool = True,
    on: Number = 1.0,
    off: Number = 0.0,
) -> SampleOp:
    """Turn a label into a one-hot vector. A list gives a multi-hot vector or, with `multi=False`, a row for each label.

    Args:
        depth: The number of classes.
        key: The entry with the labels.
        key_result: The entry for the result. Default: `key`.
        multi: Merge a list of labels into one vector.
        on: The value at a label.
        off: The value elsewhere.
    """

    def apply(sample: Sample) -> Sample:
        labels = np.asarray(sample[key])
        if labels.size and labels.dtype.kind not in "iu":
            raise EvalError(f"{key!r} must hold class indices, not {labels.dtype}.")
        if labels.ndim and multi:
            if ((labels < 0) | (labels >= depth)).any():
                raise InvalidImageError(f"its labels {labels.tolist()} are not all between 0 and {depth - 1}")
            hot = np.isin(np.arange(depth), labels)
        else:
            hot = labels[..., None] == np.arange(depth)
        return {**sample, key_result or key: np.where(hot, np.float32(on), np.float32(off))}

    return apply


def to_sample(
    input_keys: Annotated[tuple[str, ...], Field(min_length=1)] = ("image",),
    target_keys: tuple[str, ...] | None = ("label",),
    sample_key: str = "sample",
) -> SampleOp:
    """Gather entries as `inputs` and `targets`. The inputs feed the model's inputs, in order.

    Args:
        input_keys: The entries that are inputs.
        target_keys: The entries that are targets. A sample without them is unlabelled.
        sample_key: The entry for the result.
    """
    first_without: dict[str, object] = {}

    def apply(sample: Sample) -> Sample:
        inputs = [_tensor(sample, key) for key in input_keys]
        targets, this_call = [], object()
        for key in target_keys or ():
            if sample.get(key) is not None:
                targets.append(_tensor(sample, key))
            elif first_without.setdefault(key, this_call) is this_call:  # Atomic, and a lock could not be pickled.
                warnings.warn(f"to_sample: samples without the target {key!r} are left unlabelled.", stacklevel=2)
        return {**sample, sample_key: InputsAndTargets(inputs, targets)}

    return apply


def _tensor(sample: Sample, key: str) -> Array:
    if key not in sample:
        raise InvalidImageError(f"to_sample finds no input {key!r} among {', '.join(map(repr, sample))}")
    if isinstance(sample[key], bytes | str) or (tensor := np.asarray(sample[key])).dtype.kind not in "biuf":
        raise InvalidImageError(f"to_sample needs numbers under {key!r}, not {type(sample[key]).__name__}")
    return tensor
