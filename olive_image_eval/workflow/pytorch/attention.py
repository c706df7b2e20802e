"""Finds whether a network has attention, from what it computes and not from its name."""

from collections.abc import Callable, Sequence
from typing import Any

import timm
import torch
from torch.overrides import TorchFunctionMode

from olive_image_eval.errors import EvalError

_FUSED = ("scaled_dot_product_attention", "multi_head_attention_forward")
_PRODUCTS = ("matmul", "__matmul__", "bmm", "baddbmm", "einsum")


class _AttentionWatch(TorchFunctionMode):  # type: ignore[misc]
    seen = False

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        # Attention multiplies two activations, where every other layer multiplies an activation by weights.
        self.seen |= name in _FUSED or (name in _PRODUCTS and not any(map(_is_weight, args)))
        return func(*args, **(kwargs or {}))


def _is_weight(value: object) -> bool:
    return any(isinstance(each, torch.nn.Parameter) for each in (value, getattr(value, "_base", None)))


def has_attention(network: Any, shape: Sequence[int]) -> bool:
    """Return whether the network computes attention when it runs on a blank batch of this shape."""
    blank = torch.zeros(*shape, device=next(network.parameters()).device)
    try:
        with torch.no_grad(), _AttentionWatch() as watch:
            network.eval()(blank)
    except (AssertionError, RuntimeError, ValueError) as error:
        raise EvalError(
            f"The model does not take images shaped {tuple(shape[1:])} ({error!s:.200}). Check --preprocess."
        ) from error
    return bool(watch.seen)


def timm_has_attention(architecture: str, arguments: dict[str, Any], shape: Sequence[int]) -> bool:
    """Return whether a timm architecture has attention. It is built on the meta device, so it needs no weights."""
    if not timm.is_model(architecture):
        raise EvalError(f"timm {timm.__version__} has no architecture {architecture!r}. Upgrade timm.")
    with torch.device("meta"):
        return has_attention(timm.create_model(architecture, **arguments), shape)
