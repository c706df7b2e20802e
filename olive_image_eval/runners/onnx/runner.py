"""An ONNX model on its target, as a runner."""

import contextlib
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output
from olive_image_eval.runners.base import Batch, Identity, Opened, Tensors
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.providers import Target, find_provider
from olive_image_eval.runners.onnx.saturation import saturation_warning
from olive_image_eval.runners.onnx.session import open_session, ort_errors
from olive_image_eval.runners.onnx.tensors import Feeder

# Input values per batch. One 224x224 image fills a CPU core and its cache; a GPU needs more to be busy.
_BATCH_VALUES = {"cpu": 224 * 224 * 3, "gpu": 32 * 224 * 224 * 3}
_MAX_DEFAULT_BATCH = 32


@dataclass(frozen=True)
class OnnxModel:
    file: ModelFile
    target: Target = field(default_factory=Target)
    batch_size: int | None = None

    @property
    def identity(self) -> Identity:
        return Identity(str(self.file.path), self.file.sha256, self.file.size_bytes, self.file.quantized, True)

    def open(self, example: Batch) -> "OnnxRunner":
        return OnnxRunner(self, example.tensors[0])


class OnnxRunner:
    def __init__(self, model: OnnxModel, example: Tensors) -> None:
        file, target, provider = model.file, model.target, find_provider(model.target.provider)
        self._file, self._provider = file, provider.name
        self._batch_size = effective_batch_size(file, target, example, model.batch_size)
        self._feeder = Feeder(file, example)
        self._pads = file.fixed_batch is not None or provider.compiles
        self._lock = contextlib.nullcontext() if provider.concurrent else threading.Lock()
        # A single-threaded stream per core beats one session on all cores: nothing waits, and decoding overlaps.
        session = open_session(file, target, self._feeder.free_sizes(self._batch_size), threads=1)
        self._session = session.runner
        # Declared output shapes are often missing or stale, so the example is run to see them.
        names = [output.name for output in self._session.get_outputs()]
        batch = self._padded([example])
        self._outputs = {
            name: _described(name, value, len(batch))
            for name, value in zip(names, self._infer(names, batch), strict=True)
        }
        warning = saturation_warning(file, target)
        self.opened = Opened(
            tuple(self._outputs.values()), self._batch_size, session.placement, warnings=(warning,) if warning else ()
        )

    def run(self, batch: Batch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        parts: dict[str, list[NDArray[Any]]] = {name: [] for name in names}
        # Where batch-mates change the answer, a fixed batch is filled with copies of one image.
        step = 1 if self._file.batch_dependent else self._batch_size
        for start in range(0, len(batch.tensors), step):
            images = batch.tensors[start : start + step]
            padded = self._padded(images)
            for name, value in zip(names, self._infer(names, padded), strict=True):
                parts[name].append(self._rows(name, value, len(padded))[: len(images)])
        return {name: np.concatenate(arrays) for name, arrays in parts.items()}

    def _padded(self, images: Sequence[Tensors]) -> list[Tensors]:
        return [*images, *[images[-1]] * (self._batch_size - len(images) if self._pads else 0)]

    def _rows(self, name: str, value: NDArray[Any], rows: int) -> NDArray[Any]:
        shape, found = self._outputs[name].shape or (), _described(name, value, rows).shape
        if found is None or math.prod(found) != math.prod(shape):
            raise EvalError(
                f"{self._file.path} gives {name!r} the shape {value.shape} for a batch of {rows}, not "
                f"{(rows, *shape)}. If it was exported for one image at a time, set --batch-size 1."
            )
        return value.reshape(rows, *shape)

    def _infer(self, names: Sequence[str], batch: list[Tensors]) -> list[Any]:
        feed = self._feeder.feed(batch)
        cure = "Check that --preprocess is the model's own" + (", or try --batch-size 1." if len(batch) > 1 else ".")
        with self._lock, ort_errors(f"{self._file.path} failed on {self._provider}", cure):
            return list(self._session.run(names, feed))


def _described(name: str, value: object, rows: int) -> Output:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiub":
        return Output(name, None, str(getattr(value, "dtype", type(value).__name__)))
    shape = value.shape[1:] if value.shape[:1] == (rows,) else value.shape if rows == 1 else None
    return Output(name, shape, str(value.dtype))


def effective_batch_size(model: ModelFile, target: Target, example: Tensors, asked: int | None) -> int:
    if model.fixed_batch:
        return model.fixed_batch
    if model.batch_dependent:
        return 1
    values = max(1, sum(math.prod(array.shape) for array in example))
    return asked or min(_MAX_DEFAULT_BATCH, max(1, _BATCH_VALUES.get(target.device or "", 0) // values))
