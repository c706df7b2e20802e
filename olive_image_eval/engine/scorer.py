"""The work on one shard: decode each image once, and run every model that still lacks its record.

The local run calls one `Scorer` from several threads; each Ray actor holds one of its own. The callers only hand out
tasks: decoding to the cores, and inference to wherever the model runs. So the cores decode on while a device computes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.source import ImageData
from olive_image_eval.engine.decoding import CROWD, CROWD_BESIDE_DEVICE, ImageDecoder, Transform
from olive_image_eval.engine.processors import BATCHES_ON_DEVICE, Accelerator, Processor
from olive_image_eval.errors import InvalidImageError
from olive_image_eval.facts import Environment, Timing
from olive_image_eval.options.runtime import LatencyOptions
from olive_image_eval.preprocess.chain import Prepared
from olive_image_eval.preprocess.geometry import Geometry
from olive_image_eval.records import Predictions
from olive_image_eval.runners.base import Batch, Model, Opened
from olive_image_eval.runners.onnx.machine import describe_environment, usable_cpus
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.onnx.timing import time_comparison, time_models
from olive_image_eval.tasks.setup import Decoder

SHARDS_AT_DEVICE = 2 * BATCHES_ON_DEVICE
"""Those that it works on, and as many that wait for it."""
_NOT_DECODED = Prepared([], Geometry((0, 0), (0, 0), lost_at="outputs whose pictures were not decoded"))


class Decoding(NamedTuple):
    """The names of the outputs that the task reads of one model, and the function that makes records of them."""

    outputs: list[str]
    decode: Decoder


@dataclass(frozen=True)
class Entrant:
    """A model, and how it is fed. Models with the same preprocessing share one `transform`."""

    model: Model
    transform: Transform
    examples: Batch
    portable: bool = False
    """The transform may be copied to other processes. A user's op is not, as it may keep a state of its own."""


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
    decodings: list[Decoding]


@dataclass
class Answers:
    records: dict[int, tuple[list[int], Predictions]] = field(default_factory=dict)
    """By model: the places in the work that were wanted and valid, and their records."""
    invalid: dict[int, str] = field(default_factory=dict)
    """The reason, by place in the work."""
    decoding_seconds: float = 0
    model_seconds: dict[int, float] = field(default_factory=dict)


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
        self._entrants, self._threads = job.entrants, job.threads or usable_cpus()
        self._runners = [entrant.model.open(entrant.examples) for entrant in job.entrants]
        self.setup = Setup([runner.opened for runner in self._runners], describe_environment())
        devices = [_accelerator(opened) for opened in self.setup.models]
        accelerators = {device: Accelerator() for device in devices if device}
        crowd = CROWD_BESIDE_DEVICE if accelerators else CROWD
        self._decoders = {
            id(each.transform): ImageDecoder(each.transform, portable=each.portable, crowd=crowd)
            for each in job.entrants
        }
        self._cores = Processor(self._threads)
        self._processors = [accelerators[device] if device else self._cores for device in devices]
        self.streams = self._threads + SHARDS_AT_DEVICE * len(accelerators)

    def score(self, work: Work) -> Answers:
        answers = Answers()
        tensors, answers.decoding_seconds = self._cores.submit(partial(self._decode, work, answers.invalid)).result()
        running = {}
        for model, decoding in enumerate(work.decodings):
            if places := [each for each in np.flatnonzero(work.wanted[model]).tolist() if each not in answers.invalid]:
                fed = [tensors.get((id(self._entrants[model].transform), place), _NOT_DECODED) for place in places]
                ids, hashes = [work.ids[place] for place in places], [work.hashes[place] for place in places]
                run = partial(
                    self._runners[model].run, Batch(ids, hashes, [each.tensors for each in fed]), decoding.outputs
                )
                running[model] = places, [each.geometry for each in fed], self._processors[model].submit(run)
        for model, (places, geometry, task) in running.items():
            outputs, answers.model_seconds[model] = task.result()
            answers.records[model] = places, work.decodings[model].decode(outputs, geometry)
        return answers

    def _decode(self, work: Work, invalid: dict[int, str]) -> dict[tuple[int, int], Prepared]:
        """By transform and place. What fails is entered in `invalid`."""
        tensors = {}
        for transform, decoder in self._decoders.items():
            fed = [
                id(entrant.transform) == transform and opened.needs_pixels
                for entrant, opened in zip(self._entrants, self.setup.models, strict=True)
            ]
            places = [place for place in np.flatnonzero(work.wanted[fed].any(axis=0)).tolist() if place not in invalid]
            for place, made in zip(places, decoder.decode([work.images[place] for place in places]), strict=True):
                if isinstance(made, InvalidImageError):
                    invalid[place] = str(made)
                else:
                    tensors[transform, place] = made
        return tensors

    def time(self, options: LatencyOptions) -> list[Timing | None]:
        """Ends the scoring: timing opens sessions of its own, and two sets would double the memory."""
        self.close()
        local = {at: each.model for at, each in enumerate(self._entrants) if isinstance(each.model, OnnxModel)}
        first, *others = local.values()
        images = self._entrants[max(local)].examples.tensors
        if 0 in local and others:
            timings = time_comparison(
                first.file,
                first.target,
                [model.file for model in others],
                others[0].target,
                images,
                options,
                threads=self._threads,
                reference_images=self._entrants[0].examples.tensors,
            )
        else:
            timings = time_models(
                [(each.file, each.target) for each in local.values()], images, options, threads=self._threads
            )
        measured = dict(zip(local, timings, strict=True))
        return [measured.get(at) for at in range(len(self._entrants))]

    def close(self) -> None:
        for processor in (self._cores, *self._processors):
            processor.close()
        for decoder in self._decoders.values():
            decoder.close()
        self._runners.clear()


def _accelerator(model: Opened) -> tuple[str, str] | None:
    """The kind and number of the device that computes the model's answers in this run, unless that is the CPU."""
    where = model.placement
    if where.device not in ("gpu", "npu") or where.simulated or not model.needs_pixels:
        return None
    return where.device, where.provider_options.get("device_id", "0")
