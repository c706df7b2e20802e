"""Reads BigDL's images from Hadoop SequenceFiles. A key holds a label that counts from 1, and a value BGR pixels."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data import codes
from olive_image_eval.data.entries import make_entries
from olive_image_eval.data.files import is_image_name, walk
from olive_image_eval.data.readers.base import DataPath
from olive_image_eval.data.readers.container import Cursor, open_container, starts_with
from olive_image_eval.data.readers.sequencefile.hadoop import MAGIC, SequenceFile, ValuePlace
from olive_image_eval.data.source import IndexedSource, Source
from olive_image_eval.data.splits import choose_shards
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

_KEY = re.compile(rb"(?:(?P<name>.*)\n)?(?P<label>-?\d{1,9})", re.DOTALL)


class _Record(NamedTuple):
    path: Path
    place: ValuePlace
    name: str
    label: int


def _read_images(records: Sequence[_Record], positions: Sequence[int]) -> Iterator[NDArray[np.uint8]]:
    for path, in_file in itertools.groupby((records[position] for position in positions), lambda record: record.path):
        with open_container(path) as cursor:
            file = SequenceFile(cursor)
            yield from (_pixels(cursor.within(file.value(record.place))) for record in in_file)


def holds_sequencefiles(path: Path) -> bool:
    """Tell whether a path is a SequenceFile or a folder of them. Only the first 50 files of a folder are checked."""
    files = [path / name for name in itertools.islice(_files_in(path), 50)] if path.is_dir() else [path]
    pictures = sum(is_image_name(file.name) for file in files)
    found = sum(
        file.suffix.lower() == ".seq" or starts_with(file, MAGIC) for file in files if not is_image_name(file.name)
    )
    return found >= max(pictures, 1)


def read(given: DataPath, options: SourceOptions) -> Source:
    """Open a SequenceFile, or one split of a folder of them."""
    path = given.path
    folder, shards = (path, list(_files_in(path))) if path.is_dir() else (path.parent, [path.name])
    split, shards = choose_shards(str(path), shards, options.split) if shards else (None, [])
    records = [record for shard in shards for record in _scan(folder / shard)]
    if not records:
        raise EvalError(f"{path} holds no records.")
    classes = [record.label - 1 if record.label > 0 else None for record in records]
    index = make_entries(str(path), [record.name for record in records], classes)
    if not options.without_labels and (zeros := sum(record.label == 0 for record in records)):
        message = (
            f"{zeros} record(s) of {path} have the label 0, but BigDL's labels start at 1. If these files count from "
            "0, every label is off by one: pack them again with labels from 1, or give --label-column none."
        )
        index.findings.append(codes.LABELS_MAY_COUNT_FROM_ZERO(message))
    return IndexedSource(str(path), index, partial(_read_images, records), split)


def _files_in(folder: Path) -> Iterator[str]:
    """Yield every file below the folder, except Hadoop's own, such as _SUCCESS."""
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
