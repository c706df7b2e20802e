"""The kinds of preprocessing that most image models were trained with, for a model that does not say which it takes."""

from olive_image_eval.preprocess.ops.values import IMAGENET_MEAN, IMAGENET_STD

Shape = tuple[int | str | None, ...]

_USUAL_SIDE = 224
_RANGES = ("value_range(0, 1)", "value_range(-1, 1)", "value_range(0, 255)")
_CAFFE = "select_channels([2, 1, 0])|standardize((103.939, 116.779, 123.68), 1)"
_MNIST = "normalize(0.1307, 0.3081)"


def common_preprocessing(shape: Shape | None) -> list[str]:
    """Return values of `--preprocess` for an input of this shape. The first one normalises by a mean and a std."""
    sizes = shape[1:] if shape and len(shape) == 4 else (3, None, None)
    channels, *sides = (sizes[2], *sizes[:2]) if sizes[2] in (1, 3) and sizes[0] not in (1, 3) else sizes
    height, width = (side if isinstance(side, int) else _USUAL_SIDE for side in sides)
    resize = f"resize({height if height == width else (height, width)}, backend='pillow')"
    if channels == 1:
        return [f"decode(1, backend='pillow')|{resize}|{values}" for values in (_MNIST, *_RANGES)]
    start = f"decode(backend='pillow')|{resize}"
    imagenet = "imagenet" if height == _USUAL_SIDE else f"imagenet({height})"
    normalised = imagenet if height == width else f"{start}|normalize({IMAGENET_MEAN}, {IMAGENET_STD})"
    return [normalised, *(f"{start}|{values}" for values in (*_RANGES, _CAFFE))]
