"""Ops that resize. Each has its own rule for the new size, and `backend` names the library to reproduce."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
from PIL import Image

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.preprocess.geometry import Geometry, Size
from olive_image_eval.preprocess.ops.arguments import PerChannel, Side, Sides
from olive_image_eval.preprocess.ops.crops import framed
from olive_image_eval.preprocess.picture import Array, Picture, Resampler, Resized, as_array, size_of
from olive_image_eval.preprocess.resample import java, opencv, pillow, tensorflow

Backend = Literal["tensorflow", "pillow", "opencv", "java"]
Resize = Callable[..., Picture]

_METHODS = {"tensorflow": tensorflow.METHODS, "pillow": pillow.METHODS, "opencv": opencv.METHODS, "java": java.METHODS}


def resize(
    size: Sides | None = None,
    method: str = "bilinear",
    antialias: bool | None = None,
    *,
    resize_size: Sides | None = None,
    backend: Backend = "tensorflow",
) -> Resize:
    """Resize to the size given.

    Args:
        size: A number, or `(height, width)`.
        method: The filter, among those of the back end.
        antialias: Widen the filter when shrinking. Only TensorFlow has the choice. Default: off.
        resize_size: Another name for `size`.
        backend: The library whose pixels are reproduced.
    """
    target = size or resize_size
    if target is None or (size and resize_size):
        raise EvalError("give the size once, such as resize(224) or resize((224, 320)).")
    return _resize_to(lambda _: target, method, antialias, backend)


def resize_small(
    smaller_size: Side, method: str | None = None, antialias: bool | None = None, *, backend: Backend = "tensorflow"
) -> Resize:
    """Resize the shorter side to the size given, and the other side in proportion.

    Args:
        smaller_size: The shorter side, in pixels.
        method: The filter, among those of the back end. Default: area for TensorFlow and Java, else bilinear.
        antialias: Widen the filter when shrinking. Only TensorFlow has the choice. Default: off.
        backend: The library whose pixels are reproduced.
    """
    return _resize_to(lambda old: _scaled(old, smaller_size, min(old), backend), method, antialias, backend)


def resize_long(
    longer_size: Side, method: str | None = None, antialias: bool | None = None, *, backend: Backend = "tensorflow"
) -> Resize:
    """Resize the longer side to the size given, and the other side in proportion, with antialiasing.

    Args:
        longer_size: The longer side, in pixels.
        method: The filter, among those of the back end. Default: area for TensorFlow and Java, else bilinear.
        antialias: Widen the filter when shrinking. Only TensorFlow has the choice. Default: on.
        backend: The library whose pixels are reproduced.
    """
    if antialias is None and backend == "tensorflow":
        antialias = True
    return _resize_to(lambda old: _scaled(old, longer_size, max(old), backend), method, antialias, backend)


def resize_within(
    smaller_size: Side, longest: Side, method: str = "bilinear", multiple: Side = 1, *, backend: Backend = "pillow"
) -> Resize:
    """Resize the shorter side to the size given, or to less if the other side would exceed `longest`, as DETR does.

    Args:
        smaller_size: The shorter side, in pixels.
        longest: The most pixels that the longer side may have.
        method: The filter, among those of the back end.
        multiple: Each side is rounded down to a multiple of this, which is 16 for YOLOS.
        backend: The library whose pixels are reproduced.
    """

    def new_size(old: Size) -> Size:
        short, long = sorted(old)
        exact = longest * short / long if long / short * smaller_size > longest else smaller_size
        # transformers leaves a picture as it is if its shorter side is right. For YOLOS, only if it is no portrait.
        is_kept = round(exact) == short and (multiple == 1 or old[0] <= old[1])
        sides = (short, long) if is_kept else (round(exact), int(exact * long / short))
        short, long = (max(side - side % multiple, multiple) for side in sides)
        return (long, short) if old[1] < old[0] else (short, long)

    return _resize_to(new_size, method, None, backend)


def resize_keep_ratio(
    size: Sides, method: str = "bilinear", fit: Literal["cover", "inside"] = "cover", *, backend: Backend = "pillow"
) -> Resize:
    """Resize in proportion until the picture just covers the box or, with `fit='inside'`, fits in it, as timm does.

    Args:
        size: The box. A number, or `(height, width)`.
        method: The filter, among those of the back end.
        fit: `cover` or `inside`.
        backend: The library whose pixels are reproduced.
    """

    def new_size(old: Size) -> Size:
        ratio = (min if fit == "cover" else max)(old[0] / size[0], old[1] / size[1])
        return max(round(old[0] / ratio), 1), max(round(old[1] / ratio), 1)

    return _resize_to(new_size, method, None, backend)


def letterbox(
    size: Sides,
    align: Literal["center", "top-left"] = "center",
    fill: PerChannel = (114,),
    method: str = "bilinear",
    *,
    backend: Backend = "opencv",
) -> Callable[[Picture], Array]:
    """Resize in proportion until the picture just fits in the box, and pad the rest. `align='center'` gives
    Ultralytics' pixels, and `align='top-left'` those of YOLOX.

    Args:
        size: The box. A number, or `(height, width)`.
        align: Where in the box the picture lies.
        fill: The padding's value. A number, or one per channel.
        method: The filter, among those of the back end.
        backend: The library whose pixels are reproduced.
    """
    resample = _resampler(method, None, backend)

    def apply(picture: Picture) -> Array:
        inner, (top, left) = _letterboxed(size_of(picture), size, align)
        return framed(as_array(_resized(picture, inner, method, resample)), size, top, left, fill)

    return apply


def after_letterbox(geometry: Geometry, size: Size, arguments: Mapping[str, Any]) -> Geometry:
    """Return the geometry after `letterbox`."""
    inner, corner = _letterboxed(geometry.size, size, arguments.get("align", "center"))
    return after_resize(geometry, inner, arguments).then(size, offset=corner)


def _letterboxed(old: Size, box: Size, align: str) -> tuple[Size, Size]:
    """Return the size that a picture has in the box, and the row and column at which it starts."""
    ratio = min(box[0] / old[0], box[1] / old[1])
    if align == "top-left":
        return (max(int(old[0] * ratio), 1), max(int(old[1] * ratio), 1)), (0, 0)
    height, width = (max(round(side * ratio), 1) for side in old)
    return (height, width), ((box[0] - height) // 2, (box[1] - width) // 2)


def enlarge(size: Sides, method: str = "bilinear") -> Resize:
    """Enlarge a picture that is smaller than `size`, first for its height and then for its width, as MXNet does with
    OpenCV.

    Args:
        size: A number, or `(height, width)`.
        method: One of OpenCV's filters.
    """
    resample = _resampler(method, None, "opencv")

    def grown(side: int, new: int, old: int) -> int:
        return int(np.float32(new) / np.float32(old) * np.float32(side))

    def apply(picture: Picture, method: str) -> Picture:
        height, width = size_of(picture)
        method = opencv.automatic_method((height, width), size) if method == "auto" else method
        if height < size[0]:
            height, width = size[0], grown(width, size[0], height)
            picture = _resized(picture, (height, width), method, resample)
        if width < size[1]:
            picture = _resized(picture, (grown(height, size[1], width), size[1]), method, resample)
        return picture

    return _with_method(apply, method)


def after_resize(geometry: Geometry, size: Size, arguments: Mapping[str, Any]) -> Geometry:
    """Return the geometry after an op that stretches the whole picture to its new size."""
    return geometry.then(size, scale=(size[0] / geometry.size[0], size[1] / geometry.size[1]))


def _scaled(old: Size, new_side: int, old_side: int, backend: Backend) -> Size:
    if backend == "tensorflow":
        ratio = np.float32(new_side) / np.float32(old_side)
        height, width = (round(np.float32(side) * ratio) for side in old)
    else:
        height, width = (new_side * side // old_side for side in old)
    return max(height, 1), max(width, 1)


def _resize_to(
    new_size: Callable[[Size], Size], method: str | None, antialias: bool | None, backend: Backend
) -> Resize:
    method = method or ("area" if backend in ("tensorflow", "java") else "bilinear")
    resample = _resampler(method, antialias, backend)

    def apply(picture: Picture, method: str) -> Picture:
        old = size_of(picture)
        new = new_size(old)
        return _resized(picture, new, opencv.automatic_method(old, new) if method == "auto" else method, resample)

    return _with_method(apply, method)


def _resized(picture: Picture, size: Size, method: str, resample: Resampler) -> Resized:
    return Resized(picture if isinstance(picture, Image.Image) else as_array(picture), size, method, resample)


def _with_method(apply: Callable[[Picture, str], Picture], method: str) -> Resize:
    if method == "random":
        return lambda picture, rng: apply(picture, str(rng.choice(opencv.FILTERS)))
    return lambda picture: apply(picture, method)


def _resampler(method: str, antialias: bool | None, backend: Backend) -> Resampler:
    if method not in _METHODS[backend]:
        known = _METHODS[backend]
        raise EvalError(f"{backend} has no method {method!r}, only {', '.join(known)}.{suggest(method, known)}")
    if backend == "tensorflow":
        return partial(tensorflow.resample, antialias=bool(antialias))
    if antialias not in (None, backend == "pillow"):
        raise EvalError(f"{backend} has no choice of antialiasing. Leave antialias out.")
    return {"pillow": pillow.resample, "opencv": opencv.resample, "java": java.resample}[backend]
