"""Reads lists that are plain text: CSV, TSV, and lines of a path and a label."""

import re
from collections.abc import Sequence

from olive_image_eval.data.columns import is_label_name
from olive_image_eval.data.entries import whole_number
from olive_image_eval.data.files import IMAGE_SUFFIXES, decode_text, is_image_name
from olive_image_eval.data.table import Row, read_table
from olive_image_eval.errors import EvalError

_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
NAMES_IMAGE = re.compile(rf"\w(?:{_SUFFIX})\b", re.IGNORECASE)
# The path may hold spaces, and so may the label: the extension is what parts them.
_PATH_THEN_LABEL = re.compile(rf'"?(.*?(?:{_SUFFIX}))"?(?:\s+"?(.*?)"?)?', re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def read_sheets(where: str, content: bytes) -> dict[str, list[Row]]:
    """Return the file's rows as one unnamed sheet, without comment lines."""
    text = decode_text(where, content)
    rows, delimiter = read_table(where, text, is_data=names_image, split_at_spaces=_path_and_rest)
    for row in rows:
        if any(NAMES_IMAGE.search(cell.partition("\n")[2]) or cell.count("\n") > len(rows) + 1 for cell in row.cells):
            raise EvalError(f"Line {row.line} of {where} opens a quote that swallows the rows after it. Close it.")
    rows = [row for row in rows if not row.cells[0].startswith("#") or row.cells[0] == "#" or names_image(row)]
    return {"": _with_columns(rows) if delimiter == " " else rows}


def names_image(row: Row) -> bool:
    """Tell whether any cell of a row ends in the suffix of an image format."""
    return any(map(is_image_name, row.cells))


def _path_and_rest(line: str) -> list[str]:
    if line.startswith("#") and not NAMES_IMAGE.search(line):
        return []
    match = _PATH_THEN_LABEL.fullmatch(line.strip())
    return [match[1], match[2] or ""] if match else line.split(maxsplit=1)


def _with_columns(rows: list[Row]) -> list[Row]:
    """Split the words after each path into columns, unless they are one class name or a set of labels."""
    body = [row for row in rows if names_image(row)] or rows
    rests = [row.cell(1).split() for row in body]
    header = rows[rows.index(body[0]) - 1] if body and body[0] is not rows[0] else None
    widths = set(map(len, rests))
    if len(widths) == 1 and max(widths) > 1 and (_are_numbers_in_columns(rests) or _heads(header, rests)):
        return [Row.of(row.line, [row.cells[0], *row.cell(1).split()]) for row in rows]
    if _are_numbered_names(rests):
        return [Row.of(row.line, [row.cells[0], *row.cell(1).split(maxsplit=1)]) for row in rows]
    return rows


def _heads(header: Row | None, rests: Sequence[list[str]]) -> bool:
    names = header.cell(1).split() if header else []
    return len(names) == len(rests[0]) and (
        any(map(is_label_name, names)) or _NUMBER.fullmatch(rests[0][-1]) is not None
    )


def _are_numbers_in_columns(rests: Sequence[list[str]]) -> bool:
    """Tell whether the numbers after the paths are columns, given that every row has equally many.

    Sets of labels rarely have the same size in every row, unless it is two, and they never hold a label twice.
    """
    body = rests[1:] or rests
    if not all(_NUMBER.fullmatch(word) for rest in body for word in rest[1:]):
        return False
    if any(whole_number(word) is None for rest in body for word in rest[1:]):
        return True  # A score or a share is neither a class nor part of its name.
    if not all(_NUMBER.fullmatch(rest[0]) for rest in body):
        return len(rests[0]) > 2 and len(rests[0]) % 4 != 1  # A name and boxes are read as one cell.
    return len(rests[0]) > 2 or any(len(set(rest)) < len(rest) for rest in rests)


def _are_numbered_names(rests: Sequence[list[str]]) -> bool:
    """Tell whether the labels look like `3 cat`. The numbers must include 0 or 1, since `30 limit` may be a name."""
    numbers = [whole_number(rest[0]) if rest[1:] and not _NUMBER.fullmatch(rest[1]) else None for rest in rests]
    return None not in numbers and not {0, 1}.isdisjoint(numbers)
