"""What does the work of a run: the cores, and each accelerator. Each takes its tasks from one queue, in order."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

R = TypeVar("R")

BATCHES_ON_DEVICE = 3
"""One is computed while the next is copied to the device and a third is stacked."""


class Processor:
    def __init__(self, tasks_at_once: int) -> None:
        self._threads = ThreadPoolExecutor(tasks_at_once)

    def submit(self, task: Callable[[], R]) -> Future[tuple[R, float]]:
        """The task's result, and the seconds that it kept this processor busy."""

        def timed() -> tuple[R, float]:
            start = time.perf_counter()
            return task(), self._busy_since(start)

        return self._threads.submit(timed)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _busy_since(self, start: float) -> float:
        return time.perf_counter() - start


class Accelerator(Processor):
    """Its tasks overlap and wait for each other, so each second counts once: for the task that ends next."""

    def __init__(self) -> None:
        super().__init__(BATCHES_ON_DEVICE)
        self._lock, self._counted_until = threading.Lock(), 0.0

    def _busy_since(self, start: float) -> float:
        with self._lock:
            start, self._counted_until = max(start, self._counted_until), time.perf_counter()
            return self._counted_until - start
