"""Gathers scored shards into the columns of the records, leaving invalid images out for every model alike."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.engine.plan import Plan
from olive_image_eval.engine.shards import Shard
from olive_image_eval.engine.skipping import SkippedImages
from olive_image_eval.engine.thumbnails import ThumbnailChooser, with_few_thumbnails
from olive_image_eval.records import NO_CLASS, Records, data_sha256


class Collector:
    def __init__(self, plan: Plan, most: int, *, pictures: bool) -> None:
        """`most` images can come."""
        task, labels, self._columns = plan.task, plan.labels, plan.columns
        models = len(task.run.models)
        self._plan, self._task, self._labels = plan, task, labels
        self._thumbnails = ThumbnailChooser(task) if pictures else None
        self._ids: list[str] = []
        self._positions = np.empty(most, np.intp)
        self._hashes = np.empty((most, 32), np.uint8)
        self._predictions = np.empty((models, most), task.record)
        self._targets = np.empty(most, task.target) if task.target else None
        self._cached: NDArray[np.int64] = np.zeros(models, np.int64)
        self.skipped = SkippedImages(task.run.data.skip_invalid, task.run.data.selected)

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, shard: Shard, places: range) -> None:
        for place in places:
            if place in shard.invalid:
                label = int(self._labels[shard.positions[place], 0])
                self.skipped.add(shard.ids[place], shard.invalid[place], None if label == NO_CLASS else label)
        valid = [place for place in places if place not in shard.invalid]
        rows = slice(len(self), len(self) + len(valid))
        self._ids += [shard.ids[place] for place in valid]
        self._positions[rows] = [shard.positions[place] for place in valid]
        self._hashes[rows] = np.frombuffer(b"".join(shard.hashes[place] for place in valid), np.uint8).reshape(-1, 32)
        self._predictions[:, rows] = shard.predictions[:, valid]
        self._cached += shard.cached[:, valid].sum(axis=1)
        if self._targets is not None and valid:
            self._targets[rows] = self._plan.setup.targets(self._plan.space, self._positions[rows].tolist())
        if self._thumbnails and valid:
            self._thumbnails.offer(self.since(rows.start), [shard.images[place] for place in valid])

    def since(self, row: int) -> Records:
        """Return the records from that row on, without pictures."""
        rows = slice(row, len(self))
        return Records(
            self._task.run,
            self._ids[rows],
            self._hashes[rows],
            self._labels[self._positions[rows]],
            list(self._predictions[:, rows]),
            columns={name: values[self._positions[rows]] for name, values in self._columns.items()},
            targets=None if self._targets is None else self._targets[rows],
        )

    def finish(self) -> Records:
        records = replace(self.since(0), thumbnails=self._thumbnails.by_id() if self._thumbnails else {})
        records.facts.data.sha256, records.facts.data.skipped = data_sha256(records.image_hashes), self.skipped.images
        for model, cached in zip(records.facts.models, self._cached.tolist(), strict=True):
            model.cached = cached
        return with_few_thumbnails(records)
