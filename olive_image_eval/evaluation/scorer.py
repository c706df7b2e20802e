"""The work on one shard: decode each image once, and run every model that still lacks its answer.

The local run calls one `Scorer` from several threads; each Ray actor holds one of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.source import ImageData
from olive_image_eval.errors import InvalidImageError
from olive_image_eval.evaluation.images import Tensors
from olive_image_eval.facts import Environment, Placement, Timing
from olive_image_eval.options.run import CompareOptions
from olive_image_eval.records import PREDICTION, Predictions, rank_scores
from olive_image_eval.runners.onnx.classifier import Classifier
from olive_image_eval.runners.onnx.machine import describe_environment, usable_cpus
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.providers import Target
from olive_image_eval.runners.onnx.saturation import saturation_warning
from olive_image_eval.runners.onnx.timing import time_comparison, time_models


@dataclass(frozen=True)
class Job:
    models: list[tuple[ModelFile, Target]]
    first_is_reference: bool
    transform: Callable[[ImageData], Tensors]
    example: Tensors
    options: CompareOptions


@dataclass(frozen=True)
class OpenModel:
    """What is known of a model only once its session is open, on the machine that runs it."""

    batch_size: int
    num_outputs: int
    placement: Placement
    warning: str | None


@dataclass(frozen=True)
class Setup:
    models: list[OpenModel]
    environment: Environment


@dataclass(frozen=True)
class Answers:
    predictions: Predictions
    """Models x images; filled where it was wanted and the image is valid."""
    invalid: dict[int, str]
    """The reason, by place in the shard."""


class Backend(Protocol):
    """Where shards are scored."""

    setup: Setup
    streams: int
    """How many shards it can work on at once."""

    def score(self, images: Sequence[ImageData], wanted: NDArray[np.bool_], subset: list[int] | None) -> Answers: ...

    def time(self, images: list[Tensors]) -> list[Timing]: ...

    def close(self) -> None: ...


class Scorer:
    def __init__(self, job: Job) -> None:
        self._job = job
        options = job.options
        self.streams = options.threads or usable_cpus()
        # A single-threaded stream per core beats one session on all cores: nothing waits, and decoding overlaps.
        self._classifiers = [
            Classifier(
                model, target, job.example, batch_size=options.batch_size, threads=1, output_name=options.output_name
            )
            for model, target in job.models
        ]
        models = [
            OpenModel(opened.batch_size, opened.num_outputs, opened.placement, saturation_warning(model, target))
            for opened, (model, target) in zip(self._classifiers, job.models, strict=True)
        ]
        self.setup = Setup(models, describe_environment())

    def score(self, images: Sequence[ImageData], wanted: NDArray[np.bool_], subset: list[int] | None) -> Answers:
        """`wanted` is models x images."""
        answers = Answers(np.zeros(wanted.shape, PREDICTION), {})
        tensors: dict[int, Tensors] = {}
        for place, image in enumerate(images):
            try:
                tensors[place] = self._job.transform(image)
            except InvalidImageError as error:
                answers.invalid[place] = str(error)
        for classifier, wants, predictions in zip(self._classifiers, wanted, answers.predictions, strict=True):
            if places := [place for place in tensors if wants[place]]:
                predictions[places] = rank_scores(classifier.scores([tensors[place] for place in places]), subset)
        return answers

    def time(self, images: list[Tensors]) -> list[Timing]:
        """Ends the scoring: timing opens sessions of its own, and two sets would double the memory."""
        self.close()
        job, options = self._job, self._job.options
        if not job.first_is_reference:
            return time_models(job.models, images, options, threads=self.streams)
        (reference, reference_target), *candidates = job.models
        return time_comparison(
            reference,
            reference_target,
            [model for model, _ in candidates],
            candidates[0][1],
            images,
            options,
            threads=self.streams,
        )

    def close(self) -> None:
        self._classifiers.clear()
