"""Reads MXNet's RecordIO format: .rec files, with their .idx and .lst files."""

import itertools
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from olive_image_eval.codes import IMAGES_LEFT_OUT
from olive_image_eval.data.entries import make_entries, whole_number
from olive_image_eval.data.files import list_folder, read_text
from olive_image_eval.data.readers.base import DataPath
from olive_image_eval.data.readers.container import Cursor, open_container, starts_with
from olive_image_eval.data.source import IndexedSource, Source
from olive_image_eval.data.splits import choose_shards
from olive_image_eval.data.table import read_table
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

MAGIC = struct.pack("<I", 0xCED7230A)
MAX_LABELS = 1000

_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LENGTH_BITS = 29
_HEADER = "<IfQ8x"
_LONGEST_HEADER = struct.calcsize(_HEADER) + 4 * MAX_LABELS


class Record(NamedTuple):
    """The place of one record in a .rec file, with the id and the labels in its header."""

    path: Path
    offset: int
    id: int
    labels: tuple[float, ...]


def _read_images(records: Sequence[Record], positions: Sequence[int]) -> Iterator[bytes]:
    for path, in_file in itertools.groupby((records[position] for position in positions), lambda record: record.path):
        with open_container(path) as cursor:
            for record in in_file:
                cursor.start_record(record.offset)
                payload = cursor.within(_payload(cursor))
                _header(payload)
                yield payload.read(payload.size - payload.offset)


def holds_recordio(path: Path) -> bool:
    """Tell whether a path is a RecordIO file or a folder with .rec files."""
    return any(
        _rec_files(part) if os.path.isdir(part) else part.suffix.lower() == ".rec" or starts_with(part, MAGIC)  # noqa: PTH112
        for part in _joined(str(path))
    )


def read(given: DataPath, options: SourceOptions) -> Source:
    """Open a .rec file, a folder of them, or several of either joined by `;`."""
    spec = given.description
    files, splits = [], []
    for path in _joined(spec):
        folder, shards = (path, _rec_files(path)) if path.is_dir() else (path.parent, [path.name])
        if not shards:
            raise EvalError(f"{path} holds no .rec file.")
        split, shards = choose_shards(str(path), shards, options.split)
        files += [folder / shard for shard in shards]
        splits.append(split)
    records = [record for path in files for record in scan(path)]
    in_files = len(records)
    if options.path_imgidx:
        records = _indexed(records, files, Path(options.path_imgidx))
    else:
        for path in files:
            _require_whole(path)
    if not records:
        raise EvalError(f"{spec} holds no records.")

    names = [str(record.id) if len(files) == 1 else f"{record.path.name}:{record.id}" for record in records]
    if options.path_imglist:
        records, listed = _relabelled(records, Path(options.path_imglist), options.label_width)
        names = listed if len(set(listed)) == len(listed) else names
    index = make_entries(spec, names, [_classes(record, options) for record in records])
    if len(records) < in_files:
        message = f"{options.path_imgidx} lists only {len(records)} of the {in_files} records of {spec}."
        index.findings.append(IMAGES_LEFT_OUT(message))
    split = splits[0] if len(set(splits)) == 1 else None
    return IndexedSource(spec, index, partial(_read_images, records), split)


def scan(path: Path) -> Iterator[Record]:
    """Yield every record of a file, without reading its image."""
    with open_container(path) as cursor:
        while cursor.start_record():
            yield Record(path, cursor.record, *_header(cursor.within(_payload(cursor, keep=_LONGEST_HEADER))))


def _payload(cursor: Cursor, keep: int | None = None) -> bytes:
    """Read the record at the cursor, or its first `keep` bytes.

    The writer cuts a record wherever it holds the magic number, and leaves that number out. It is put back here.
    """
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
    """Return a record's classes, without the negative labels that pad a row. A lone -1 is kept, as it may mean no."""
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
    return tuple(dict.fromkeys(int(label) for label in record.labels if label >= 0 or record.labels == (-1,)))


def _rec_files(folder: Path) -> list[str]:
    return [name for name in list_folder(folder)[1] if name.lower().endswith(".rec")]


def _joined(spec: str) -> list[Path]:
    # os.path, because pathlib raises on a name that is too long, as many names joined can be.
    if os.path.exists(spec):  # noqa: PTH110
        return [Path(spec)]
    return [Path(part.strip()) for part in spec.split(";") if part.strip()]


def _indexed(records: list[Record], files: list[Path], idx: Path) -> list[Record]:
    """Return the records that an .idx file lists. Its offsets run through all the files as if they were one."""
    starts = dict(zip(files, itertools.accumulate((file.stat().st_size for file in files), initial=0), strict=False))
    at_offset = {starts[record.path] + record.offset: record for record in records}
    offsets = sorted(set(_read_idx(idx)))
    for offset in offsets:
        if offset not in at_offset:
            raise EvalError(
                f"{idx} lists a record at byte {offset} of {';'.join(map(str, files))}, where none starts. "
                "The .rec is cut, or the index belongs to another."
            )
    return [at_offset[offset] for offset in offsets]


def _require_whole(path: Path) -> None:
    """Refuse a file that was cut between two records, which only the .idx file beside it can show."""
    idx, last = path.with_suffix(".idx"), -1
    with suppress(EvalError):  # Nobody asked for the index, so it may be absent or faulty.
        last = max(_read_idx(idx))
    if last >= path.stat().st_size:
        raise EvalError(f"{path} is cut: {idx} lists a record at byte {last}, past its end. Copy or pack it again.")


def _relabelled(records: list[Record], lst: Path, width: int | None) -> tuple[list[Record], list[str]]:
    rows = _read_lst(lst, width)
    for record in records:
        if record.id not in rows:
            raise EvalError(f"{lst} has no line for record {record.id} of {record.path}. Give the list that packed it.")
    relabelled = [record._replace(labels=rows[record.id][0]) for record in records]
    return relabelled, [rows[record.id][1] for record in records]


def _read_idx(path: Path) -> Iterator[int]:
    """Yield the byte offset of each record in an .idx file."""
    for where, cells in _rows(path):
        offset = whole_number(cells[-1])
        if len(cells) != 2 or offset is None:
            raise EvalError(f"{where} must hold an id and a byte offset, not {cells!r:.100}.")
        yield offset


def _read_lst(path: Path, width: int | None) -> dict[int, tuple[tuple[float, ...], str]]:
    """Return the labels and the path of each record id in a .lst file. A `width` limits the number of labels."""
    rows: dict[int, tuple[tuple[float, ...], str]] = {}
    for where, cells in _rows(path):
        record_id = whole_number(cells[0])
        try:
            labels = tuple(map(float, cells[1:-1][:width]))
        except ValueError:
            labels = ()
        if record_id is None or len(labels) < (width or 1):
            raise EvalError(
                f"{where} must hold an id, {width or 1} label(s) such as 88 or 88.0, and a path, not {cells!r:.100}."
            )
        if rows.setdefault(record_id, (labels, cells[-1]))[0] != labels:
            raise EvalError(f"{where} gives id {record_id} other labels than an earlier line. Keep one of them.")
    return rows


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's place and cells. im2rec writes tabs, but a spreadsheet may change them and add a header."""
    rows, _ = read_table(str(path), read_text(path), delimiters="\t;,")
    started = list(itertools.dropwhile(lambda row: not row.cells[0][:1].isdigit(), rows))
    yield from ((f"{path}, line {row.line},", row.cells) for row in started)
    if not started:
        raise EvalError(f"{path} has no line that starts with a record's id. Give the file that im2rec used or wrote.")
