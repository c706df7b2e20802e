"""The ops by name: the built-in ones, and those that users add."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, overload

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess import decode
from olive_image_eval.preprocess.geometry import Geometry, Size
from olive_image_eval.preprocess.ops import crops, entries, resize, values
from olive_image_eval.preprocess.presets import PRESETS

Factory = Callable[..., Callable[..., Any]]
F = TypeVar("F", bound=Factory)

Takes = Literal["file", "picture", "image", "images", "sample"]
"""What an op is applied to. `file` is the undecoded input, and `picture` is one image in any representation. `image` is
one array, `images` is an array of any number of images, and `sample` is the whole dict."""


Effect = Callable[[Geometry, Size, Mapping[str, Any]], Geometry]
"""An effect takes the geometry so far, the size of an op's result and its arguments, and returns the new geometry."""


@dataclass(frozen=True)
class Op:
    """An op that op strings can name."""

    factory: Factory
    takes: Takes
    built_in: bool = True
    effect: Effect | None = None
    """How it moves pixels. An op that has none is taken to move no pixel, unless it changes the picture's size."""
    moves_at_random: bool = False


def _named(takes: Takes, *factories: Factory, **fields: Any) -> dict[str, Op]:
    return {factory.__name__: Op(factory, takes, **fields) for factory in factories}


OPS = {
    **_named("file", decode.decode, decode.decode_grayscale),
    **_named("picture", resize.resize, resize.resize_small, resize.resize_long, effect=resize.after_resize),
    **_named("picture", resize.resize_within, resize.resize_keep_ratio, resize.enlarge, effect=resize.after_resize),
    **_named("picture", resize.letterbox, effect=resize.after_letterbox),
    **_named("picture", crops.central_crop, effect=crops.after_central_crop),
    **_named("picture", crops.central_crop_longer, effect=crops.after_central_crop_longer),
    **_named("image", crops.pad, effect=crops.after_central_crop),
    **_named("image", crops.mirror, effect=crops.after_mirror),
    **_named("image", crops.flip_lr, crops.flip_ud, moves_at_random=True),
    **_named("image", crops.select_channels),
    **_named("image", values.value_range, values.standardize, values.vgg_value_range, values.clip_value_range),
    **_named("image", values.normalize, values.subtract_mean, values.mxnet_values),
    **_named("images", crops.replicate),
    **_named("sample", entries.keep, entries.drop, entries.delete_field, entries.copy, entries.onehot),
    **_named("sample", entries.to_sample),
}


@overload
def register_op(name: F) -> F: ...
@overload
def register_op(name: str | None = None, *, takes: Literal["image", "sample"] = "image") -> Callable[[F], F]: ...
def register_op(name: Any = None, *, takes: Literal["image", "sample"] = "image") -> Any:
    """Make a function available in op strings, under its own name or the one given.

    The function takes the op's arguments, and returns a function from one HWC array to another (or, with
    `takes="sample"`, from one sample dict to another). If that one has a parameter `rng`, the op is random, and gets a
    NumPy generator that is seeded for the image.

        @register_op
        def noise(sigma: float = 1.0):
            return lambda image, rng: image + rng.normal(0, sigma, image.shape).astype("float32")
    """
    if callable(name):
        return register_op()(name)

    def register(factory: F) -> F:
        chosen = name or factory.__name__
        if not (chosen.isascii() and chosen.isidentifier()) or takes not in ("image", "sample"):
            raise EvalError(f"register_op({chosen!r}): use a plain name, and takes='image' or takes='sample'.")
        # A user's op may be replaced, because Olive can run a user_script twice.
        if chosen in PRESETS or (chosen in OPS and OPS[chosen].built_in):
            raise EvalError(f"register_op: {chosen!r} is built in. Choose another name.")
        OPS[chosen] = Op(factory, takes, built_in=False)
        return factory

    return register
