"""Scoring on a Ray cluster: each actor holds a `Scorer`, and the driver sends it images."""

import logging
import os
import queue
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.source import ImageData
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.images import Tensors
from olive_image_eval.evaluation.scorer import Answers, Job, Scorer, Setup
from olive_image_eval.facts import Timing
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model

_SECONDS_TO_START = 300
_STREAMS_PER_DEVICE = 8
"""Decoding threads that feed one accelerator, where its node has the CPUs."""


class _Worker:
    """The actor. It gets the models' bytes through Ray, so no disk need be shared."""

    def open(self, job: Job, files: list[dict[str, bytes]]) -> Setup:
        self._folder = tempfile.TemporaryDirectory()
        models = []
        for number, ((model, target), contents) in enumerate(zip(job.models, files, strict=True)):
            folder = Path(self._folder.name, str(number))
            for name, content in contents.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            models.append((inspect_model(folder / model.path.name), target))
        self._scorer = Scorer(replace(job, models=models))
        return self._scorer.setup

    def score(self, images: Sequence[ImageData], wanted: NDArray[np.bool_], subset: list[int] | None) -> Answers:
        return self._scorer.score(images, wanted, subset)

    def time(self, images: list[Tensors]) -> list[Timing]:
        return self._scorer.time(images)

    def remove_files(self) -> None:
        self._folder.cleanup()


class RayBackend:
    def __init__(self, job: Job) -> None:
        try:
            import ray
        except ImportError as error:
            raise EvalError('--ray needs Ray: install this package with its extra, pip install ".[ray]".') from error
        self._ray = ray
        with ExitStack() as stack:
            if not ray.is_initialized():
                self._connect(str(job.options.ray))
                stack.callback(ray.shutdown)
            seats = self._start_workers(job)
            self._alive = set(seats)
            stack.callback(self._stop_workers)
            self.setup = self._open_sessions(job)
            self._cleanup = stack.pop_all()
        self.streams = len(seats)
        self._free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for worker in seats:
            self._free.put(worker)

    def _connect(self, address: str) -> None:
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        own_cluster = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == "local" else {}
        try:
            self._ray.init(address, **quiet, **own_cluster)
        except (ConnectionError, ValueError) as error:
            raise EvalError(f"--ray: cannot reach a cluster at {address} ({error}). Is `ray start` running?") from error

    def _start_workers(self, job: Job) -> list[Any]:
        """One seat for each shard that a worker can take at a time."""
        on_gpu = any(target.device == "gpu" for _, target in job.models)
        resource = job.options.ray_resource or ("GPU" if on_gpu else "CPU")
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"] and resource in node["Resources"]]
        count = sum(int(node[resource]) for node in nodes)
        if not count:
            raise EvalError(f"--ray: no node of the cluster has the resource {resource!r}.")
        cpus_per_unit = min(int(node.get("CPU", 0) // node[resource]) for node in nodes)
        streams = max(1, min(cpus_per_unit, _STREAMS_PER_DEVICE))
        # One more seat than streams, so that the next shard travels while the last is scored.
        actor = self._ray.remote(_Worker).options(
            num_cpus=min(streams, cpus_per_unit),
            num_gpus=int(on_gpu),
            resources={resource: 1} if job.options.ray_resource else None,
            max_concurrency=streams,
        )
        return [actor.remote() for _ in range(count)] * (streams + 1)

    def _open_sessions(self, job: Job) -> Setup:
        files = self._ray.put([_contents(model) for model, _ in job.models])
        openings = {worker.open.remote(job, files): worker for worker in self._alive}
        ready, _ = self._ray.wait(list(openings), num_returns=len(openings), timeout=_SECONDS_TO_START)
        for opening in openings.keys() - ready:
            self._drop(openings[opening])
        setups = [setup for opening in ready if (setup := self._result(openings[opening], opening))]
        if not setups:
            raise EvalError("--ray: no worker started. Are the nodes free, and is olive-image-eval installed on them?")
        first: Setup = setups[0]
        for other in setups:
            if (other.models, other.environment.what_changes_answers()) != (
                first.models,
                first.environment.what_changes_answers(),
            ):
                raise EvalError(
                    "--ray: the workers differ in processor or versions, so their answers cannot be mixed. "
                    "Install the same versions, or choose one kind of node with --ray-resource."
                )
        return first

    def score(self, images: Sequence[ImageData], wanted: NDArray[np.bool_], subset: list[int] | None) -> Answers:
        answers: Answers = self._call("score", images, wanted, subset)
        return answers

    def time(self, images: list[Tensors]) -> list[Timing]:
        """All shards are done by now, so the worker and its node are quiet."""
        timings: list[Timing] = self._call("time", images)
        return timings

    def _call(self, method: str, *arguments: object) -> Any:
        """Only a call that returns has any effect, so work that is redone after a loss is counted once."""
        while self._alive:
            try:
                worker = self._free.get(timeout=1)
            except queue.Empty:
                continue
            if worker in self._alive:
                try:
                    result = self._result(worker, getattr(worker, method).remote(*arguments))
                finally:
                    self._free.put(worker)
                if result is not None:
                    return result
        raise EvalError("--ray: every worker was lost. Run again; the cache holds what was scored.")

    def _result(self, worker: Any, call: Any) -> Any:
        """None if the worker was lost."""
        errors = self._ray.exceptions
        try:
            return self._ray.get(call)
        except errors.RayTaskError as error:
            raise error.cause from None
        except (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError):
            self._drop(worker)
            return None

    def _drop(self, worker: Any) -> None:
        self._alive.discard(worker)
        self._ray.kill(worker)

    def _stop_workers(self) -> None:
        removals = [worker.remove_files.remote() for worker in self._alive]
        self._ray.wait(removals, num_returns=len(removals), timeout=10)
        for worker in list(self._alive):
            self._drop(worker)

    def close(self) -> None:
        self._cleanup.close()


def _contents(model: ModelFile) -> dict[str, bytes]:
    return {Path(os.path.relpath(file, model.path.parent)).as_posix(): file.read_bytes() for file in model.files}
