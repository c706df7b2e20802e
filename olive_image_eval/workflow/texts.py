"""Texts to calibrate on, for a CLIP or SigLIP graph that takes them beside its image."""

import io

import numpy as np

from olive_image_eval.data.labels.imagenet import CLASS_COUNT, short_name
from olive_image_eval.errors import EvalError
from olive_image_eval.tasks.zero_shot.options import DEFAULT_PROMPT
from olive_image_eval.tasks.zero_shot.prompts import MASK, TOKENS
from olive_image_eval.tasks.zero_shot.text_features import TextModel
from olive_image_eval.workflow.input_model import Shape

TEXTS_FILE = "texts.npz"
TEXT_INPUTS = (TOKENS, MASK)
_FREE_COUNT = 10


def tokenized_texts(text_model: str | None, shape: Shape) -> bytes:
    """Return an .npz file of tokenized prompts for classes from all over ImageNet's list.

    `shape` is that of the graph's `input_ids`, and decides how many prompts there are and how long.
    """
    if text_model is None:
        raise EvalError(
            "The model takes texts as well as images, so calibration needs texts too. Give --text-model or "
            "--constant-inputs."
        )
    count, length = (size if isinstance(size, int) else None for size in shape)
    classes = np.linspace(0, CLASS_COUNT - 1, count or _FREE_COUNT, dtype=int)
    tokens = TextModel(text_model).tokens([DEFAULT_PROMPT.format(short_name(index)) for index in classes], length)
    with io.BytesIO() as file:
        np.savez(file, allow_pickle=False, **tokens)
        return file.getvalue()
