"""Times an ONNX model, with its inputs and outputs kept in the device's memory."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Timing, is_heavy
from olive_image_eval.findings import Finding
from olive_image_eval.runners.base import Tensors, batches_to_time
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.provider_table import short_name
from olive_image_eval.runners.onnx.providers import Target, find_provider, in_float32, merged_options, precision_warning
from olive_image_eval.runners.onnx.session import NotPlacedError, open_session, ort_errors
from olive_image_eval.runners.onnx.tensors import Feeder

_MAX_BATCHES = 8
_CURE = "Try another --latency-batch-size, or --no-latency."


class OnnxStopwatch:
    """The `Stopwatch` of an ONNX model on a target."""

    def __init__(self, model: ModelFile, target: Target, images: Sequence[Tensors], asked: int, threads: int) -> None:
        feeder, self._row = Feeder(model, images[0]), find_provider(target.provider)
        self.provider, self.device, self.batch_size = target.provider, target.device, feeder.fixed_batch or asked
        self._failure = f"{model.path} failed on {target.provider} with a batch of {self.batch_size}"
        defaults = self._row.timing_options.get(target.device or "", {})
        if self._row.own_threads and target.device == "cpu":
            defaults = defaults | self._row.own_threads(threads)
        self._target = replace(target, provider_options=merged_options(defaults, target.provider_options))
        self._model, self._free_sizes, self._threads = model, feeder.free_sizes(self.batch_size), threads
        # The arrays are kept, because a binding on the CPU points into them.
        self._feeds = [feeder.feed(batch) for batch in batches_to_time(images, self.batch_size)[:_MAX_BATCHES]]
        self._start()

    def run(self) -> float:
        """Run the next batch, and return the milliseconds until its outputs were ready on the device."""
        with self.session.lock, ort_errors(self._failure, _CURE):
            binding = next(self._bindings)
            start = time.perf_counter_ns()
            self.session.runner.run_with_iobinding(binding)
            binding.synchronize_outputs()
            return (time.perf_counter_ns() - start) / 1e6

    def restart(self) -> None:
        """Replace the session by a new one, unless the provider would have to compile the model again."""
        if not self._row.compiles:
            del self._bindings, self.session  # Two sessions at once would double the memory.
            self._start()

    def _start(self) -> None:
        self.session = open_session(self._model, self._target, self._free_sizes, self._threads)
        self.startup_ms = self.session.startup_ms
        with self.session.lock, ort_errors(self._failure, _CURE):
            self._bindings = itertools.cycle([self._bound(feed) for feed in self._feeds])
        self.run()

    def _bound(self, feed: dict[str, Any]) -> Any:
        memory = self._row.memory
        index = 0 if memory == "cpu" else int(self._target.provider_options.get("device_id", 0))
        binding = self.session.runner.io_binding()
        for name, array in feed.items():
            binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array, memory, index))
        for output in self.session.runner.get_outputs():
            binding.bind_output(output.name, memory, index)
        binding.synchronize_inputs()
        return binding


def stopwatch_beside(
    reference: ModelFile, candidates: Target, images: Sequence[Tensors], batch_size: int, threads: int
) -> OnnxStopwatch | None:
    """Return a reference's stopwatch on the candidates' target, or None if its heavy operators do not run there."""
    if reference.compiled_for and short_name(reference.compiled_for) != short_name(candidates.provider):
        return None
    try:
        watch = OnnxStopwatch(reference, in_float32(candidates), images, batch_size, threads)
    except NotPlacedError:
        return None
    except EvalError as error:
        # Timing it on the CPU instead would credit the candidates with the whole speed of their device.
        raise EvalError(
            f"The reference cannot be timed beside the candidates (--no-latency skips it). {error}"
        ) from None
    return None if any(map(is_heavy, watch.session.placement.fallback_ops)) else watch


def check_reference_timing(timing: Timing) -> Iterator[Finding]:
    """Yield a warning about the speed-ups if the reference was not timed in float32."""
    if shorter := precision_warning(timing.provider, timing.device):
        yield codes.SPEEDUP_NOT_LIKE_FOR_LIKE(f"{shorter}, where it was timed, so speed-ups are not against float32.")
