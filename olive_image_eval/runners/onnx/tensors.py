"""From preprocessed images to a model's inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.runners.base import Tensors
from olive_image_eval.runners.onnx.model_file import Dim, ModelFile, ModelInput


class Feeder:
    """Stacks images in the layout and the type of each input of a model."""

    def __init__(self, model: ModelFile, example: Tensors) -> None:
        if len(example) != len(model.inputs):
            names = ", ".join(each.name for each in model.inputs)
            raise EvalError(
                f"{model.path} has {len(model.inputs)} inputs ({names}), but the preprocessing gives {len(example)}. "
                "Export the model with the image as its only input, or give a --preprocess that makes them all."
            )
        self._model = model
        self._example = example

    def free_sizes(self, batch_size: int) -> dict[str, int]:
        """The value of each named free size of the inputs, for batches like the example."""
        return {
            dim: size
            for wanted, array in zip(self._model.inputs, self._example, strict=True)
            for dim, size in zip(wanted.shape or (), (batch_size, *self._arranged(array, wanted).shape), strict=False)
            if isinstance(dim, str)
        }

    def feed(self, images: Sequence[Tensors]) -> dict[str, NDArray[Any]]:
        return {
            wanted.name: self._stacked([self._arranged(image[index], wanted) for image in images], wanted)
            for index, wanted in enumerate(self._model.inputs)
        }

    def _arranged(self, array: NDArray[Any], wanted: ModelInput) -> NDArray[Any]:
        for layout in _layouts(array):
            if wanted.shape is None or _fits(layout.shape, wanted.shape[1:]):
                return layout
        axes = " (height, width, channels)" if array.ndim == 3 else ""
        raise EvalError(
            f"The input {wanted.name!r} of {self._model.path} has the shape {_shown(wanted.shape or ())}, batch first, "
            f"but the preprocessing gives images of {_shown(array.shape)}{axes}. Set --preprocess to the model's own."
        )

    def _stacked(self, arrays: list[NDArray[Any]], wanted: ModelInput) -> NDArray[Any]:
        if any(array.shape != arrays[0].shape for array in arrays):
            raise EvalError(
                "The preprocessing gives images of several sizes, which cannot share a batch. "
                "End --preprocess with a crop or a resize to one size, or set --batch-size 1."
            )
        batch = np.empty((len(arrays), *arrays[0].shape), wanted.dtype)
        with np.errstate(invalid="ignore"):
            np.stack(arrays, out=batch, casting="unsafe")
        if batch.dtype.kind in "iub":
            for array, cast in zip(arrays, batch, strict=True):
                if array.dtype != cast.dtype and not np.array_equal(array, cast):
                    raise EvalError(
                        f"The input {wanted.name!r} of {self._model.path} takes whole numbers of type {wanted.dtype}, "
                        f"but the preprocessing gives {array.dtype} from {array.min():.3g} to {array.max():.3g}. "
                        "Give a --preprocess that leaves the pixels as they are, without scaling or normalising."
                    )
        return batch


def _layouts(array: NDArray[Any]) -> list[NDArray[Any]]:
    """The forms in which a model may take this array. Channels first leads, for models that declare no sizes."""
    if array.ndim == 2:
        return [array, array[None], array[..., None]]
    if array.ndim == 3:
        return [array.transpose(2, 0, 1), array, *([array[..., 0]] if array.shape[2] == 1 else [])]
    return [array]


def _fits(shape: tuple[int, ...], wanted: tuple[Dim, ...]) -> bool:
    return len(shape) == len(wanted) and all(
        size == dim or not isinstance(dim, int) for size, dim in zip(shape, wanted, strict=True)
    )


def _shown(shape: Sequence[Dim]) -> str:
    return "(" + ", ".join("?" if dim is None else str(dim) for dim in shape) + ")"
