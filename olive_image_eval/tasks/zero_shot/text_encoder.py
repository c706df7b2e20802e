"""The text side of CLIP or SigLIP, run once by transformers. Imported only when it is needed, as it loads torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from olive_image_eval.data.batching import batches
from olive_image_eval.errors import EvalError
from olive_image_eval.hub import HubId, answer_behind, require_access
from olive_image_eval.tasks.zero_shot.text_features import TextFeatures

_TEXTS_AT_ONCE = 32


def tokenize(model: str, revision: str | None, texts: Sequence[str], length: int | None) -> dict[str, NDArray[Any]]:
    """Return `input_ids` and `attention_mask`, padded to `length` or, without one, as in the model's training."""
    with _loading(model, revision):
        config = transformers.AutoConfig.from_pretrained(model, revision=revision)
        tokenizer = transformers.AutoTokenizer.from_pretrained(model, revision=revision)
    # Where the tokenizer's files are missing or cannot be fetched, transformers makes up one that knows no word.
    if tokenizer.get_vocab().keys() <= set(tokenizer.all_special_tokens):
        raise EvalError(
            f"--text-model: the tokenizer's files of {model} are missing, or could not be downloaded. "
            "Name the model that it was made from, or give --text-features."
        )
    most = config.text_config.max_position_embeddings
    # SigLIP reads its last token, and was trained on padded texts without a mask.
    is_siglip = "siglip" in config.model_type
    padding = "max_length" if length or is_siglip else "longest"
    tokens = tokenizer(list(texts), padding=padding, max_length=length or most, truncation=True, return_tensors="np")
    ids = tokens["input_ids"]
    return {"input_ids": ids, "attention_mask": tokens.get("attention_mask", np.ones_like(ids))}


def encode(model: str, revision: str | None, texts: Sequence[str]) -> TextFeatures:
    """Return the features of the texts, with the scale and the bias that turn a cosine into the model's logit."""
    tokens = tokenize(model, revision, texts, None)
    with _loading(model, revision):
        encoder, loaded = transformers.AutoModel.from_pretrained(
            model, revision=revision, dtype=torch.float32, output_loading_info=True
        )
    if missing := sorted(name for name in loaded["missing_keys"] if name.startswith("text_")):
        raise EvalError(
            f"--text-model: {model} lacks the weights {missing[0]}. Name a model that has both an image and a text "
            "encoder."
        )
    vectors = []
    with torch.inference_mode():
        for rows in batches(range(len(texts)), _TEXTS_AT_ONCE):
            found = encoder.get_text_features(**{name: torch.from_numpy(each[rows]) for name, each in tokens.items()})
            vectors.append(getattr(found, "pooler_output", found).numpy())
        scale = float(encoder.logit_scale.exp()) if hasattr(encoder, "logit_scale") else TextFeatures.scale
        return TextFeatures(np.concatenate(vectors), scale, float(getattr(encoder, "logit_bias", 0)))


@contextmanager
def _loading(model: str, commit: str | None) -> Iterator[None]:
    """Explain a failure of transformers to load a folder, or a commit of a Hub model."""
    hub_id = HubId("model", model, commit) if commit else None
    if hub_id:
        require_access(hub_id)
    try:
        yield
    except (OSError, ValueError, ImportError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:300]
        fault = EvalError(f"--text-model: cannot load {model} ({reason}). Mend that, or give --text-features.")
        raise (hub_id and answer_behind(error, hub_id)) or fault from None
