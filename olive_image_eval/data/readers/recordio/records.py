"""MXNet's RecordIO: .rec files, with their .idx and .lst."""

import itertools
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from olive_image_eval.codes import IMAGES_LEFT_OUT
from olive_image_eval.data.entries import make_entries
from olive_image_eval.data.files import list_folder
from olive_image_eval.data.readers.base import Given
from olive_image_eval.data.readers.container import Cursor, open_container, starts_with
from olive_image_eval.data.readers.recordio.lists import read_idx, read_lst
from olive_image_eval.data.source import Index, IndexedSource, Source
from olive_image_eval.data.splits import choose_shards
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

MAGIC = struct.pack("<I", 0xCED7230A)
MAX_LABELS = 1000

_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LENGTH_BITS = 29
_HEADER = "<IfQ8x"
_LONGEST_HEADER = struct.calcsize(_HEADER) + 4 * MAX_LABELS


class Record(NamedTuple):
    path: Path
    offset: int
    id: int
    labels: tuple[float, ...]


class RecordIOSource(IndexedSource):
    def __init__(self, description: str, index: Index, records: list[Record]) -> None:
        super().__init__(description, index)
        self._records = records

    def read(self, positions: Sequence[int]) -> Iterator[bytes]:
        for path, records in itertools.groupby((self._records[p] for p in positions), lambda record: record.path):
            with open_container(path) as cursor:
                for record in records:
                    cursor.start_record(record.offset)
                    payload = cursor.within(_payload(cursor))
                    _header(payload)
                    yield payload.read(payload.size - payload.offset)


def holds_recordio(path: Path) -> bool:
    return any(
        _rec_files(part) if os.path.isdir(part) else part.suffix.lower() == ".rec" or starts_with(part, MAGIC)  # noqa: PTH112
        for part in _joined(str(path))
    )


def read(given: Given, options: SourceOptions) -> Source:
    """Reads a .rec file, a folder of them, or several of either joined by `;`."""
    spec = given.description
    files, split = [], None
    for path in _joined(spec):
        folder, shards = (path, _rec_files(path)) if path.is_dir() else (path.parent, [path.name])
        if not shards:
            raise EvalError(f"{path} holds no .rec file.")
        split, shards = choose_shards(str(path), shards, options.split)
        files += [folder / shard for shard in shards]
    records = [record for path in files for record in scan(path)]
    in_files = len(records)
    if options.path_imgidx:
        records = _indexed(records, files, Path(options.path_imgidx))
    if not records:
        raise EvalError(f"{spec} holds no records.")

    names = [str(record.id) if len(files) == 1 else f"{record.path.name}:{record.id}" for record in records]
    if options.path_imglist:
        records, listed = _relabelled(records, Path(options.path_imglist), options.label_width)
        names = listed if len(set(listed)) == len(listed) else names
    index = make_entries(spec, names, [_classes(record, options) for record in records])
    source = RecordIOSource(spec, index, records)
    source.split = split if len(_joined(spec)) == 1 else options.split
    if len(records) < in_files:
        source.findings.append(
            IMAGES_LEFT_OUT(f"{options.path_imgidx} lists only {len(records)} of the {in_files} records of {spec}.")
        )
    return source


def scan(path: Path) -> Iterator[Record]:
    with open_container(path) as cursor:
        while cursor.start_record():
            yield Record(path, cursor.record, *_header(cursor.within(_payload(cursor, keep=_LONGEST_HEADER))))


def _payload(cursor: Cursor, keep: int | None = None) -> bytes:
    """The record at the cursor, or its first bytes. The writer cut it at each magic number, and left those out."""
    payload, total, expected = bytearray(), 0, (_WHOLE, _FIRST)
    while True:
        magic, word = cursor.unpack("<4sI")
        kind, length = divmod(word, 1 << _LENGTH_BITS)
        if magic != MAGIC or kind not in expected:
            raise cursor.damaged("this is not the start of a RecordIO record, or of its next part")
        total += length
        cursor.check_limit(total)
        kept = length if keep is None else min(length, max(keep - len(payload), 0))
        payload += cursor.read(kept)
        cursor.skip(length - kept + -length % 4)
        if kind in (_WHOLE, _LAST):
            return bytes(payload)
        payload += MAGIC
        total, expected = total + len(MAGIC), (_MIDDLE, _LAST)


def _header(payload: Cursor) -> tuple[int, tuple[float, ...]]:
    count, label, record_id = payload.unpack(_HEADER)
    if count > MAX_LABELS:
        raise payload.damaged(f"the record claims {count} labels, and the limit is {MAX_LABELS}")
    return record_id, payload.unpack(f"<{count}f") if count else (label,)


def _classes(record: Record, options: SourceOptions) -> tuple[int, ...]:
    """Negative labels fill up a row, or mark an image as unlabelled."""
    where = f"Record {record.id} in {options.path_imglist or f'{record.path} (byte {record.offset})'}"
    width = len(record.labels)
    if width != (options.label_width or 1):
        raise EvalError(
            f"{where} has {width} label(s), not {options.label_width or 1}. Pass --label-width {width} if each is a "
            "right answer, or give the labels with --path-imglist."
        )
    if not all(label.is_integer() and label < 2**31 for label in record.labels):
        raise EvalError(
            f"{where} has the labels {list(record.labels)}, which are not class indices. Give a list whose first "
            "label is the class with --path-imglist and --label-width 1."
        )
    return tuple(dict.fromkeys(int(label) for label in record.labels if label >= 0))


def _rec_files(folder: Path) -> list[str]:
    return [name for name in list_folder(folder)[1] if name.lower().endswith(".rec")]


def _joined(spec: str) -> list[Path]:
    # os.path, because pathlib raises on a name that is too long, as many names joined can be.
    if os.path.exists(spec):  # noqa: PTH110
        return [Path(spec)]
    return [Path(part.strip()) for part in spec.split(";") if part.strip()]


def _indexed(records: list[Record], files: list[Path], idx: Path) -> list[Record]:
    """Several files count as one, end to end."""
    starts = dict(zip(files, itertools.accumulate((file.stat().st_size for file in files), initial=0), strict=False))
    at_offset = {starts[record.path] + record.offset: record for record in records}
    offsets = sorted(set(read_idx(idx)))
    for offset in offsets:
        if offset not in at_offset:
            raise EvalError(
                f"{idx} lists a record at byte {offset} of {';'.join(map(str, files))}, where none starts. "
                "The .rec is cut, or the index belongs to another."
            )
    return [at_offset[offset] for offset in offsets]


def _relabelled(records: list[Record], lst: Path, width: int | None) -> tuple[list[Record], list[str]]:
    rows = read_lst(lst, width)
    for record in records:
        if record.id not in rows:
            raise EvalError(f"{lst} has no line for record {record.id} of {record.path}. Give the list that packed it.")
    relabelled = [record._replace(labels=rows[record.id].labels) for record in records]
    return relabelled, [rows[record.id].path for record in records]
