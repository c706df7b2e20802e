"""Pillow's resizing, which torchvision, timm and transformers use on PIL images."""

import numpy as np
from PIL import Image

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.geometry import Size
from olive_image_eval.preprocess.picture import Array, Window, as_array
from olive_image_eval.preprocess.resample.taps import Taps, kernel_taps, needed_part, weighted_sum

METHODS = {
    "nearest": Image.Resampling.NEAREST,
    "box": Image.Resampling.BOX,
    "bilinear": Image.Resampling.BILINEAR,
    "hamming": Image.Resampling.HAMMING,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos3": Image.Resampling.LANCZOS,
}
_MOST_WASTED_PIXELS = 2**21
_WEIGHT_BITS = 22


def resample(source: Array | Image.Image, size: Size, method: str, window: Window) -> Array:
    """Return a window of the picture as Pillow resizes it to `size`.

    Pillow's own `box` argument would be simpler, but it is rounded to float32, which changes some pixels.
    """
    image = source if isinstance(source, Image.Image) else _as_image(source)
    (height, width), (rows, columns) = size, window
    enlarges = height >= image.height and width >= image.width
    if enlarges and height * width - len(rows) * len(columns) > _MOST_WASTED_PIXELS:
        return _enlarge_window(image, size, method, window)
    if len(columns) < width and 0 < image.height - height <= image.width - width and image.mode != "RGBA":
        # Pillow shrinks such a picture across and then down, so the second pass can leave out the cropped columns.
        image = image.resize((width, image.height), METHODS[method]).crop(
            (columns.start, 0, columns.stop, image.height)
        )
        width, columns = len(columns), range(len(columns))
    resized = image.resize((width, height), METHODS[method])
    return as_array(resized.crop((columns.start, rows.start, columns.stop, rows.stop)))


def _as_image(pixels: Array) -> Image.Image:
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3, 4):
        raise EvalError("Pillow resizes uint8 images of 1, 3 or 4 channels. Resize before changing the values.")
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _enlarge_window(image: Image.Image, size: Size, method: str, window: Window) -> Array:
    if method == "nearest":
        rows, columns = _nearest(image.height, size[0], window.rows), _nearest(image.width, size[1], window.columns)
        return as_array(image).take(rows, 0).take(columns, 1)
    if image.mode != "RGBA":
        return _filter_window(as_array(image), size, method, window)
    premultiplied = _filter_window(as_array(image.convert("RGBa")), size, method, window)
    return as_array(
        Image.frombytes("RGBa", (len(window.columns), len(window.rows)), premultiplied.tobytes()).convert("RGBA")
    )


def _nearest(source: int, target: int, wanted: range) -> Array:
    """Return the source index of each wanted pixel. Pillow is asked, because its rounding errors add up along a row."""
    indices = Image.fromarray(np.arange(source, dtype=np.int32)[None]).resize((target, 1), Image.Resampling.NEAREST)
    return np.asarray(indices.crop((wanted.start, 0, wanted.stop, 1))).ravel()


def _filter_window(pixels: Array, size: Size, method: str, window: Window) -> Array:
    """Repeat Pillow's fixed-point arithmetic on the window alone. It filters across, rounds to 8 bits, and filters
    down.
    """
    pixels, down = needed_part(pixels, _taps(method, pixels.shape[0], size[0], window.rows), axis=0)
    across = _taps(method, pixels.shape[1], size[1], window.columns)
    for axis, taps in ((1, across), (0, down)):
        total = weighted_sum(pixels, taps, axis) + (1 << (_WEIGHT_BITS - 1))
        pixels = (total >> _WEIGHT_BITS).clip(0, 255).astype(np.uint8)
    return pixels


def _taps(method: str, source: int, target: int, wanted: range) -> Taps:
    indices, weights = kernel_taps(method, source, target, wanted)
    return Taps(indices, np.trunc(weights * (1 << _WEIGHT_BITS) + np.copysign(0.5, weights)).astype(np.int32))
