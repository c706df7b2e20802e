"""The two ways to run preprocessing: on sample dicts, for users, and on bare images, for the evaluation."""

import warnings
from collections.abc import Callable

from olive_image_eval.data.source import ImageData
from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.chain import Chain, without_labels
from olive_image_eval.preprocess.ops.entries import Sample
from olive_image_eval.preprocess.picture import Array
from olive_image_eval.preprocess.resolve import Preprocessing, resolve_preprocessing
from olive_image_eval.preprocess.step import build_step


def pipeline(spec: str, *, seed: int = 42) -> Callable[[Sample], Sample]:
    """Return a function that preprocesses a sample dict. `spec` is a preset, an op string, a Hub id or a model folder.

    `{"image": <file bytes>}` comes back as a new dict with an HWC array. A sample that fails comes back as it was, with
    its id and the reason under `invalid`.
    """
    if seed < 0:
        raise EvalError(f"The seed must be 0 or more, not {seed}.")
    preprocessing = resolve_preprocessing(spec)
    for finding in preprocessing.findings:
        warnings.warn(finding.message, stacklevel=2)
    return Chain([build_step(call) for call in preprocessing.calls], seed)


def image_transform(preprocessing: Preprocessing, seed: int) -> Callable[[ImageData], list[Array]]:
    """Return a function from an image to the model's inputs, which raises `InvalidImageError` for a bad image.

    Pickled with cloudpickle, the function carries the user's ops and the mean files with it.
    """
    return without_labels(preprocessing.calls, seed).inputs_for
