"""BigDL's images in Hadoop SequenceFiles: a label from 1 as the key, and raw BGR pixels as the value."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data import codes
from olive_image_eval.data.entries import make_entries
from olive_image_eval.data.files import is_image_name, walk
from olive_image_eval.data.readers.base import Given
from olive_image_eval.data.readers.container import Cursor, open_container, starts_with
from olive_image_eval.data.readers.sequencefile.hadoop import MAGIC, Place, SequenceFile
from olive_image_eval.data.source import Index, IndexedSource, Source
from olive_image_eval.data.splits import choose_shards
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

_KEY = re.compile(rb"(?:(?P<name>.*)\n)?(?P<label>-?\d{1,9})", re.DOTALL)


class _Record(NamedTuple):
    path: Path
    place: Place
    name: str
    label: int


class SequenceFileSource(IndexedSource):
    def __init__(self, description: str, index: Index, records: list[_Record]) -> None:
        super().__init__(description, index)
        self._records = records

    def read(self, positions: Sequence[int]) -> Iterator[NDArray[np.uint8]]:
        for path, records in itertools.groupby((self._records[p] for p in positions), lambda record: record.path):
            with open_container(path) as cursor:
                file = SequenceFile(cursor)
                for record in records:
                    value = file.value(record.place)
                    yield _pixels(cursor.within(value))


def holds_sequencefiles(path: Path) -> bool:
    """Looks at few files, since the folder may as well hold a million pictures."""
    files = [path / name for name in itertools.islice(_files_in(path), 50)] if path.is_dir() else [path]
    pictures = sum(is_image_name(file.name) for file in files)
    found = sum(
        file.suffix.lower() == ".seq" or starts_with(file, MAGIC) for file in files if not is_image_name(file.name)
    )
    return found >= max(pictures, 1)


def read(given: Given, options: SourceOptions) -> Source:
    path = given.path
    folder, shards = (path, list(_files_in(path))) if path.is_dir() else (path.parent, [path.name])
    split, shards = choose_shards(str(path), shards, options.split) if shards else (None, [])
    records = [record for shard in shards for record in _scan(folder / shard)]
    if not records:
        raise EvalError(f"{path} holds no records.")
    classes = [record.label - 1 if record.label > 0 else None for record in records]
    index = make_entries(str(path), [record.name for record in records], classes)
    source = SequenceFileSource(str(path), index, records)
    source.split = split
    if zeros := sum(record.label == 0 for record in records):
        source.findings.append(
            codes.LABELS_MAY_COUNT_FROM_ZERO(
                f"{zeros} record(s) of {path} have the label 0 and count as unlabelled, since BigDL's labels start at "
                "1. If these files count from 0, every label is off by one."
            )
        )
    return source


def _files_in(folder: Path) -> Iterator[str]:
    """Whatever their extension, but for Hadoop's own, such as _SUCCESS."""
    return (name for name in walk(folder) if "/_" not in f"/{name}")


def _scan(path: Path) -> Iterator[_Record]:
    with open_container(path) as cursor:
        for number, (key, place) in enumerate(SequenceFile(cursor).keys()):
            parts = _KEY.fullmatch(key)
            if not parts:
                raise cursor.damaged(f"the key {key[:60]!r} is neither a label nor a name, a line break and a label")
            name = parts["name"].decode("utf-8", "replace") if parts["name"] else f"{path.name}:{number}"
            yield _Record(path, place, name, int(parts["label"]))


def _pixels(value: Cursor) -> NDArray[np.uint8]:
    width, height = value.unpack(">ii")
    stored = value.size - value.offset
    if min(width, height) < 1 or width * height * 3 != stored:
        raise value.damaged(f"a picture of {width}x{height} cannot have {stored} bytes of BGR pixels")
    return np.frombuffer(value.read(stored), np.uint8).reshape(height, width, 3)[..., ::-1].copy()
