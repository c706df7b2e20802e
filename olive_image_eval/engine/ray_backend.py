"""Scoring on a Ray cluster: each actor holds a `Scorer`, and the driver sends it images."""

import logging
import os
import queue
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval.engine.conditions import device_conditions, difference
from olive_image_eval.engine.scorer import SHARDS_AT_DEVICE, Answers, Job, Scorer, Setup, Work
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Timing
from olive_image_eval.installs import needing
from olive_image_eval.options.run import RunOptions
from olive_image_eval.options.runtime import LatencyOptions
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.runner import OnnxModel

_SECONDS_TO_START = 300
_CPUS_PER_DEVICE = 16
"""That decode for one accelerator, where its node has them."""


class _Worker:
    """The actor. It gets the models' bytes through Ray, so no disk need be shared."""

    def open(self, job: Job, files: list[dict[str, bytes]]) -> Setup:
        self._folder = tempfile.TemporaryDirectory()
        entrants = list(job.entrants)
        for number, (entrant, contents) in enumerate(zip(entrants, files, strict=True)):
            folder = Path(self._folder.name, str(number))
            for name, content in contents.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            if isinstance(model := entrant.model, OnnxModel):
                entrants[number] = replace(
                    entrant, model=replace(model, file=inspect_model(folder / model.file.path.name))
                )
        self._scorer = Scorer(replace(job, entrants=entrants))
        return self._scorer.setup

    def score(self, work: Work) -> Answers:
        return self._scorer.score(work)

    def time(self, options: LatencyOptions) -> list[Timing | None]:
        return self._scorer.time(options)

    def remove_files(self) -> None:
        self._folder.cleanup()


class RayBackend:
    def __init__(self, job: Job, options: RunOptions) -> None:
        with needing("--ray"):
            import ray
        self._ray = ray
        with ExitStack() as stack:
            if not ray.is_initialized():
                self._connect(str(options.ray))
                stack.callback(ray.shutdown)
            seats = self._start_workers(job, options.ray_resource)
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

    def _start_workers(self, job: Job, own_resource: str | None) -> list[Any]:
        """One seat for each shard that a worker can take at a time."""
        on_gpu = any(isinstance(each.model, OnnxModel) and each.model.target.device == "gpu" for each in job.entrants)
        resource = own_resource or ("GPU" if on_gpu else "CPU")
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"] and resource in node["Resources"]]
        count = sum(int(node[resource]) for node in nodes)
        if not count:
            raise EvalError(f"--ray: no node of the cluster has the resource {resource!r}.")
        cpus_per_unit = min(int(node.get("CPU", 0) // node[resource]) for node in nodes)
        cpus = min(cpus_per_unit, _CPUS_PER_DEVICE)
        streams = max(1, cpus) + (0 if resource == "CPU" else SHARDS_AT_DEVICE)
        # One more seat than streams, so that the next shard travels while the last is scored.
        actor = self._ray.remote(_Worker).options(
            num_cpus=cpus,
            num_gpus=int(on_gpu),
            resources={resource: 1} if own_resource else None,
            max_concurrency=streams,
        )
        return [actor.remote() for _ in range(count)] * (streams + 1)

    def _open_sessions(self, job: Job) -> Setup:
        files = self._ray.put([_contents(entrant.model) for entrant in job.entrants])
        openings = {worker.open.remote(job, files): worker for worker in self._alive}
        ready, _ = self._ray.wait(list(openings), num_returns=len(openings), timeout=_SECONDS_TO_START)
        for opening in openings.keys() - ready:
            self._drop(openings[opening])
        setups = [setup for opening in ready if (setup := self._result(openings[opening], opening))]
        if not setups:
            raise EvalError("--ray: no worker started. Are the nodes free, and is olive-image-eval installed on them?")
        first: Setup = setups[0]
        for other in setups:
            for mine, theirs in zip(first.models, other.models, strict=True):
                here, there = (
                    device_conditions(mine.placement, first.environment),
                    device_conditions(theirs.placement, other.environment),
                )
                if what := difference(here, there):
                    raise EvalError(
                        f"--ray: the workers differ in {what}, so their answers cannot be mixed. "
                        "Install the same versions, or choose one kind of node with --ray-resource."
                    )
        return first

    def score(self, work: Work) -> Answers:
        answers: Answers = self._call("score", work)
        return answers

    def time(self, options: LatencyOptions) -> list[Timing | None]:
        """All shards are done by now, so the worker and its node are quiet."""
        timings: list[Timing | None] = self._call("time", options)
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


def _contents(model: Model) -> dict[str, bytes]:
    if not isinstance(model, OnnxModel):
        return {}
    folder = model.file.path.parent
    contents = {Path(os.path.relpath(file, folder)).as_posix(): file.read_bytes() for file in model.file.files}
    model.file.require_unchanged()
    return contents
