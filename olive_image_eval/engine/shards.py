"""The stream of shards: read, look up in the cache, score what is missing, and hand back in the order read."""

import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.batching import batches, map_ahead
from olive_image_eval.data.source import ImageData, Source, content_hash
from olive_image_eval.engine.cache import PredictionCache
from olive_image_eval.engine.scorer import Answers, Backend, Decoding, Work
from olive_image_eval.errors import InvalidImageError
from olive_image_eval.records import Predictions

_FEWEST_IMAGES = 4
"""Enough to hide the cost of a hand-over, and few enough that no stream idles long at the end."""
_SMALL_FILE_BYTES = 8192
"""Below this, taking turns with another thread at Python's lock costs more than the hashing that it would take over."""


@dataclass(frozen=True)
class Shard:
    """A run of images. The arrays are models x images."""

    positions: Sequence[int]
    """In the source."""
    ids: list[str]
    images: list[ImageData]
    hashes: list[bytes]
    predictions: Predictions
    cached: NDArray[np.bool_]
    invalid: dict[int, str]
    """The reason, by place in the shard."""


@dataclass(frozen=True)
class Feed:
    """Only the calling thread touches the source. It does little else, because no other core can help it."""

    source: Source
    backend: Backend
    decodings: list[Decoding]
    record: np.dtype[Any]
    caches: dict[int, PredictionCache]
    """By model."""
    _seconds: dict[str | int, float] = field(default_factory=lambda: defaultdict(float), init=False)

    def shards(self, order: Sequence[int]) -> Generator[Shard, None, None]:
        streams = self.backend.streams
        with closing(map_ahead(self._score, self._read(order), threads=streams, ahead=streams)) as scored:
            for shard, answers in scored:
                self._seconds["decoding"] += answers.decoding_seconds
                for model, seconds in answers.model_seconds.items():
                    self._seconds[model] += seconds
                for model, (places, _) in answers.records.items():
                    if model in self.caches:
                        hashes = [shard.hashes[place] for place in places]
                        self.caches[model].put(hashes, shard.predictions[model, places])
                yield shard

    def seconds(self, names: Sequence[str]) -> dict[str, float]:
        """Where the time has gone so far, as `RunFacts.seconds` holds it. `names` are the models'."""
        parts: dict[str, str | int] = {"reading": "reading", "decoding": "decoding"}
        parts |= {f"model {name}": model for model, name in enumerate(names)}
        return {part: round(self._seconds[key], 6) for part, key in parts.items()}

    def _read(self, order: Sequence[int]) -> Iterator[Shard]:
        batch_size = max(model.batch_size for model in self.backend.setup.models)
        size = batch_size * -(-_FEWEST_IMAGES // batch_size)
        start = time.perf_counter()
        for positions, contents in zip(batches(order, size), batches(self.source.read(order), size), strict=True):
            self._seconds["reading"] += time.perf_counter() - start
            shape = (len(self.decodings), len(contents))
            shard = Shard(
                positions=positions,
                ids=[self.source.entries[position].id for position in positions],
                images=[b"" if isinstance(image, InvalidImageError) else image for image in contents],
                hashes=[],
                predictions=np.zeros(shape, self.record),
                cached=np.zeros(shape, np.bool_),
                invalid={at: str(image) for at, image in enumerate(contents) if isinstance(image, InvalidImageError)},
            )
            if all(isinstance(image, bytes) and len(image) < _SMALL_FILE_BYTES for image in shard.images):
                self._look_up(shard)
            yield shard
            start = time.perf_counter()

    def _look_up(self, shard: Shard) -> None:
        shard.hashes.extend(map(content_hash, shard.images))
        for model, cache in self.caches.items():
            places, records = cache.get(shard.hashes)
            shard.predictions[model, places], shard.cached[model, places] = records, True

    def _score(self, shard: Shard) -> tuple[Shard, Answers]:
        if not shard.hashes:
            self._look_up(shard)
        wanted = ~shard.cached
        wanted[:, list(shard.invalid)] = False
        if not wanted.any():
            return shard, Answers()
        answers = self.backend.score(Work(shard.ids, shard.hashes, shard.images, wanted, self.decodings))
        for model, (places, records) in answers.records.items():
            shard.predictions[model, places] = records
        shard.invalid.update(answers.invalid)
        return shard, answers
