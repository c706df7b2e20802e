"""From preprocessed images to a model's inputs, and from its outputs to class scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.runners.onnx.model_file import Dim, ModelFile, ModelInput

Image = list[NDArray[Any]]
"""One preprocessed image: an array per model input, pictures as HWC."""


class Feeder:
    """Stacks images in the layout and the type of each input of a model."""

    def __init__(self, model: ModelFile, example: Image) -> None:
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

    def feed(self, images: Sequence[Image]) -> dict[str, NDArray[Any]]:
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


def as_scores(output: object, rows: int) -> NDArray[np.float32] | None:
    """The output as one row of scores per image, or None if it is something else."""
    # Wider integers are class indices, as from an ArgMax or a TopK in the model.
    if not isinstance(output, np.ndarray) or not (output.dtype.kind == "f" or output.dtype in ("int8", "uint8")):
        return None
    sizes = [size for size in output.shape if size != 1]
    batched = len(sizes) == 1 if rows == 1 else len(sizes) == 2 and output.shape[0] == rows
    return output.reshape(rows, -1).astype(np.float32) if batched and output.size else None


def find_scores(outputs: dict[str, Any], rows: int, asked: str | None, model: ModelFile) -> str:
    """The name of the output that holds the class scores."""
    listing = ", ".join(f"{name!r} {_described(output)}" for name, output in outputs.items())
    if asked is not None and asked not in outputs:
        raise EvalError(
            f"--output-name: {model.path} has no output {asked!r}, only {listing}.{suggest(asked, outputs)}"
        )
    able = [name for name in outputs if asked in (None, name) and as_scores(outputs[name], rows) is not None]
    if not able:
        which = "no output" if asked is None else f"no output {asked!r}"
        raise EvalError(
            f"{model.path} has {which} with a score for each of two or more classes: for a batch of {rows} it gives "
            f"{listing}. Export the classifier with its logits as an output."
        )
    if len(able) > 1 and "logits" not in able:
        raise EvalError(f"Several outputs of {model.path} could be the scores: {listing}. Choose with --output-name.")
    return "logits" if "logits" in able else able[0]


def _described(output: object) -> str:
    return f"{output.dtype} {_shown(output.shape)}" if isinstance(output, np.ndarray) else type(output).__name__
