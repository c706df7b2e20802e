"""Texts to calibrate on, for a CLIP or SigLIP graph that takes them beside its image."""

import io

import numpy as np

from olive_image_eval.data.labels.imagenet import CLASS_COUNT, short_name
from olive_image_eval.errors import EvalError
from olive_image_eval.installs import needing
from olive_image_eval.options.task import DEFAULT_PROMPT
from olive_image_eval.preprocess.model_config.files import split_revision
from olive_image_eval.workflow.input_model import Shape

TEXTS_FILE = "texts.npz"
TEXT_INPUTS = ("input_ids", "attention_mask")
_FREE_COUNT = 10


def tokenized_texts(text_model: str | None, shape: Shape) -> bytes:
    """An .npz file of prompts for ImageNet's classes, from all over its list. `shape` is that of `input_ids`."""
    cure = "Give --text-model, or the graph's other inputs as --constant-inputs."
    if text_model is None:
        raise EvalError(f"The model takes texts too, and so must its calibration. {cure}")
    with needing("A model that takes texts"):
        from transformers import AutoTokenizer

    count, length = (size if isinstance(size, int) else None for size in shape)
    classes = np.linspace(0, CLASS_COUNT - 1, count or _FREE_COUNT, dtype=int)
    prompts = [DEFAULT_PROMPT.format(short_name(index)) for index in classes]
    name, revision = split_revision(text_model)
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        tokens = tokenizer(
            prompts, padding="max_length", truncation=True, max_length=length, return_attention_mask=True
        )
    except (ImportError, OSError, ValueError) as error:
        raise EvalError(f"{text_model} has no tokenizer that loads ({error!s:.200}). {cure}") from error
    with io.BytesIO() as file:
        np.savez(file, allow_pickle=False, **{name: np.array(tokens[name], np.int64) for name in TEXT_INPUTS})
        return file.getvalue()
