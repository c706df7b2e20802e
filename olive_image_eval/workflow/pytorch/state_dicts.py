"""Reads the weights in a checkpoint file, without running any code that it holds."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from olive_image_eval.errors import EvalError

State = dict[str, Any]
_USUAL_KEYS = ("state_dict", "model_state_dict", "model")
_OF_TRAINING = ("aux1.", "aux2.", "AuxLogits.", "criterion.", "loss.", "loss_fn.")
_SCALAR = np.float64().__reduce__()[0]
# Training scripts store their arguments, and a best score as a NumPy number, whose module NumPy 2 renamed.
_BESIDE_WEIGHTS = [
    argparse.Namespace,
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
    *((_SCALAR, f"numpy.{module}.multiarray.scalar") for module in ("core", "_core")),
]


def read_state(file: Path) -> tuple[State, list[str]]:
    """Return the weights of a bare state dict or of a training checkpoint, and a note if the file holds others too."""
    content = _load(file)
    if _is_state(content):
        return dict(content), []
    inner = {key: value for key, value in content.items() if _is_state(value)} if isinstance(content, Mapping) else {}
    keys = [key for key in _USUAL_KEYS if key in inner][:1] or list(inner)
    if len(keys) != 1:
        held = f"several state dicts ({', '.join(map(str, keys))})" if keys else "no state dict"
        raise EvalError(f"{file} holds {held}. Save the model with torch.save(model.state_dict(), FILE).")
    others = ", ".join(str(key) for key in inner if key != keys[0])
    note = (
        f"The file holds several state dicts. The weights are those under {keys[0]}, not {others}. To use others, save "
        "them alone with torch.save."
    )
    return dict(inner[keys[0]]), [note] if others else []


def _load(file: Path) -> Any:
    try:
        if file.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(file)
        with torch.serialization.safe_globals(_BESIDE_WEIGHTS):
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file raises whatever its first wrong byte leads to.
        if "TorchScript" in str(error) or (isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)):
            raise EvalError(
                f"{file} holds code or objects beside its weights, and loading those could run anything. "
                "Save the weights alone, with torch.save(model.state_dict(), FILE)."
            ) from None
        raise EvalError(f"{file} is damaged, or is no PyTorch checkpoint ({type(error).__name__}).") from None


def _is_state(content: object) -> bool:
    if not isinstance(content, Mapping) or not content:
        return False
    return all(isinstance(name, str) and isinstance(value, torch.Tensor) for name, value in content.items())


def without_wrapper(state: State, first_name: str) -> State:
    """Return the weights without the prefix that DataParallel, torch.compile or Lightning put before every name.

    The prefix is found from `first_name`, the name of the network's first weight. Auxiliary heads and a loss's class
    weights serve only in training, and are left out.
    """
    prefixes = [name.removesuffix(first_name) for name in state if f".{name}".endswith(f".{first_name}")]
    prefix = min(prefixes, key=len, default="")
    state = {name.removeprefix(prefix): value for name, value in state.items()}
    return {name: value for name, value in state.items() if not name.startswith(_OF_TRAINING)}


def with_plain_head(state: State, head: list[str]) -> tuple[State, list[str]]:
    """Return the weights with a nested classifier's renamed to the names in `head`, and a note if any was.

    Fine-tuning often makes the classifier `Sequential(Dropout, Linear)`, which moves fc.weight to fc.1.weight.
    """
    nested = {
        name: plain for name in state if (plain := re.sub(r"\.\d+(\.\w+)$", r"\1", name)) != name and plain in head
    }
    if not nested or sorted(nested.values()) != sorted(head) or any(name in state for name in head):
        return state, []
    layer = next(iter(nested)).rpartition(".")[0]
    note = (
        f"{layer} is taken as the classifier, and any layer beside it as a dropout. If that is wrong, export the model "
        "to ONNX yourself and give that file."
    )
    return {nested.get(name, name): value for name, value in state.items()}, [note]
