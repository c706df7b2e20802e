"""The text files beside a .rec: the .idx of offsets, and the .lst of labels."""

from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from olive_image_eval.data.entries import whole_number
from olive_image_eval.data.files import read_text
from olive_image_eval.data.table import read_table
from olive_image_eval.errors import EvalError


class Listed(NamedTuple):
    labels: tuple[float, ...]
    path: str


def read_idx(path: Path) -> Iterator[int]:
    for where, cells in _rows(path):
        offset = whole_number(cells[-1])
        if len(cells) != 2 or offset is None:
            raise EvalError(f"{where} must hold an id and a byte offset, not {cells!r:.100}.")
        yield offset


def read_lst(path: Path, width: int | None) -> dict[int, Listed]:
    """The first `width` labels of each id, or all of them."""
    rows: dict[int, Listed] = {}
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
        if rows.setdefault(record_id, Listed(labels, cells[-1])).labels != labels:
            raise EvalError(f"{where} gives id {record_id} other labels than an earlier line. Keep one of them.")
    return rows


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """im2rec writes tabs and nothing else. A spreadsheet may have changed those, and added a title or a header."""
    rows, _ = read_table(str(path), read_text(path), delimiters="\t;,")
    started = list(dropwhile(lambda row: not row.cells[0][:1].isdigit(), rows))
    yield from ((f"{path}, line {row.line},", row.cells) for row in started)
    if not started:
        raise EvalError(f"{path} has no line that starts with a record's id. Give the file that im2rec used or wrote.")
