"""Makes the signatures by which near-identical pictures are found, and keeps them in the cache."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from olive_image_eval import __version__
from olive_image_eval.data.source import ImageData
from olive_image_eval.engine.cache import PredictionCache
from olive_image_eval.preprocess.near_copies import SIGNATURE_BYTES, signature

_RECORD = np.dtype([("signature", "u1", (SIGNATURE_BYTES,))])


class Signatures:
    """Gives the signatures of images. Several threads may ask at once."""

    def __init__(self, cache_folder: Path | None) -> None:
        self._cache = cache_folder and PredictionCache(cache_folder, {"signatures": __version__}, _RECORD)
        self._lock = threading.Lock()

    def of(self, hashes: Sequence[bytes], images: Sequence[ImageData]) -> NDArray[np.uint8]:
        """Return a row of bytes for each image."""
        found = np.zeros(len(images), _RECORD)
        cached, records = self._cache.get(hashes) if self._cache else ([], found[:0])
        found[cached] = records
        missing = sorted(set(range(len(images))) - set(cached))
        for place in missing:
            found["signature"][place] = np.frombuffer(signature(images[place]), np.uint8)
        if self._cache and missing:
            with self._lock:
                self._cache.put([hashes[place] for place in missing], found[missing])
        return found["signature"]

    def close(self) -> None:
        """Save what is new."""
        if self._cache:
            self._cache.close()
