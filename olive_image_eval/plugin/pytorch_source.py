"""The PyTorch model that a workflow starts from, as a runner."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.images import Images
from olive_image_eval.facts import Output
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.plugin.components import class_scores
from olive_image_eval.runners.base import Batch, Identity, Opened
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.providers import reference_target
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.tasks.outputs import class_scores as output_of_scores

_IMAGES_CHECKED = 4
_TOLERANCE = 0.02
"""Of the range of an image's scores. A faithful export is a thousand times closer; a float16 one still is within."""


class TorchModel:
    def __init__(self, handler: Any, output_name: str | None) -> None:
        self._module, self._name = handler.prepare_session().float().cpu(), output_name or "logits"
        self._handler = handler

    @cached_property
    def identity(self) -> Identity:
        return Identity(str(self._handler.model_path or "the PyTorch model"), "", self._handler.size_on_disk)

    def open(self, example: Batch) -> "TorchModel":
        shape = self.run(example, [self._name])[self._name].shape[1:]
        self.opened = Opened((Output(self._name, shape, "float32"),), batch_size=8)
        return self

    def run(self, batch: Batch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        inputs = [torch.from_numpy(np.stack(arrays)) for arrays in zip(*batch.tensors, strict=True)]
        inputs = [each.permute(0, 3, 1, 2) if each.ndim == 4 else each for each in inputs]
        try:
            with torch.no_grad():
                output = self._module(*(each.float() for each in inputs))
        except (RuntimeError, TypeError, ValueError) as error:
            raise EvalError(
                f"The PyTorch model does not take the preprocessed images, shaped {tuple(inputs[0].shape)} ({error}). "
                'Check "preprocess", or name a float ONNX model as the evaluator\'s "reference".'
            ) from error
        named = self._name if isinstance(output, dict) and self._name in output else None
        return {self._name: np.asarray(class_scores(output, named).numpy(), np.float32)}


def require_faithful_export(source: Any, exported: ModelFile, images: Images, options: RuntimeOptions) -> None:
    """A broken export would make a broken reference, and a candidate that is just as broken would pass."""
    batch = images.first(_IMAGES_CHECKED)
    runner = OnnxModel(exported, reference_target(options), 1).open(batch)
    name = output_of_scores(runner.opened.outputs, options.output_name, str(exported.path), "--output-name").name
    got = runner.run(batch, [name])[name].reshape(len(batch.ids), -1)
    (wanted,) = TorchModel(source, options.output_name).run(batch, []).values()
    if got.shape != wanted.shape or (np.abs(got - wanted).max(axis=1) > _TOLERANCE * np.ptp(wanted, axis=1)).any():
        raise EvalError(
            f"The reference {exported.path} disagrees with the PyTorch model that it was exported from. If the weights "
            'changed since Olive cached the export, set "clean_cache": true; else check the conversion pass, or name '
            'a float ONNX model as the evaluator\'s "reference".'
        )
