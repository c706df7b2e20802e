"""A .tflite model as a runner and as a stopwatch. It runs on the CPU, with LiteRT's default delegate, XNNPACK."""

import queue
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import CPU, Output, Placement
from olive_image_eval.runners.base import (
    Constants,
    Identity,
    ImageBatch,
    Model,
    Opened,
    Tensors,
    batches_to_time,
    join_batches,
)
from olive_image_eval.runners.batch_mates import depends_on_batch_mates
from olive_image_eval.runners.litert.flatbuffer import Flatbuffer
from olive_image_eval.runners.litert.library import Interpreter, litert_errors, version
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.tensors import Feeder

_CURE = (
    "Check that --preprocess is the model's own. A model that is compiled for an accelerator, or has TensorFlow's or "
    "custom operators, runs only in its own runtime: give its outputs instead."
)


@dataclass(frozen=True)
class LiteRtModel(Model):
    """A .tflite file. It carries its own content, so a Ray worker needs no files."""

    flatbuffer: Flatbuffer
    file: ModelFile
    """What the flatbuffer tells of the model, with the constant inputs that were filled since."""

    can_be_timed = True
    runtime = "LiteRT"

    @classmethod
    def read(cls, path: Path) -> "LiteRtModel":
        """Return the model in a .tflite file."""
        flatbuffer = Flatbuffer(path)
        return cls(flatbuffer, flatbuffer.file)

    @property
    def identity(self) -> Identity:
        return self.file.identity

    @property
    def recorded_placement(self) -> Placement:
        """LiteRT's version is part of it, and so of the cache's key."""
        nodes = {CPU: self.flatbuffer.operator_count}
        return Placement(provider=CPU, device="cpu", nodes=nodes, hardware={"name": f"LiteRT {version}"})

    def open(self, example: ImageBatch) -> "LiteRtRunner":
        return LiteRtRunner(self, example)

    def stopwatch(
        self, images: Sequence[Tensors], batch_size: int, threads: int, beside: Model | None = None
    ) -> "LiteRtStopwatch":
        return LiteRtStopwatch(self, images, batch_size, threads)

    @property
    def input_shapes(self) -> dict[str, tuple[int | str | None, ...] | None]:
        return {each.name: each.shape for each in self.file.inputs}

    @property
    def constants(self) -> Constants:
        return self.file.constants

    def with_constants(self, arrays: Constants) -> "LiteRtModel":
        return replace(self, file=self.file.with_constants(arrays))


class LoadedInterpreter:
    """One of LiteRT's interpreters, which only one thread at a time may use."""

    def __init__(self, model: LiteRtModel, threads: int, cure: str = _CURE) -> None:
        self._flatbuffer, self._failure = model.flatbuffer, (f"{model.file.path} failed in LiteRT", cure)
        self._interpreter = Interpreter(model_content=model.flatbuffer.content, num_threads=threads)
        self._shapes: list[tuple[int, ...]] = []

    def invoke(self, feed: dict[str, NDArray[Any]]) -> float:
        """Run the model, and return the milliseconds that this took without setting its inputs."""
        inputs = {self._flatbuffer.inputs[name]: array for name, array in feed.items()}
        with litert_errors(*self._failure):
            if (shapes := [array.shape for array in inputs.values()]) != self._shapes:
                self._shapes = []
                for at, array in inputs.items():
                    self._interpreter.resize_tensor_input(at, array.shape, strict=True)
                self._interpreter.allocate_tensors()
                self._shapes = shapes
            for at, array in inputs.items():
                self._interpreter.set_tensor(at, array)
            start = time.perf_counter_ns()
            self._interpreter.invoke()
            return (time.perf_counter_ns() - start) / 1e6

    def output(self, name: str) -> NDArray[Any]:
        """Return a copy of an output of the last run, as real numbers."""
        at = self._flatbuffer.outputs[name]
        with litert_errors(*self._failure):
            form = next(each for each in self._interpreter.get_output_details() if each["index"] == at)
            # LiteRT refuses to read an empty tensor, such as the boxes of a picture without objects.
            is_empty = 0 in form["shape"]
            value: NDArray[Any] = (
                np.empty(form["shape"], form["dtype"]) if is_empty else self._interpreter.get_tensor(at)
            )
        scale = self._flatbuffer.file.outputs[name].scale
        return scale.real(np.atleast_1d(value)) if scale else value


class LiteRtRunner:
    """The `Runner` of a .tflite model. Each thread that calls it gets a single-threaded interpreter.

    A model with a free batch size takes one image at a time, as it will on a phone. Converters often declare that size
    free although a Reshape inside is fixed to one image.
    """

    def __init__(self, model: LiteRtModel, first: ImageBatch) -> None:
        self._model, self._idle = model, queue.SimpleQueue[LoadedInterpreter]()
        file, example = model.file, first.tensors[0]
        self._feeder = Feeder(file, example, first)
        self._batch_size = self._feeder.fixed_batch or 1
        values = dict(zip(file.outputs, self._infer(list(file.outputs), [example]), strict=True))
        self._batched = {name for name, value in values.items() if self._has_batch_axis(name, value)}
        self._outputs = {name: self._described(name, value) for name, value in values.items()}
        rows = [name for name, output in self._outputs.items() if output.shape is not None]
        self._one_at_a_time = self._batch_size > 1 and (
            file.batch_dependent or depends_on_batch_mates(lambda pair: self._infer(rows, pair), example)
        )
        self.opened = Opened(
            tuple(self._outputs.values()),
            self._batch_size,
            model.recorded_placement,
            float_factor=self._feeder.float_factor,
            integers_fed=self._feeder.integers_fed,
        )

    def run(self, batch: ImageBatch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Return the named outputs as real numbers, with a row for each image."""
        parts: dict[str, list[NDArray[Any]]] = {name: [] for name in names}
        step = 1 if self._one_at_a_time else self._batch_size
        for start in range(0, len(batch.tensors), step):
            images = batch.tensors[start : start + step]
            for name, value in zip(names, self._infer(names, images), strict=True):
                if name in self._batched and len(value) != self._batch_size:
                    raise EvalError(
                        f"{self._model.file.path} gives {name!r} the shape {value.shape} for a batch of "
                        f"{self._batch_size}. Convert it with a fixed batch size of one."
                    )
                parts[name].append(value[: len(images)] if name in self._batched else value[None])
        return {name: join_batches(arrays, self._outputs[name].shape) for name, arrays in parts.items()}

    def _infer(self, names: Sequence[str], images: Sequence[Tensors]) -> list[NDArray[Any]]:
        """Run one batch, which is filled with its last image if it is too small."""
        feed = self._feeder.feed([*images, *[images[-1]] * (self._batch_size - len(images))])
        try:
            interpreter = self._idle.get_nowait()
        except queue.Empty:
            interpreter = LoadedInterpreter(self._model, threads=1)
        interpreter.invoke(feed)
        values = list(map(interpreter.output, names))
        self._idle.put(interpreter)
        return values

    def _has_batch_axis(self, name: str, value: NDArray[Any]) -> bool:
        # Where the batch is fixed to one image, a free first size counts something else, such as boxes.
        counts_something_else = self._feeder.fixed_batch == 1 and self._model.flatbuffer.shapes[name][:1] == [None]
        return value.shape[:1] == (self._batch_size,) and not counts_something_else

    def _described(self, name: str, value: NDArray[Any]) -> Output:
        if value.dtype.kind not in "fiub" or (self._batch_size > 1 and name not in self._batched):
            return Output(name, None, str(value.dtype))
        shape = value.shape[1:] if name in self._batched else value.shape
        return self._model.file.outputs[name].of(name, shape, str(value.dtype))


class LiteRtStopwatch:
    """The `Stopwatch` of a .tflite model. As for an ONNX model, it leaves out the copies of inputs and outputs."""

    provider = CPU
    device: str | None = "cpu"

    def __init__(self, model: LiteRtModel, images: Sequence[Tensors], asked: int, threads: int) -> None:
        feeder = Feeder(model.file, images[0])
        self._model, self._threads, self.batch_size = model, threads, feeder.fixed_batch or asked
        self._feeds = cycle([feeder.feed(batch) for batch in batches_to_time(images, self.batch_size)])
        self.restart()

    def run(self) -> float:
        """Run the next batch, and return the milliseconds that it took."""
        return self._interpreter.invoke(next(self._feeds))

    def restart(self) -> None:
        """Replace the interpreter by a new one, and warm that up."""
        start, cure = time.perf_counter(), "Try another --latency-batch-size, or --no-latency."
        self._interpreter = LoadedInterpreter(self._model, self._threads, cure)
        first_run_ms = self.run()  # It allocates the tensors, which is part of loading.
        self.startup_ms = (time.perf_counter() - start) * 1000 - first_run_ms
