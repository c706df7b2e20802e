"""The stream of shards: read, look up in the cache, score what is missing, and hand back in the order read."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.batching import batches, map_ahead
from olive_image_eval.data.source import ImageData, Source, content_hash
from olive_image_eval.errors import InvalidImageError
from olive_image_eval.evaluation.cache import PredictionCache
from olive_image_eval.evaluation.scorer import Backend, Work
from olive_image_eval.records import Predictions
from olive_image_eval.tasks.base import Reader

_FEWEST_IMAGES = 4
"""Enough to hide the cost of a hand-over, and few enough that no stream idles long at the end."""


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

    def valid_places(self) -> list[int]:
        return [place for place in range(len(self.images)) if place not in self.invalid]


@dataclass(frozen=True)
class Feed:
    """Only the calling thread touches the source and the caches."""

    source: Source
    backend: Backend
    readers: list[tuple[str, Reader]]
    record: np.dtype[Any]
    caches: dict[int, PredictionCache]
    """By model."""

    def shards(self, order: Sequence[int]) -> Generator[Shard, None, None]:
        streams = self.backend.streams
        with closing(map_ahead(self._score, self._read(order), threads=streams, ahead=2 * streams)) as shards:
            for shard in shards:
                for model, cache in self.caches.items():
                    for place in shard.valid_places():
                        if not shard.cached[model, place]:
                            cache.put(shard.hashes[place], shard.predictions[model, place].tobytes())
                    cache.save_now_and_then()
                yield shard

    def _score(self, shard: Shard) -> Shard:
        wanted = ~shard.cached
        wanted[:, list(shard.invalid)] = False
        if wanted.any():
            answers = self.backend.score(Work(shard.ids, shard.hashes, shard.images, wanted, self.readers))
            for model, (places, records) in answers.records.items():
                shard.predictions[model, places] = records
            shard.invalid.update(answers.invalid)
        return shard

    def _read(self, order: Sequence[int]) -> Iterator[Shard]:
        batch_size = max(model.batch_size for model in self.backend.setup.models)
        size = batch_size * -(-_FEWEST_IMAGES // batch_size)
        for positions, contents in zip(batches(order, size), batches(self.source.read(order), size), strict=True):
            shape = (len(self.readers), len(contents))
            images = [b"" if isinstance(image, InvalidImageError) else image for image in contents]
            shard = Shard(
                positions=positions,
                ids=[self.source.entries[position].id for position in positions],
                images=images,
                hashes=[content_hash(image) for image in images],
                predictions=np.zeros(shape, self.record),
                cached=np.zeros(shape, np.bool_),
                invalid={at: str(image) for at, image in enumerate(contents) if isinstance(image, InvalidImageError)},
            )
            for model, cache in self.caches.items():
                for place in shard.valid_places():
                    if entry := cache.get(shard.hashes[place]):
                        shard.predictions[model, place] = np.frombuffer(entry, self.record)[0]
                        shard.cached[model, place] = True
            yield shard
