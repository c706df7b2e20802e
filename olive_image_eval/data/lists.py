"""CSV, TSV and `path label` lists, as spreadsheets, editors and scripts save them. Paths start at the list."""

import csv
import io
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from olive_image_eval.data.columns import find_label_column, named_column, only_column
from olive_image_eval.data.entries import make_entries
from olive_image_eval.data.files import IMAGE_SUFFIXES, FileSource, exists, is_image_name, read_text
from olive_image_eval.data.source import Source
from olive_image_eval.data.splits import choose_split, is_split_name
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

# The path may hold spaces, and so may the label: the extension is what parts them.
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_PATH_THEN_LABEL = re.compile(rf'"?(.*?(?:{_SUFFIX}))"?(?:\s+"?(.*?)"?)?', re.IGNORECASE)
_NAMES_IMAGE = re.compile(rf"\w(?:{_SUFFIX})\b", re.IGNORECASE)
_MISTYPED_PATH = re.compile(r"\S+\.(?!csv|tsv|txt|xls|path|name|file)[a-z]{2,4}", re.IGNORECASE)
_SAMPLE_ROWS = 100


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def open_list(path: Path, options: SourceOptions) -> Source:
    header, rows = _table(path)
    columns = _column_names(header, rows)
    image = _image_column(path, columns, rows, options.image_column)
    _check_rows(path, header, rows, image)
    rows, split = _rows_of_split(path, columns, rows, options.split)

    labels: dict[str, tuple[int, str]] = {}
    for row, label in zip(rows, _label_cells(path, columns, rows, image, options.label_column), strict=True):
        name = row.cell(image).replace("\\", "/")
        line, earlier = labels.setdefault(name if "://" in name else posixpath.normpath(name), (row.line, label))
        if earlier != label:
            raise EvalError(
                f"Lines {line} and {row.line} of {path} give {name} different labels. "
                f"Keep one, or write both on one line: {earlier}|{label}."
            )
    names = list(labels)
    if not any(exists(path.parent / name) for name in names):
        raise EvalError(
            f"None of the images in {path} exists, such as {names[0]}. "
            f"Paths start at the list's folder, {path.absolute().parent}."
        )
    entries, class_names = make_entries(str(path), names, [label for _, label in labels.values()])
    source = FileSource(str(path), entries, class_names, names, path.parent)
    source.split = split
    first_lines = {line for line, _ in labels.values()}
    kept = [row for row in rows if row.line in first_lines]
    source.columns = {name: [row.cell(at) for row in kept] for at, name in enumerate(columns) if name and at != image}
    if "is_valid" in map(str.lower, columns):
        source.warnings.append(f"The column is_valid of {path} is not read, so its training rows are judged too.")
    if len(names) < len(rows):
        source.warnings.append(f"Rows of {path} that repeat an earlier one were left out: {len(rows) - len(names)}.")
    return source


def _table(path: Path) -> tuple[_Row | None, list[_Row]]:
    """The header, if there is one, and the rows from the first that names an image."""
    text = read_text(path)
    delimiter = max(("\t", ";", ",", "|", " "), key=lambda mark: _fit(path, text, mark))
    rows = list(_rows(path, text, delimiter, strict=True))
    first = next((at for at, row in enumerate(rows) if any(map(is_image_name, row.cells))), None)
    if first is None:
        raise EvalError(
            f"{path} names no image files. "
            "A list has a row for each image: its path, with the extension, and its label."
        )
    above, body = rows[:first], rows[first:]
    image = next(at for at, cell in enumerate(body[0].cells) if is_image_name(cell))
    for row in above:
        # An image with a mistyped extension or separator must not pass for a title or a header.
        if _NAMES_IMAGE.search(" ".join(row.cells)) or _MISTYPED_PATH.fullmatch(row.cell(image)):
            raise _not_an_image(path, row, image)
    # A title fills one cell, and a header one for each column.
    width = min(2, max(len(row.cells) for row in body))
    header = above[-1] if above and above[-1].cell(image) and len(above[-1].cells) >= width else None
    return header, [row for row in body if header is None or row.cells != header.cells]


def _fit(path: Path, text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows name an image under this delimiter, and how many of those have more to say."""
    rows = [row for row in islice(_rows(path, text, delimiter), _SAMPLE_ROWS) if any(map(is_image_name, row.cells))]
    return len(rows), sum(len(row.cells) > 1 for row in rows)


def _rows(path: Path, text: str, delimiter: str, *, strict: bool = False) -> Iterator[_Row]:
    lines = (line.rstrip() + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 0
    try:
        for record in map(_split_at_space, lines) if delimiter == " " else reader:
            line += 1
            cells = [cell.strip() for cell in record]
            if strict and any(_NAMES_IMAGE.search(cell.partition("\n")[2]) for cell in cells):
                raise EvalError(f"Line {line} of {path} opens a quote that swallows the rows after it. Close it.")
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (cells[0].startswith("#") and not any(map(is_image_name, cells))):
                yield _Row(line, cells)
            line = max(line, reader.line_num)
    except csv.Error as error:
        if strict:
            raise EvalError(f"Line {line + 1} of {path} is not a row of a table: {error}. Check its quotes.") from None


def _split_at_space(line: str) -> list[str]:
    match = _PATH_THEN_LABEL.fullmatch(line.strip())
    return [match[1], match[2] or ""] if match else line.split(maxsplit=1)


def _column_names(header: _Row | None, rows: Sequence[_Row]) -> list[str]:
    """Without a header, columns go by their numbers from 1."""
    return header.cells if header else [str(number + 1) for number in range(max(len(row.cells) for row in rows))]


def _image_column(path: Path, columns: list[str], rows: Sequence[_Row], wanted: str | None) -> int:
    if wanted is not None:
        return columns.index(named_column(str(path), columns, wanted, "image_column"))
    found = sorted({at for at, cell in enumerate(rows[0].cells[: len(columns)]) if is_image_name(cell)})
    only_column(str(path), [columns[at] for at in found], "image_column")
    return found[0]


def _check_rows(path: Path, header: _Row | None, rows: Sequence[_Row], image: int) -> None:
    for row in rows:
        if not is_image_name(row.cell(image)):
            raise _not_an_image(path, row, image)
        if header and len(row.cells) > len(header.cells):
            raise EvalError(
                f"Line {row.line} of {path} has {len(row.cells)} cells under a header of {len(header.cells)}. "
                "Name every column, and quote a label that holds the separator."
            )


def _not_an_image(path: Path, row: _Row, image: int) -> EvalError:
    return EvalError(
        f"Line {row.line} of {path} has {row.cell(image)[:80]!r} where the path of an image (.jpg, .png and the like) "
        "belongs. Correct or remove the line."
    )


def _holds_splits(name: str, column: int, rows: Sequence[_Row]) -> bool:
    could = name.lower() in ("set", "subset", "dataset", "partition", "fold", "usage")
    return name.lower() == "split" or (could and all(is_split_name(row.cell(column)) for row in rows))


def _rows_of_split(
    path: Path, columns: Sequence[str], rows: list[_Row], wanted: str | None
) -> tuple[list[_Row], str | None]:
    column = next((at for at, name in enumerate(columns) if _holds_splits(name, at, rows)), None)
    splits = sorted({row.cell(column).lower() for row in rows} - {""})
    if not splits and wanted is None:
        return rows, None
    for row in rows:
        if splits and not row.cell(column):
            raise EvalError(f"Line {row.line} of {path} has no split. Fill it in: {', '.join(splits)}.")
    split = choose_split(str(path), splits, wanted and wanted.lower())
    return [row for row in rows if row.cell(column).lower() == split], split


def _label_cells(path: Path, columns: list[str], rows: Sequence[_Row], image: int, wanted: str | None) -> list[str]:
    if path.suffix.lower() == ".lst" and image >= 2 and wanted is None:
        # MXNet's list: an index, the labels, and the path.
        return [" ".join(row.cells[1:image]) for row in rows]
    others = [name for at, name in enumerate(columns) if at != image and (wanted or any(row.cell(at) for row in rows))]
    label = find_label_column(str(path), others, wanted)
    if label is not None and Counter(columns)[label] > 1:
        raise EvalError(f"{path} has two columns called {label!r}. Rename or remove one.")
    column = None if label is None else columns.index(label)
    return [row.cell(column) for row in rows]
