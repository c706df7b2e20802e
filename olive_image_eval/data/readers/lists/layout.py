"""Finds the header of a list, its rows of images, and the column that names them."""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from olive_image_eval.data.columns import is_label_name, is_path_name, require_one_column
from olive_image_eval.data.files import is_image_name
from olive_image_eval.data.readers.lists.image_root import NoImagesError, evenly_spaced
from olive_image_eval.data.readers.lists.text import NAMES_IMAGE, names_image
from olive_image_eval.data.source import find_column, plain_name
from olive_image_eval.data.table import Row
from olive_image_eval.errors import EvalError

_MISTYPED_PATH = re.compile(r"\S+\.(?!csv|tsv|txt|xls|path|name|file)[a-z]{2,4}", re.IGNORECASE)
_ID = re.compile(r"((image|img|file)_?)?(id|name)(_code)?")


class Layout(NamedTuple):
    """The columns of a list and its rows of images, without titles and headers."""

    columns: list[str]
    """The names of the columns. Without a header, they are the numbers from 1."""
    headed: bool
    rows: list[Row]
    image: int
    """The position of the column that names the images."""

    def name(self, row: Row) -> str:
        """Return the path or id of a row's image, with forward slashes."""
        return _slashed(row.cell(self.image))

    def cells(self) -> dict[str, list[str]]:
        """Return the cells of each named column, except the column that names the images."""
        wanted = {name: at for at, name in enumerate(self.columns) if name and at != self.image}
        return {name: [row.cell(at) for row in self.rows] for name, at in wanted.items()}


def find_layout(
    where: str, rows: list[Row], is_image: Callable[[str], bool], wanted: str | None, masks: str | None = None
) -> Layout:
    """Find the header, the rows of images and the image column. `wanted` is the value of `--image-column`.

    `is_image` tells whether an id without an extension belongs to an image. `masks` is the value of `--mask-column`.
    """
    first = next((at for at, row in enumerate(rows) if names_image(row)), None)
    if first is None:
        first, candidates = _find_ids(where, rows, is_image)
    else:
        candidates = [at for at, cell in enumerate(rows[first].cells) if is_image_name(cell)]
    above, body, image = rows[:first], rows[first:], candidates[0]
    for row in above:
        # An image with a mistyped extension or separator must not pass for a title or a header.
        if NAMES_IMAGE.search(" ".join(row.cells)) or _MISTYPED_PATH.fullmatch(row.cell(image)):
            raise _not_an_image(where, row, image)
    # A title fills one cell, and a header one for each column.
    width = max(len(row.cells) for row in body)
    header = above[-1] if above and above[-1].cell(candidates[-1]) and len(above[-1].cells) >= min(2, width) else None
    if above[1:] and _is_plainly_header(above[-2], width) and not _is_plainly_header(above[-1], width):
        # A row of units, or one without its image, must not hide the header above it.
        raise _not_an_image(where, above[-1], image)
    body = [row for row in body if header is None or row.cells != header.cells]
    columns = header.cells if header else [str(number + 1) for number in range(width)]

    if masks is not None:
        masks = find_column(where, columns, masks, "--mask-column")
    if wanted is not None:
        image = columns.index(find_column(where, columns, wanted, "--image-column"))
    elif found := {columns[at]: at for at in candidates if at < len(columns) and columns[at] != masks}:
        ids = [] if names_image(body[0]) else [n for n in found if is_path_name(n) or _ID.fullmatch(plain_name(n))]
        image = found[
            require_one_column(where, ids or [n for n in found if not is_label_name(n)] or [*found], "image_column")
        ]
    _check_rows(where, header, body, image)
    return Layout(columns, header is not None, body, image)


def _find_ids(where: str, rows: Sequence[Row], is_image: Callable[[str], bool]) -> tuple[int, list[int]]:
    """Return the first row of images and the columns that may name them, in a list of ids without extensions.

    Only a look at the files can tell such ids from other cells.
    """
    sample = evenly_spaced(rows)
    candidates = []
    for column in range(max((len(row.cells) for row in sample), default=0)):
        cells = [row.cell(column) for row in sample if row.cell(column)]
        # Class numbers may match files too, such as 3.png, but they repeat.
        known = [name for name in map(_slashed, cells) if is_image(name)] if len(set(cells)) > len(cells) / 2 else []
        # An id such as `cat/0042` does not match a file by chance, so one is enough.
        if len(known) > len(cells) / 4 or any("/" in name for name in known):
            candidates.append(column)
    if not candidates:
        raise NoImagesError(
            f"{where} names no image files. A list has a row for each image: its path or id, and its label. "
            "If the ids lack an extension, name the images' folder with --image-root."
        )
    column = candidates[0]
    first = next(at for at, row in enumerate(rows) if row.cell(column) and is_image(_slashed(row.cell(column))))
    # Earlier rows whose id contains a digit are data with a missing file, and not a header.
    while first and re.search(r"[0-9]", rows[first - 1].cell(column)) and _as_wide(rows[first - 1], rows[first]):
        first -= 1
    return first, candidates


def _as_wide(row: Row, other: Row) -> bool:
    # pandas names its index column `Unnamed: 0`, which is a header despite the digit.
    return len(row.cells) >= min(2, len(other.cells)) and plain_name(row.cells[0]) != "unnamed:_0"


def _is_plainly_header(row: Row, width: int) -> bool:
    return len(row.cells) >= max(width, 2) and any(is_label_name(cell) or is_path_name(cell) for cell in row.cells)


def _check_rows(where: str, header: Row | None, rows: Sequence[Row], image: int) -> None:
    with_extension = any(is_image_name(row.cell(image)) for row in rows)
    for row in rows:
        if not (is_image_name(row.cell(image)) if with_extension else row.cell(image)):
            raise _not_an_image(where, row, image)
        if header and len(row.cells) > len(header.cells):
            raise EvalError(
                f"Line {row.line} of {where} has {len(row.cells)} cells under a header of {len(header.cells)}. "
                "Name every column, and quote a label that holds the separator."
            )


def _not_an_image(where: str, row: Row, image: int) -> EvalError:
    return EvalError(
        f"Line {row.line} of {where} has {row.cell(image)[:80]!r} where the path of an image (.jpg, .png and the like) "
        "belongs. Correct or remove the line."
    )


def _slashed(cell: str) -> str:
    name = cell.replace("\\", "/")
    return name if "://" in name or not name else posixpath.normpath(name)
