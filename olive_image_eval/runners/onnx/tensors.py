"""Turns preprocessed images into the arrays that a model's inputs take."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.runners.base import ImageBatch, Tensors
from olive_image_eval.runners.onnx.model_file import Dim, ModelFile, ModelInput
from olive_image_eval.runners.scales import Scale, are_integers

PIXEL_MASK = "pixel_mask"
_DECODERS = {"DecodeImage", "ImageDecoder", "DecodeJpeg", "DecodePng", "ImageReader"}


class Feeder:
    """Stacks images in the layout and the type of each input of a model.

    A quantized input is given the preprocessing's values if those are its integers, and else their quantized form.
    `first` settles which for the whole run. Without it each batch decides, which serves where no answer is read.
    """

    def __init__(self, model: ModelFile, example: Tensors, first: ImageBatch | None = None) -> None:
        if any(map(_takes_bytes, model.inputs)) or _DECODERS & set(model.operators):
            raise EvalError(
                f"{model.path} takes an image file's bytes and decodes them itself, which is not supported. "
                "Export it without that step, so that it takes pixels."
            )
        self._model, self._example = model, (example := _with_pixel_mask(example, model))
        if len(example) != len(model.inputs):
            names = ", ".join(each.name for each in model.inputs)
            raise EvalError(
                f"{model.path} has {len(model.inputs)} inputs ({names}), but the preprocessing gives {len(example)}. "
                "Give arrays for those that are the same for every image with --constant-inputs, export the model "
                "with the image as its only input, or give a --preprocess that makes them all."
            )
        pairs = list(zip(example, model.inputs, strict=True))
        self.batched = all(_layout(*pair, (None,)) is not None for pair in pairs) or any(
            _layout(*pair, ()) is None for pair in pairs
        )
        self._quantizes: dict[str, bool] = {}
        if first is not None and any(each.scale for each in model.inputs):
            samples = [_with_pixel_mask(image, model) for image in _whole_range(first)]
            for wanted, arrays in zip(model.inputs, zip(*samples, strict=True), strict=True):
                is_real = (
                    wanted.scale and not are_integers(arrays, wanted.dtype) and wanted.scale.suits(arrays, wanted.dtype)
                )
                self._quantizes[wanted.name] = bool(is_real)

    @property
    def fixed_batch(self) -> int | None:
        """The batch size that the model insists on, if any. A model without a batch axis takes one image."""
        return self._model.fixed_batch if self.batched else 1

    @property
    def float_factor(self) -> float | None:
        """The number by which the graph first multiplies the image, or None if it takes integers."""
        image = self._model.inputs[0]
        return image.factor if np.dtype(image.dtype).kind == "f" else None

    @property
    def integers_fed(self) -> tuple[Scale, str] | None:
        """The scale and type of a quantized input that gets the preprocessing's values as they are."""
        image = self._model.inputs[0]
        if image.scale:
            return None if self._quantizes.get(image.name) else (image.scale, image.dtype)
        # A Cast and a Mul do what a DequantizeLinear does.
        return (Scale((image.factor,), (0,)), image.dtype) if self.float_factor is None and image.factor != 1 else None

    def free_sizes(self, batch_size: int) -> dict[str, int]:
        """Return the value of each named free size of the inputs, for batches of images like the example."""
        batch = (batch_size,) if self.batched else ()
        shapes = [
            (wanted.shape, (*batch, *self._arranged(array, wanted).shape))
            for wanted, array in zip(self._model.inputs, self._example, strict=True)
        ]
        shapes += [(each.shape, self._model.constants[each.name].shape) for each in self._model.constant_inputs]
        return {
            dim: size
            for declared, shape in reversed(shapes)
            for dim, size in zip(declared or (), shape, strict=False)
            if isinstance(dim, str)
        }

    def feed(self, images: Sequence[Tensors]) -> dict[str, NDArray[Any]]:
        """Return the arrays for one run of the session, by input name, with the constant inputs among them."""
        feed, images = dict(self._model.constants), [_with_pixel_mask(image, self._model) for image in images]
        for index, wanted in enumerate(self._model.inputs):
            batch = self._stacked([self._arranged(image[index], wanted) for image in images], wanted)
            feed[wanted.name] = batch if self.batched else batch[0]
        return feed

    def arrays_of(self, image: Tensors) -> Tensors:
        """Return one image as each input takes it, without a batch axis."""
        pairs = zip(_with_pixel_mask(image, self._model), self._model.inputs, strict=True)
        return [self._stacked([self._arranged(array, wanted)], wanted)[0] for array, wanted in pairs]

    def _arranged(self, array: NDArray[Any], wanted: ModelInput) -> NDArray[Any]:
        if (layout := _layout(array, wanted, (None,) if self.batched else ())) is not None:
            return layout
        start = f"The input {wanted.name!r} of {self._model.path} has the shape {_shown(wanted.shape or ())}"
        if array.ndim == 3 and (wanted.shape or ())[-1:] == (array.size,):
            raise EvalError(
                f"{start}, and does not say in which order it takes the pixels of a colour image. End --preprocess "
                "with an op of your own (--ops-script) that flattens the image as the training did."
            )
        axes = " (height, width, channels)" if array.ndim == 3 else ""
        raise EvalError(
            f"{start}, but the preprocessing gives images of {_shown(array.shape)}{axes}. "
            "Set --preprocess to the model's own."
        )

    def _stacked(self, arrays: list[NDArray[Any]], wanted: ModelInput) -> NDArray[Any]:
        if any(array.shape != arrays[0].shape for array in arrays):
            raise EvalError(
                "The preprocessing gives images of several sizes, which cannot share a batch. "
                "End --preprocess with a crop or a resize to one size, or time one image at a time."
            )
        is_exact = np.dtype(wanted.dtype).kind == "f" or are_integers(arrays, wanted.dtype)
        if wanted.scale and self._quantizes.get(wanted.name, not is_exact):
            return np.ascontiguousarray(wanted.scale.integers(np.stack(arrays), wanted.dtype))
        if not is_exact:
            raise self._not_its_integers(np.stack(arrays), wanted)
        return np.stack(arrays, out=np.empty((len(arrays), *arrays[0].shape), wanted.dtype), casting="unsafe")

    def _not_its_integers(self, given: NDArray[Any], wanted: ModelInput) -> EvalError:
        if wanted.scale:
            low, high = wanted.scale.range(wanted.dtype)
            takes = f"{wanted.dtype} that stands for values from {low:.3g} to {high:.3g}"
            cure = "Give the float model's own --preprocess, which yields that range."
        else:
            takes = f"whole numbers of type {wanted.dtype}, with no scale in its graph"
            cure = (
                "Give the --preprocess that yields them, which is usually one without scaling or normalising, and "
                "for a float reference its own --reference-preprocess."
            )
        return EvalError(
            f"The input {wanted.name!r} of {self._model.path} takes {takes}, but the preprocessing gives "
            f"{given.dtype} from {given.min():.3g} to {given.max():.3g}. {cure}"
        )


def _with_pixel_mask(image: Tensors, model: ModelFile) -> Tensors:
    """Add transformers' `pixel_mask` if only that is missing. No picture is padded, so it is all ones."""
    names = [each.name for each in model.inputs]
    if PIXEL_MASK not in names or len(names) != len(image) + 1 or not image:
        return image
    place = names.index(PIXEL_MASK)
    declared = (None, None, *(model.inputs[place].shape or ()))[-2:]
    size = [dim if isinstance(dim, int) else side for dim, side in zip(declared, image[0].shape, strict=False)]
    return [*image[:place], np.ones(size, np.uint8), *image[place:]]


def _whole_range(first: ImageBatch) -> Sequence[Tensors]:
    """Preprocess a picture that has every pixel value, since the first images might all be dark."""
    if first.preprocess is None:
        return first.tensors
    tiles = np.random.default_rng(0).permutation(256).astype(np.uint8).reshape(16, 16, 1)
    try:
        return [first.preprocess(np.kron(tiles, np.ones((32, 32, 3), np.uint8)))]
    except InvalidImageError:
        return first.tensors


def _takes_bytes(wanted: ModelInput) -> bool:
    return wanted.dtype == "uint8" and len(wanted.shape or ()) == 1 and wanted.takes((-1,))


def _layout(array: NDArray[Any], wanted: ModelInput, batch: tuple[None, ...]) -> NDArray[Any] | None:
    """Return the array in the form that the input takes, or None. Where sizes are free, channels come first."""
    forms = [array]
    if array.ndim == 2:
        forms = [array, array[None], array[..., None]]
    elif array.ndim == 3:
        forms = [array.transpose(2, 0, 1), array, *([array[..., 0]] if array.shape[2] == 1 else [])]
    for form in forms:
        if wanted.takes((*batch, *form.shape)):
            return form
    if (wanted.shape or ())[-1:] != (array.size,) or not wanted.takes((*batch, array.size)):
        return None
    # A flat input. One channel has only one order; for more, the graph's own Reshape must tell it.
    is_grey = math.prod(array.shape[2:]) == 1
    ordered = (form for form in forms if is_grey or form.shape == (wanted.reshaped or ())[-3:])
    return next((form.ravel() for form in ordered), None)


def _shown(shape: Sequence[Dim]) -> str:
    return "(" + ", ".join("?" if dim is None else str(dim) for dim in shape) + ")"
