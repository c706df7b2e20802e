"""The queues of a run's work: one for the CPU's cores, and one for each accelerator."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

R = TypeVar("R")

BATCHES_ON_DEVICE = 3
"""One batch is computed while the next is copied to the device and a third is stacked."""


class Processor:
    """A queue whose tasks are started in order, a few at a time, and timed."""

    def __init__(self, tasks_at_once: int) -> None:
        self._threads = ThreadPoolExecutor(tasks_at_once)

    def submit(self, task: Callable[[], R]) -> Future[tuple[R, float]]:
        """Queue a task. The future gives its result, and the seconds that it kept this processor busy."""

        def timed() -> tuple[R, float]:
            start = time.perf_counter()
            return task(), self._busy_since(start)

        return self._threads.submit(timed)

    def close(self) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        self._threads.shutdown(cancel_futures=True)

    def _busy_since(self, start: float) -> float:
        return time.perf_counter() - start


class Accelerator(Processor):
    """The queue of a GPU or NPU. Its tasks overlap, so each second is counted once, for the task that ends next."""

    def __init__(self) -> None:
        super().__init__(BATCHES_ON_DEVICE)
        self._lock, self._counted_until = threading.Lock(), 0.0

    def _busy_since(self, start: float) -> float:
        with self._lock:
            start, self._counted_until = max(start, self._counted_until), time.perf_counter()
            return self._counted_until - start
