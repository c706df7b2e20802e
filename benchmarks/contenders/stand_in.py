"""A device of a set speed that costs no CPU: it sleeps, for one batch after the other."""

import threading
import time

import numpy as np

BATCH_SIZE = 32
MODELS = 2


class StandInDevice:
    def __init__(self, rate):
        """`rate` is in images a second, each of which passes through both models."""
        self._seconds_per_image, self._lock, self._free_at = 1 / rate / MODELS, threading.Lock(), 0.0
        self._scores = np.random.default_rng(0).standard_normal((BATCH_SIZE, 1000), np.float32)

    def run(self, images):
        with self._lock:
            now = time.perf_counter()
            done = self._free_at = max(now, self._free_at) + images * self._seconds_per_image
        time.sleep(done - now)
        return self._scores[:images]
