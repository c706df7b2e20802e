"""The work on one shard: decode each image once, and run every model that still lacks its record.

The local run calls one `Scorer` from several threads; each Ray actor holds one of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.source import ImageData
from olive_image_eval.errors import InvalidImageError
from olive_image_eval.facts import Environment, Timing
from olive_image_eval.options.runtime import LatencyOptions
from olive_image_eval.records import Predictions
from olive_image_eval.runners.base import Batch, Model, Opened, Tensors
from olive_image_eval.runners.onnx.machine import describe_environment, usable_cpus
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.onnx.timing import time_comparison, time_models
from olive_image_eval.tasks.base import Reader

Transform = Callable[[ImageData], Tensors]


@dataclass(frozen=True)
class Entrant:
    """A model, and how it is fed. Models with the same preprocessing share one `transform`."""

    model: Model
    transform: Transform
    examples: Batch


@dataclass(frozen=True)
class Job:
    entrants: list[Entrant]
    """The first of several is the reference."""
    threads: int | None


@dataclass(frozen=True)
class Setup:
    models: list[Opened]
    environment: Environment


@dataclass(frozen=True)
class Work:
    ids: Sequence[str]
    hashes: Sequence[bytes]
    images: Sequence[ImageData]
    wanted: NDArray[np.bool_]
    """Models x images."""
    readers: list[tuple[str, Reader]]
    """For each model, the name of its output and what makes records of it."""


@dataclass(frozen=True)
class Answers:
    records: dict[int, tuple[list[int], Predictions]]
    """By model: the places in the work that were wanted and valid, and their records."""
    invalid: dict[int, str]
    """The reason, by place in the work."""


class Backend(Protocol):
    """Where shards are scored."""

    setup: Setup
    streams: int
    """How many shards it can work on at once."""

    def score(self, work: Work) -> Answers: ...

    def time(self, options: LatencyOptions) -> list[Timing | None]: ...

    def close(self) -> None: ...


class Scorer:
    def __init__(self, job: Job) -> None:
        self._entrants = job.entrants
        self.streams = job.threads or usable_cpus()
        self._runners = [entrant.model.open(entrant.examples) for entrant in job.entrants]
        self.setup = Setup([runner.opened for runner in self._runners], describe_environment())

    def score(self, work: Work) -> Answers:
        answers = Answers({}, {})
        tensors: dict[tuple[int, int], Tensors] = {}
        for entrant, opened, wanted in zip(self._entrants, self.setup.models, work.wanted, strict=True):
            for place in np.flatnonzero(wanted & opened.needs_pixels).tolist():
                if (id(entrant.transform), place) not in tensors and place not in answers.invalid:
                    try:
                        tensors[id(entrant.transform), place] = entrant.transform(work.images[place])
                    except InvalidImageError as error:
                        answers.invalid[place] = str(error)
        for model, (name, read) in enumerate(work.readers):
            if places := [each for each in np.flatnonzero(work.wanted[model]).tolist() if each not in answers.invalid]:
                fed = [tensors.get((id(self._entrants[model].transform), place), []) for place in places]
                batch = Batch([work.ids[place] for place in places], [work.hashes[place] for place in places], fed)
                output = self._runners[model].run(batch, [name])[name]
                # A stored run gives records, where any other runner gives what they are made of.
                answers.records[model] = places, output if output.dtype.names else read(output)
        return answers

    def time(self, options: LatencyOptions) -> list[Timing | None]:
        """Ends the scoring: timing opens sessions of its own, and two sets would double the memory."""
        self.close()
        local = {at: each.model for at, each in enumerate(self._entrants) if isinstance(each.model, OnnxModel)}
        first, *others = local.values()
        images = self._entrants[-1].examples.tensors
        if 0 in local and others:
            files = [model.file for model in others]
            timings = time_comparison(
                first.file, first.target, files, others[0].target, images, options, threads=self.streams
            )
        else:
            timings = time_models(
                [(each.file, each.target) for each in local.values()], images, options, threads=self.streams
            )
        measured = dict(zip(local, timings, strict=True))
        return [measured.get(at) for at in range(len(self._entrants))]

    def close(self) -> None:
        self._runners.clear()
