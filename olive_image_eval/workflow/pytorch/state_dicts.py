"""The weights in a checkpoint file, read without running any code that it holds."""

import argparse
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from olive_image_eval.errors import EvalError

State = dict[str, Any]
_USUAL_KEYS = ("state_dict", "model_state_dict", "model")


def read_state(file: Path) -> State:
    """From a bare state dict, or from a training checkpoint that holds one."""
    content = _load(file)
    if _is_state(content):
        return dict(content)
    inner = {key: value for key, value in content.items() if _is_state(value)} if isinstance(content, Mapping) else {}
    keys = [key for key in _USUAL_KEYS if key in inner][:1] or list(inner)
    if len(keys) != 1:
        held = f"several state dicts ({', '.join(map(str, keys))})" if keys else "no state dict"
        raise EvalError(f"{file} holds {held}. Save the model with torch.save(model.state_dict(), FILE).")
    return dict(inner[keys[0]])


def _load(file: Path) -> Any:
    try:
        if file.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(file)
        # The training scripts of timm and torchvision store their arguments beside the weights.
        with torch.serialization.safe_globals([argparse.Namespace]):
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
    """DataParallel, torch.compile and Lightning put a prefix before every name, such as the network's first."""
    prefixes = [name.removesuffix(first_name) for name in state if f".{name}".endswith(f".{first_name}")]
    prefix = min(prefixes, key=len, default="")
    return {name.removeprefix(prefix): value for name, value in state.items()}
