"""Scores on a Ray cluster: each worker holds a `Scorer`, and the driver sends it images."""

import logging
import queue
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval.engine.scorer import SHARDS_AT_DEVICE, Decoding, Feed, Scorer, Shard
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Environment, Timing
from olive_image_eval.installs import needing
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.options.runtime import LatencyOptions
from olive_image_eval.runners.base import Model, Opened
from olive_image_eval.runners.conditions import device_conditions, difference

_SECONDS_TO_START = 300
_CPUS_PER_DEVICE = 16
"""The most CPUs that decode for one accelerator, if its node has so many."""


class _RayWorker:
    """The actor. It gets the models' files through Ray, so no disk need be shared."""

    def open(
        self, models: list[Model], feeds: list[Feed], threads: int | None, files: list[dict[str, bytes]]
    ) -> tuple[list[Opened], Environment]:
        self._folder = tempfile.TemporaryDirectory()
        folders = [Path(self._folder.name, str(place)) for place in range(len(models))]
        for folder, contents in zip(folders, files, strict=True):
            for name, content in contents.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        self._scorer = Scorer([each.moved_to(to) for each, to in zip(models, folders, strict=True)], feeds, threads)
        return self._scorer.opened, self._scorer.environment

    def score(self, shard: Shard, decodings: list[Decoding]) -> Shard:
        return replace(self._scorer.score(shard, decodings), images=[])  # The driver still has the images.

    def time(self, options: LatencyOptions) -> list[Timing | None]:
        return self._scorer.time(options)

    def remove_files(self) -> None:
        self._folder.cleanup()


class RayBackend:
    """The `Backend` on a Ray cluster, which it joins or starts."""

    def __init__(self, models: list[Model], feeds: list[Feed], options: MeasureOptions) -> None:
        with needing("--ray"):
            import ray
        self._ray = ray
        with ExitStack() as stack:
            if not ray.is_initialized():
                self._connect(str(options.ray))
                stack.callback(ray.shutdown)
            slots = self._start_workers(options.ray_resource, on_gpu=any(model.needs_gpu for model in models))
            self._alive = set(slots)
            stack.callback(self._stop_workers)
            self.opened, self.environment = self._open_models(models, feeds, options.threads)
            self._cleanup = stack.pop_all()
        self.streams = len(slots)
        self._free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for worker in slots:
            self._free.put(worker)

    def _connect(self, address: str) -> None:
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        own_cluster = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == "local" else {}
        try:
            self._ray.init(address, **quiet, **own_cluster)
        except (ConnectionError, ValueError) as error:
            raise EvalError(f"--ray: cannot reach a cluster at {address} ({error}). Is `ray start` running?") from error

    def _start_workers(self, own_resource: str | None, *, on_gpu: bool) -> list[Any]:
        """Start the workers, and return each once for every shard that it can take at a time."""
        resource = own_resource or ("GPU" if on_gpu else "CPU")
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"] and resource in node["Resources"]]
        count = sum(int(node[resource]) for node in nodes)
        if not count:
            raise EvalError(f"--ray: no node of the cluster has the resource {resource!r}.")
        cpus_per_unit = min(int(node.get("CPU", 0) // node[resource]) for node in nodes)
        cpus = min(cpus_per_unit, _CPUS_PER_DEVICE)
        streams = max(1, cpus) + (0 if resource == "CPU" else SHARDS_AT_DEVICE)
        # A worker has one more slot than streams, so that the next shard travels while the last is scored.
        actor = self._ray.remote(_RayWorker).options(
            num_cpus=cpus,
            num_gpus=int(on_gpu),
            resources={resource: 1} if own_resource else None,
            max_concurrency=streams,
        )
        return [actor.remote() for _ in range(count)] * (streams + 1)

    def _open_models(
        self, models: list[Model], feeds: list[Feed], threads: int | None
    ) -> tuple[list[Opened], Environment]:
        """Open the models on every worker, and return what that showed, which must be the same on all."""
        files = self._ray.put([model.read_files() for model in models])
        openings = {worker.open.remote(models, feeds, threads, files): worker for worker in self._alive}
        ready, _ = self._ray.wait(list(openings), num_returns=len(openings), timeout=_SECONDS_TO_START)
        for opening in openings.keys() - ready:
            self._drop(openings[opening])
        results = [result for opening in ready if (result := self._result(openings[opening], opening))]
        if not results:
            raise EvalError("--ray: no worker started. Are the nodes free, and is olive-image-eval installed on them?")
        first, *others = (
            [device_conditions(each.placement, machine) for each in opened] for opened, machine in results
        )
        for other in others:
            if what := next(filter(None, map(difference, first, other)), None):
                raise EvalError(
                    f"--ray: the workers differ in {what}, so their answers cannot be mixed. "
                    "Install the same versions, or choose one kind of node with --ray-resource."
                )
        return results[0][0], results[0][1]

    def score(self, shard: Shard, decodings: list[Decoding]) -> Shard:
        """Score the shard on the next free worker, or on another if that one is lost."""
        scored: Shard = self._call("score", shard, decodings)
        return replace(scored, images=shard.images)

    def time(self, options: LatencyOptions) -> list[Timing | None]:
        """Time the models on one worker. All shards are done by now, so its node is quiet."""
        timings: list[Timing | None] = self._call("time", options)
        return timings

    def _call(self, method: str, *arguments: object) -> Any:
        """Call a method on a free worker. Only a call that returns has an effect, so redone work is counted once."""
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
        """Return the result of a call, or None if its worker was lost."""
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
        """Stop the workers, and leave the cluster if this run joined it."""
        self._cleanup.close()
