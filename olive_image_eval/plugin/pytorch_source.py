"""Runs the PyTorch model that a workflow starts from, and checks its ONNX export against it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from olive_image_eval.engine.images import Images
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.base import Identity, ImageBatch, Model, Opened, Tensors, join_batches
from olive_image_eval.runners.npz import read_npz
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.providers import reference_target
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.workflow.file import values_named

_IMAGES_CHECKED = 4
_TOLERANCE = 0.02
"""How far an export may differ, as a share of the range of an image's scores.

A faithful export is a thousand times closer, and a float16 export is still within it.
"""
_ROUNDING = 1e-4


class TorchModel(Model):
    """A runner for a PyTorch model. Its outputs have the order and the `io_config` names that an export would have."""

    def __init__(self, handler: Any, constant_inputs: str | None = None) -> None:
        self._module, self._handler = handler.prepare_session().float().cpu(), handler
        self._given = read_npz(constant_inputs) if constant_inputs else {}
        config = handler.to_json()["config"]
        self._input_names: list[str] = next(values_named("input_names", config), []) or []
        self._names: list[str] = next(values_named("output_names", config), []) or []

    @cached_property
    def identity(self) -> Identity:
        """The model's name and size. It has no hash, so its answers are never cached."""
        return Identity(str(self._handler.model_path or "the PyTorch model"), "", self._handler.size_on_disk)

    def open(self, example: ImageBatch) -> "TorchModel":
        """Run an example batch to learn the model's outputs, and return the runner."""
        first = self.outputs(example.tensors[:1])
        outputs = (Output(name, value.shape[1:], str(value.dtype)) for name, value in first.items())
        self.opened = Opened(tuple(outputs), batch_size=8)
        return self

    def run(self, batch: ImageBatch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Return the named outputs for a batch."""
        parts, shapes = list(map(self.outputs, batch.cut(len(batch.tensors)))), self.opened.outputs
        return {
            each.name: join_batches([part[each.name] for part in parts], each.shape)
            for each in shapes
            if each.name in names
        }

    def other_inputs(self, image: Tensors) -> dict[str, NDArray[Any]]:
        """Return arrays for the inputs that take no image, such as CLIP's texts: the user's, or else the export's."""
        if len(self._input_names) <= len(image):
            return {}
        examples = self._handler.get_dummy_inputs()
        others = {name: each.numpy() for name, each in examples.items() if each.ndim != 4 or name in self._given}
        return {name: self._given.get(name, each).astype(each.dtype) for name, each in others.items()}

    def outputs(self, images: Sequence[Tensors]) -> dict[str, NDArray[Any]]:
        """Return all outputs for some images of one size, by name."""
        inputs = [torch.from_numpy(np.stack(arrays)) for arrays in zip(*images, strict=True)]
        inputs = [(each.permute(0, 3, 1, 2) if each.ndim == 4 else each).float() for each in inputs]
        named = {name: torch.from_numpy(array) for name, array in self.other_inputs(images[0]).items()}
        if named:
            named |= dict(zip((name for name in self._input_names if name not in named), inputs, strict=False))
        try:
            with torch.no_grad():
                found = dict(_tensors(self._module(**named) if named else self._module(*inputs), "output"))
        except (RuntimeError, TypeError, ValueError) as error:
            raise EvalError(
                f"The PyTorch model does not take the preprocessed images, shaped {tuple(inputs[0].shape)} ({error}). "
                'Check "preprocess", or name a float ONNX model as the evaluator\'s "reference".'
            ) from error
        names = [*self._names, *list(found)[len(self._names) :]]
        return {name: value.numpy() for name, value in zip(names, found.values(), strict=False)}


def _tensors(output: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(output, torch.Tensor):
        yield name, output
    elif isinstance(output, Mapping):
        for key, value in output.items():
            yield from _tensors(value, str(key) if name == "output" else f"{name}.{key}")
    elif isinstance(output, tuple | list):
        for index, value in enumerate(output):
            yield from _tensors(value, f"{name}.{index}")


def require_faithful_export(
    source: Any, exported: ModelFile, images: Images, options: RuntimeOptions, constant_inputs: str | None = None
) -> None:
    """Raise unless the export gives the PyTorch model's outputs on the first few images.

    A broken export would make a broken reference, and a candidate that is just as broken would pass.
    """
    batch = images.first(_IMAGES_CHECKED)
    original = TorchModel(source, constant_inputs)
    constants = original.other_inputs(batch.tensors[0])
    runner = OnnxModel(exported.with_constants(constants), reference_target(options), 1).open(batch)

    def agrees(images: list[Tensors]) -> bool:
        pairs = zip(runner.opened.outputs, original.outputs(images).values(), strict=False)
        wanted = {output.name: value for output, value in pairs if output.shape is not None and value.dtype.kind == "f"}
        found = runner.run(replace(batch, tensors=images), list(wanted))
        return all(_is_close(np.stack(list(got)), wanted[name]) for name, got in found.items())

    if not all(map(agrees, batch.cut(_IMAGES_CHECKED))):
        raise EvalError(
            f"The reference {exported.path} disagrees with the PyTorch model that it was exported from. If its "
            "checkpoint lacks a layer, such as the head, that layer gets new random weights on every load; `init` "
            "exports only the layers that the checkpoint has. If the weights changed since Olive cached the export, "
            'set "clean_cache": true. Otherwise check the conversion pass, or name a float ONNX model as the '
            'evaluator\'s "reference".'
        )


def _is_close(got: NDArray[Any], wanted: NDArray[Any]) -> bool:
    if got.size != wanted.size:
        return False
    if got.ndim == wanted.ndim == 3:  # Some detectors rank their queries, and rounding may swap two of them.
        got, wanted = np.sort(got, axis=1), np.sort(wanted, axis=1)
    got, wanted = got.reshape(len(got), -1), wanted.reshape(len(got), -1)
    ranges, largest = np.ptp(wanted, axis=1), np.abs(wanted).max()
    # A single score has no range. Neither do CLIP's scores for the identical texts that it was exported with.
    scale = np.where(ranges > _ROUNDING * largest, ranges, largest)
    return not (np.abs(got - wanted).max(axis=1) > _TOLERANCE * scale).any()
