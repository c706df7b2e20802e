"""Reads a list file of any format into rows, and joins lists that refer to images by number.

CUB-200 and NABirds number their images in `images.txt`. Their labels and their splits are in other files, whose rows
start with those numbers.
"""

import re
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from olive_image_eval.data.columns import is_label_name
from olive_image_eval.data.entries import whole_number
from olive_image_eval.data.files import is_image_name
from olive_image_eval.data.readers.lists import json_lists, text, xlsx
from olive_image_eval.data.readers.lists.image_root import children_or_none
from olive_image_eval.data.readers.lists.names import (
    is_lists_folder,
    is_named_for_labels,
    is_split_table,
    split_of,
    stem,
)
from olive_image_eval.data.readers.lists.text import names_image
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.data.source import plain_name
from olive_image_eval.data.table import Row
from olive_image_eval.errors import EvalError

LIST_SUFFIXES = (".csv", ".txt", ".json", ".xlsx", ".jsonl", ".tsv", ".lst", ".list")

_KEY = re.compile(r"(image|img|file|photo)?_?(id|no|number)")
_NUMBERING = re.compile(
    r"(image|file|photo|picture|path)s?(_?(list|name|path|id|index)s?)?|index|metadata", re.IGNORECASE
)


class ListFile(NamedTuple):
    """The content of a list file."""

    sheets: dict[str, list[Row]]
    """The rows of each sheet. A format without sheets has one, whose name is empty."""
    class_names: dict[int, str] = {}
    """The name of each class number, where the dataset gives them."""


class _Numbering(NamedTuple):
    """A list that gives each image a number or id."""

    images: dict[str, list[str]]
    """For each number, the image's path followed by the row's further cells."""
    further_columns: list[str]
    """The names of those cells. Without a header there are none."""


def _lists_in(folder: Folder) -> list[str]:
    """Return the names of a folder's files that have the suffix of a list."""
    return [name for name in children_or_none(folder)[1] if name.lower().endswith(LIST_SUFFIXES)]


def read_list_file(folder: Folder, name: str) -> ListFile:
    """Read a list. If its rows start with the numbers that another list gives the images, they get the paths."""
    file = _read(folder, name)
    rows = _only_sheet(file)
    if _NUMBERING.fullmatch(stem(name)):
        return _with_labels(folder, name, _numbering(rows)) or file
    if _may_refer_by_number(name) and rows and not any(map(names_image, rows)):
        for place in [folder, folder.parent()] if is_lists_folder(folder.path.absolute().name) else [folder]:
            for other in filter(lambda other: _NUMBERING.fullmatch(stem(other)), _lists_in(place)):
                if joined := _with_paths(folder, name, rows, _numbering(_rows_or_none(place, other))):
                    return joined
    return file


def _read(folder: Folder, name: str) -> ListFile:
    where, content, suffix = str(folder.path / name), folder.read_list(name), PurePath(name).suffix.lower()
    if suffix == ".json":
        return ListFile(*json_lists.read_document(where, content))
    return ListFile(
        {".jsonl": json_lists.read_lines, ".xlsx": xlsx.read_sheets}.get(suffix, text.read_sheets)(where, content)
    )


def _only_sheet(file: ListFile) -> list[Row]:
    """Return the rows of a file that has one sheet. A column that is headed like `image_id` is moved to the front."""
    sheets = [rows for rows in file.sheets.values() if rows]
    rows = sheets[0] if len(sheets) == 1 else []
    header = next((row.cells for row in rows[:5] if row.cells[1:]), [])
    key = next((at for at, name in enumerate(header) if _KEY.fullmatch(plain_name(name))), 0)
    return [Row.of(row.line, [row.cell(key), *row.cells[:key], *row.cells[key + 1 :]]) for row in rows] if key else rows


def _rows_or_none(folder: Folder, name: str) -> list[Row]:
    """Return the rows of a file that nobody asked for, or no rows if it is no readable list."""
    with suppress(EvalError):
        return _only_sheet(_read(folder, name))
    return []


def _may_refer_by_number(name: str) -> bool:
    return is_named_for_labels(name) or is_split_table(name) or bool(split_of(name))


def _key(cell: str) -> str:
    number = whole_number(cell)
    return cell if number is None else str(number)


def _numbering(rows: list[Row]) -> _Numbering:
    """Return the images by their numbers. There are none unless every row of images starts with a number of its own."""
    first = next((at for at, row in enumerate(rows) if names_image(row)), 0)
    header = rows[first - 1].cells[1:] if first and rows[first - 1].cells[1:] else []
    images, column = {}, 0
    for row in filter(names_image, rows):
        # A path may hold spaces, so the text reader has left a number before it in the same cell.
        key, *rest = row.cells if row.cells[1:] else row.cells[0].split(maxsplit=1)
        if not any(map(is_image_name, rest)) or is_image_name(key) or _key(key) in images:
            return _Numbering({}, [])
        column = list(map(is_image_name, rest)).index(True)
        images[_key(key)] = [rest.pop(column), *(rest if header else ())]
    return _Numbering(images, header[:column] + header[column + 1 :])


def _with_paths(folder: Folder, name: str, rows: list[Row], numbering: _Numbering) -> ListFile | None:
    """Return the rows with each image's number replaced by its path, or None if they start with something else.

    The file of all labels also gets the numbering's further columns, and a row for each image that it leaves out.
    """
    images = numbering.images
    known = [at for at, row in enumerate(rows) if _key(row.cells[0]) in images]
    # A labels.txt of a few numbered lines holds the names of the classes.
    if len(known) <= len(rows) / 2 or (_holds_all_labels(name) and len(known) <= len(images) / 2):
        return None
    first = next(at for at, row in enumerate(rows) if at == known[0] or whole_number(row.cells[0]) is not None)
    body, width = rows[first:], max(len(row.cells) for row in rows[first:])
    if unknown := next((row for row in body if _key(row.cells[0]) not in images), None):
        raise EvalError(
            f"Line {unknown.line} of {folder.path / name} is for the image {unknown.cells[0][:80]!r}, but the list of "
            "images has no such number. Correct or remove the line."
        )
    header = rows[first - 1].cells[1:] if first else []
    if not header and width == 2:
        is_cub = stem(name).lower() == "train_test_split" and {_key(row.cell(1)) for row in body} <= {"0", "1"}
        header = ["is_training_image"] if is_cub else ["split"] if is_split_table(name) else ["label"]
    further = numbering.further_columns if header and _holds_all_labels(name) else []
    if _holds_all_labels(name):
        labelled = {_key(row.cells[0]) for row in body}
        body += [Row.of(0, [key]) for key in images if key not in labelled]
    joined = [Row.of(0, ["path", *header, *further])] if header else []
    for row in body:
        path, *cells = images[_key(row.cells[0])]
        own = map(row.cell, range(1, max(width, len(header) + 1)))
        joined.append(Row.of(row.line, [path, *own, *cells[: len(further)]]))
    return ListFile({"": joined}, _numbered_classes(folder))


def _with_labels(folder: Folder, name: str, numbering: _Numbering) -> ListFile | None:
    """Return the list that numbers the images, joined with the file of their labels. None leaves the list as it is."""
    if not numbering.images or any(map(is_label_name, numbering.further_columns)):
        return None
    joined = {}
    for other in _lists_in(folder):
        rows = _rows_or_none(folder, other) if other != name and _may_refer_by_number(other) else []
        if any(map(names_image, rows)):
            continue
        if file := _with_paths(folder, other, rows, numbering):
            joined[other] = file
        elif _holds_all_labels(other) and not other.lower().endswith((".txt", ".json")):  # Those may name the classes.
            raise EvalError(
                f"{folder.path / other} seems to hold the labels for {name}, but cannot be joined to it. Start each "
                "of its rows with the image's number, or move it away."
            )
    labels = list(filter(_holds_all_labels, joined))
    if len(labels) > 1:
        raise EvalError(f"Both {labels[0]} and {labels[1]} label the images of {folder.path / name}. Give --data one.")
    if labels or not joined:
        return joined[labels[0]] if labels else None
    # Only split files refer to the numbers, which must not be taken for labels.
    rows = [Row.of(line, cells) for line, cells in enumerate(numbering.images.values(), 1)]
    return ListFile({"": [Row.of(0, ["path", *numbering.further_columns]), *rows]})


def _holds_all_labels(name: str) -> bool:
    return is_named_for_labels(name) and not split_of(name)


def _numbered_classes(folder: Folder) -> dict[int, str]:
    """Return the names in a `classes.txt` whose lines are a number and a name."""
    files = [name for name in _lists_in(folder) if stem(name).lower() == "classes"]
    pairs = [(whole_number(row.cells[0]), row.cells[1:]) for name in files[:1] for row in _rows_or_none(folder, name)]
    return {number: " ".join(words) for number, words in pairs if number is not None and words}
