"""Gives a zero-shot task the features of its texts: read from a file, or computed by a model and then cached."""

import hashlib
import json
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from olive_image_eval.atomic import replacing
from olive_image_eval.data.files import user_path
from olive_image_eval.errors import EvalError
from olive_image_eval.installs import needing
from olive_image_eval.options.run import CacheOptions
from olive_image_eval.preprocess.model_config.files import hub_file, locate_model, read_json, split_revision
from olive_image_eval.runners.npz import read_npz
from olive_image_eval.tasks.embedding.neighbours import directions

_MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt")
_SIGLIP_1_VOCABULARIES = (32_000, 250_000)
"""The vocabulary sizes of the first SigLIP: transformers' default, which is English, and the multilingual one."""


@dataclass(frozen=True)
class TextFeatures:
    """The features of each class's text. A class's score is `scale` times its cosine with the image, plus `bias`."""

    vectors: NDArray[np.floating]
    scale: float = 100.0
    bias: float = 0.0


def read_text_features(file: str) -> tuple[TextFeatures, list[str] | None]:
    """Read the file of `--text-features`. Return the features, and the names of their classes if it has them."""
    path = user_path(file)
    try:
        # Mapping an .npy file checks the shape in its header against the file's size.
        arrays = read_npz(path) if zipfile.is_zipfile(path) else {"text_embeds": np.array(open_memmap(path, "r"))}
    except EvalError as error:
        raise EvalError(f"--text-features: {error}") from None
    except (OSError, ValueError, EOFError) as error:
        reason = getattr(error, "strerror", None) or "no .npy or .npz file of plain arrays"
        raise EvalError(f"--text-features: cannot read {file} ({reason}). Save it with numpy.save.") from None
    tables = [each for each in arrays.values() if each.ndim == 2 and each.dtype.kind == "f"]
    vectors = arrays.get("text_embeds", tables[0] if len(tables) == 1 else np.empty(0))
    if not any(vectors is each for each in tables) or len(vectors) < 2:
        held = ", ".join(f"{each.dtype} {each.shape}" for each in arrays.values())
        raise EvalError(f"--text-features: {file} holds {held}. Save one array of floats, with a row for each class.")
    if not (np.isfinite(vectors).all() and vectors.any(axis=1).all()):
        raise EvalError(f"--text-features: {file} has a row of zeros, or a NaN or an infinity. Compute it again.")
    names = next((each.astype(str).tolist() for each in arrays.values() if each.dtype.kind in "US" and each.ndim), None)
    if names is not None and np.shape(names) != vectors.shape[:1]:
        raise EvalError(
            f"--text-features: {file} has {len(vectors):,} rows, but another number of class names. Save it again with "
            "one name for each row."
        )
    return TextFeatures(vectors), names


def has_text_side(model: str) -> bool:
    """Tell whether a model's configuration describes a text encoder too, as that of CLIP does."""
    return "text_config" in (read_json(model, "config.json") or {})


@dataclass(frozen=True)
class TextModel:
    """The text side of a CLIP or SigLIP model. transformers is loaded only if the cache lacks the features."""

    spec: str
    """A folder, or a Hub id with or without its revision."""

    def __post_init__(self) -> None:
        try:
            is_whole = has_text_side(self.spec)
        except EvalError as error:
            raise EvalError(f"--text-model: {error}") from None
        if not is_whole:
            raise EvalError(
                f"--text-model: {self.spec} is not a model with an image and a text encoder. Name one such as CLIP or "
                "SigLIP."
            )

    @cached_property
    def _place(self) -> tuple[str, str | None]:
        """The model's folder and None, or its Hub id and the commit whose configuration was read."""
        place = locate_model(self.spec)
        if isinstance(place, Path):
            return str(place), None
        return split_revision(self.spec)[0], Path(hub_file(place, "config.json") or "").parent.name

    @cached_property
    def _needs_lower_case(self) -> bool:
        """Whether this is SigLIP 2, which was trained on lower-case texts but ships a tokenizer that keeps capitals.

        Its fixed-resolution checkpoints have the model_type of the first SigLIP, whose tokenizer lowers the case
        itself. The size of the vocabulary tells them apart.
        """
        config = read_json(self.spec, "config.json") or {}
        vocabulary = (config["text_config"] or {}).get("vocab_size", _SIGLIP_1_VOCABULARIES[0])
        kind = config.get("model_type")
        return kind == "siglip2" or (kind == "siglip" and vocabulary not in _SIGLIP_1_VOCABULARIES)

    def _as_in_training(self, texts: Iterable[str]) -> list[str]:
        return [text.lower() if self._needs_lower_case else text for text in texts]

    @cached_property
    def identity(self) -> str:
        """A name for the weights and for how they are given texts, which keys the caches and is stored with a run.

        It is the same on every machine, unlike the last digits of the features.
        """
        folder, commit = self._place
        digest = hashlib.sha256()
        for path in [] if commit else sorted(Path(folder).iterdir()):
            if path.suffix in _MODEL_FILES:
                with path.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
        return (commit or digest.hexdigest()) + ("+lower-case" if self._needs_lower_case else "")

    def tokens(self, texts: Sequence[str], length: int | None) -> dict[str, NDArray[Any]]:
        """Return `input_ids` and `attention_mask` for a graph that encodes texts, padded to `length` if it has one."""
        with needing("--text-model"):
            from olive_image_eval.tasks.zero_shot.text_encoder import tokenize

        return tokenize(*self._place, self._as_in_training(texts), length)

    def features(self, prompts: Sequence[Sequence[str]], options: CacheOptions) -> TextFeatures:
        """Return one vector for each class: the mean of the normalized features of its texts in `prompts`."""
        key = hashlib.sha256(json.dumps([self.identity, prompts]).encode()).hexdigest()
        path = options.cache_folder() / f"texts-{key[:32]}.npz"
        if not options.no_cache:
            with suppress(EvalError, KeyError):
                cached = read_npz(path)
                return TextFeatures(cached["vectors"], float(cached["scale"]), float(cached["bias"]))
        with needing("--text-model"):
            from olive_image_eval.tasks.zero_shot.text_encoder import encode

        found = encode(*self._place, self._as_in_training(text for of_class in prompts for text in of_class))
        vectors = directions(found.vectors).reshape(len(prompts), len(prompts[0]), -1).mean(axis=1).astype(np.float32)
        if not options.no_cache:
            with suppress(OSError, EvalError):  # A cache only saves time.
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as scratch, scratch.open("wb") as file:
                    np.savez(file, vectors=vectors, scale=found.scale, bias=found.bias)
        return TextFeatures(vectors, found.scale, found.bias)
