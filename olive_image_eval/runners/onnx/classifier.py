"""A model on its target, as a function from preprocessed images to class scores."""

import contextlib
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.providers import Target, find_provider
from olive_image_eval.runners.onnx.session import open_session, ort_errors
from olive_image_eval.runners.onnx.tensors import Feeder, Image, as_scores, find_scores

# Input values per batch. One 224x224 image fills a CPU core and its cache; a GPU needs more to be busy.
_BATCH_VALUES = {"cpu": 224 * 224 * 3, "gpu": 32 * 224 * 224 * 3}
_MAX_DEFAULT_BATCH = 32


class Classifier:
    """`scores` may be called from several threads at once."""

    def __init__(
        self,
        model: ModelFile,
        target: Target,
        example: Image,
        *,
        batch_size: int | None = None,
        threads: int = 1,
        output_name: str | None = None,
    ) -> None:
        provider = find_provider(target.provider)
        self.batch_size = effective_batch_size(model, target, example, batch_size)
        self._model = model
        self._feeder = Feeder(model, example)
        self._pads = model.fixed_batch is not None or provider.compiles
        self._lock = contextlib.nullcontext() if provider.concurrent else threading.Lock()
        session = open_session(model, target, self._feeder.free_sizes(self.batch_size), threads)
        self._runner = session.runner
        self.placement = session.placement
        self.startup_ms = session.startup_ms
        # Declared output shapes are often missing or stale, so the example is run to see them.
        names = [output.name for output in self._runner.get_outputs()]
        batch = self._padded([example])
        outputs = dict(zip(names, self._run(names, batch), strict=True))
        self._output = find_scores(outputs, len(batch), output_name, model)
        self.num_outputs: int = outputs[self._output].size // len(batch)

    def scores(self, images: Sequence[Image]) -> NDArray[np.float32]:
        scores = np.empty((len(images), self.num_outputs), np.float32)
        # Where batch-mates change the answer, a fixed batch is filled with copies of one image.
        step = 1 if self._model.batch_dependent else self.batch_size
        for start in range(0, len(images), step):
            part = images[start : start + step]
            scores[start : start + step] = self._batch_scores(self._padded(part))[: len(part)]
        return scores

    def _padded(self, images: Sequence[Image]) -> list[Image]:
        return [*images, *[images[-1]] * (self.batch_size - len(images) if self._pads else 0)]

    def _batch_scores(self, batch: list[Image]) -> NDArray[np.float32]:
        (output,) = self._run([self._output], batch)
        scores = as_scores(output, len(batch))
        if scores is None or scores.shape[1] != self.num_outputs:
            raise EvalError(
                f"{self._model.path} gives {self._output!r} the shape {output.shape} for a batch of {len(batch)}, not "
                f"({len(batch)}, {self.num_outputs}). If it was exported for one image at a time, set --batch-size 1."
            )
        return scores

    def _run(self, names: list[str], batch: list[Image]) -> list[Any]:
        feed = self._feeder.feed(batch)
        cure = "Check that --preprocess is the model's own" + (", or try --batch-size 1." if len(batch) > 1 else ".")
        with self._lock, ort_errors(f"{self._model.path} failed on {self.placement.provider}", cure):
            return list(self._runner.run(names, feed))


def effective_batch_size(model: ModelFile, target: Target, example: Image, asked: int | None) -> int:
    if model.fixed_batch:
        return model.fixed_batch
    if model.batch_dependent:
        return 1
    values = max(1, sum(math.prod(array.shape) for array in example))
    return asked or min(_MAX_DEFAULT_BATCH, max(1, _BATCH_VALUES.get(target.device or "", 0) // values))
