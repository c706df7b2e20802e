"""Times models against each other, so that whatever else slows the machine slows them alike.

A round opens a fresh session of every model, warms it up, and lets the models take short turns. What one model measured
in one round is a block. Blocks are the independent samples of the statistics: runs that follow each other are alike,
and a session keeps its luck with memory and threads for life.
"""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Timing, is_heavy
from olive_image_eval.findings import Finding
from olive_image_eval.options.runtime import LatencyOptions
from olive_image_eval.runners.base import Tensors
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.provider_table import short_name
from olive_image_eval.runners.onnx.providers import (
    Target,
    find_provider,
    in_float32,
    merged_options,
    precision_warning,
)
from olive_image_eval.runners.onnx.session import NotPlacedError, open_session, ort_errors
from olive_image_eval.runners.onnx.tensors import Feeder

ROUNDS = 6
_TURN_MS = 40
_MAX_BATCHES = 8
# These two bound the stored timings of a model that takes microseconds.
_MAX_TURN_RUNS = 50
_ENOUGH_BLOCK_RUNS = 500


class _Stopwatch:
    """A warmed-up session, with its inputs already in the device's memory."""

    def __init__(self, model: ModelFile, target: Target, images: Sequence[Tensors], asked: int, threads: int) -> None:
        feeder = Feeder(model, images[0])
        self.batch_size = feeder.fixed_batch or asked
        self._failure = f"{model.path} failed on {target.provider} with a batch of {self.batch_size}"
        provider = find_provider(target.provider)
        defaults = provider.timing_options.get(target.device or "", {})
        if provider.own_threads and target.device == "cpu":
            defaults = defaults | provider.own_threads(threads)
        target = replace(target, provider_options=merged_options(defaults, target.provider_options))
        self.session = open_session(model, target, feeder.free_sizes(self.batch_size), threads)
        endless = itertools.cycle(images)
        count = min(_MAX_BATCHES, max(1, len(images) // self.batch_size))
        # Kept, because a binding on the CPU points into these arrays.
        self._feeds = [feeder.feed(list(itertools.islice(endless, self.batch_size))) for _ in range(count)]
        with self.session.lock, self._errors():
            self._bindings = itertools.cycle([self._bound(feed, target) for feed in self._feeds])
            self._run()
            self._turn_runs = min(_MAX_TURN_RUNS, max(1, int(_TURN_MS / self._run())))

    def turn(self) -> list[float]:
        with self.session.lock, self._errors():
            if self._turn_runs > 1:
                self._run()  # Refills the caches that the other models emptied, which only a fast model would feel.
            return [self._run() for _ in range(self._turn_runs)]

    def _run(self) -> float:
        binding = next(self._bindings)
        start = time.perf_counter_ns()
        self.session.runner.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return (time.perf_counter_ns() - start) / 1e6

    def _bound(self, feed: dict[str, Any], target: Target) -> Any:
        memory = find_provider(target.provider).memory
        index = 0 if memory == "cpu" else int(target.provider_options.get("device_id", 0))
        binding = self.session.runner.io_binding()
        for name, array in feed.items():
            binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array, memory, index))
        for output in self.session.runner.get_outputs():
            binding.bind_output(output.name, memory, index)
        binding.synchronize_inputs()
        return binding

    def _errors(self) -> AbstractContextManager[None]:
        return ort_errors(self._failure, "Try another --latency-batch-size, or --no-latency.")


def time_models(
    runs: Sequence[tuple[ModelFile, Target]],
    images: Sequence[Tensors],
    options: LatencyOptions,
    *,
    threads: int,
) -> list[Timing]:
    return _time(runs, {}, [images] * len(runs), options, threads)


def time_comparison(
    reference: ModelFile,
    reference_target: Target,
    candidates: Sequence[ModelFile],
    candidate_target: Target,
    images: Sequence[Tensors],
    options: LatencyOptions,
    *,
    threads: int,
    reference_images: Sequence[Tensors] | None = None,
) -> list[Timing]:
    """The reference first: on the candidates' provider if its heavy operators run there, else on its own.

    `reference_images` are for a reference with a preprocessing of its own.
    """
    inputs = [reference_images or images, *[images] * len(candidates)]
    fixed = {Feeder(candidate, images[0]).fixed_batch for candidate in candidates}
    if len(fixed) == 1 and None not in fixed:
        options = options.model_copy(update={"latency_batch_size": fixed.pop()})
    beside = in_float32(candidate_target)
    watches = _trial(reference, beside, inputs[0], options.latency_batch_size, threads)
    runs = [(reference, beside if watches else reference_target), *((each, candidate_target) for each in candidates)]
    return _time(runs, watches, inputs, options, threads)


def check_reference_timing(timing: Timing) -> Iterator[Finding]:
    """Yield a warning about the speed-ups if the reference was not timed in float32."""
    if shorter := precision_warning(timing.provider, timing.device):
        yield codes.SPEEDUP_NOT_LIKE_FOR_LIKE(f"{shorter}, where it was timed, so speed-ups are not against float32.")


def _trial(
    reference: ModelFile, target: Target, images: Sequence[Tensors], batch_size: int, threads: int
) -> dict[int, _Stopwatch]:
    """The reference's stopwatch, as the first model's, or none if the provider leaves its heavy operators."""
    if reference.compiled_for and short_name(reference.compiled_for) != short_name(target.provider):
        return {}
    try:
        watch = _Stopwatch(reference, target, images, batch_size, threads)
    except NotPlacedError:
        return {}
    except EvalError as error:
        # Timing it on the CPU instead would credit the candidates with the whole speed of their device.
        raise EvalError(
            f"The reference cannot be timed beside the candidates (--no-latency skips it). {error}"
        ) from None
    left = watch.session.placement.fallback_ops
    return {} if any(map(is_heavy, left)) else {0: watch}


def _time(
    runs: Sequence[tuple[ModelFile, Target]],
    watches: dict[int, _Stopwatch],
    inputs: Sequence[Sequence[Tensors]],
    options: LatencyOptions,
    threads: int,
) -> list[Timing]:
    order = list(range(len(runs)))
    blocks: list[list[list[float]]] = [[] for _ in runs]
    startups: list[list[float]] = [[] for _ in runs]
    batch_sizes = [0] * len(runs)
    for _ in range(ROUNDS):
        for index in order:
            if index not in watches:
                watches[index] = _Stopwatch(*runs[index], inputs[index], options.latency_batch_size, threads)
            batch_sizes[index] = watches[index].batch_size
            startups[index].append(watches[index].session.startup_ms)
        for index, block in _round(watches, order, options.latency_seconds * len(runs) / ROUNDS).items():
            blocks[index].append(block)
            if not find_provider(runs[index][1].provider).compiles:
                del watches[index]
        order = order[1:] + order[:1]
    return [
        Timing(
            provider=target.provider,
            device=target.device,
            batch_size=batch_sizes[index],
            threads=threads,
            startup_ms=statistics.median(startups[index]),
            blocks_ms=blocks[index],
        )
        for index, (_, target) in enumerate(runs)
    ]


def _round(watches: dict[int, _Stopwatch], order: list[int], seconds: float) -> dict[int, list[float]]:
    blocks: dict[int, list[float]] = {index: [] for index in order}
    end = time.perf_counter() + seconds
    while True:
        # There and back, so that a drift in the machine's speed cancels.
        for index in (*order, *reversed(order)):
            blocks[index] += watches[index].turn()
        if time.perf_counter() >= end or min(map(len, blocks.values())) >= _ENOUGH_BLOCK_RUNS:
            return blocks
