"""`cv2.resize`, which MXNet and BigDL's RDD path use."""

import numpy as np
from PIL import Image

from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.installs import needing
from olive_image_eval.preprocess.decode import MAX_PIXELS
from olive_image_eval.preprocess.geometry import Size
from olive_image_eval.preprocess.picture import MAX_OUTPUT_SIDE, Array, Window, as_array

FILTERS = ("nearest", "bilinear", "bicubic", "area", "lanczos4")
"""The filters in the order of OpenCV's flags, which are also the values of MXNet's `inter_method`."""
METHODS = (*FILTERS, "auto", "random")


def automatic_method(source: Size, target: Size) -> str:
    """Return the filter that MXNet's `auto` picks: bicubic to enlarge, area to shrink, and bilinear otherwise."""
    if source[0] < target[0] and source[1] < target[1]:
        return "bicubic"
    return "area" if source[0] > target[0] and source[1] > target[1] else "bilinear"


def resample(source: Array | Image.Image, size: Size, method: str, window: Window) -> Array:
    """Return a window of the picture as OpenCV resizes it to `size`."""
    with needing("OpenCV's resizing"):
        import cv2

    image, (height, width) = as_array(source), size
    if image.dtype not in (np.uint8, np.float32):
        raise EvalError(f"OpenCV resizes uint8 and float32 images, not {image.dtype}. Resize first.")
    if height * width > MAX_PIXELS:
        raise InvalidImageError(f"it is too thin for OpenCV, which would enlarge it to {width}x{height} pixels")

    def resized_window(planes: Array) -> Array:
        resized = cv2.resize(planes, (width, height), interpolation=FILTERS.index(method))
        return window.of(resized.reshape(height, width, -1)).copy()

    # OpenCV cannot compute a window alone, but it can hold one channel at a time.
    if height * width > MAX_OUTPUT_SIDE**2 or image.shape[2] > 4:
        return np.dstack([resized_window(image[..., channel]) for channel in range(image.shape[2])])
    return resized_window(image)
