"""Splits delimited text into rows, however a spreadsheet, an editor or a script saved it."""

import contextlib
import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from olive_image_eval.errors import EvalError

SAMPLE_ROWS = 100


class Row(NamedTuple):
    """One row of a table, with the number of the line on which it starts."""

    line: int
    cells: list[str]
    """The cells without surrounding spaces. Empty cells at the end are left out."""
    width: int
    """The number of cells, including the empty ones at the end."""

    @classmethod
    def of(cls, line: int, cells: Iterable[str]) -> "Row":
        """Make a row from cells as they were read."""
        trimmed = [cell.strip() for cell in cells]
        width = len(trimmed)
        while trimmed and not trimmed[-1]:
            trimmed.pop()
        return cls(line, trimmed, width)

    def cell(self, column: int | None) -> str:
        """Return the cell in a column, or an empty text if the row has none there."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_table(
    where: str,
    text: str,
    *,
    delimiters: str = "\t;,| ",
    is_data: Callable[[Row], bool] | None = None,
    split_at_spaces: Callable[[str], list[str]] | None = None,
) -> tuple[list[Row], str]:
    """Return the rows that are not empty, and the delimiter, which is the one that splits most of the first rows.

    If `is_data` is given, only the rows that it accepts count in that choice. `split_at_spaces` splits a line whose
    cells may hold unquoted spaces.
    """

    def rows(delimiter: str) -> Iterator[Row]:
        return _rows(where, text, delimiter, split_at_spaces if delimiter == " " else None)

    def fit(delimiter: str) -> tuple[int, float]:
        sample: list[Row] = []
        with contextlib.suppress(EvalError):  # Under the wrong delimiter, a quote may never close.
            sample.extend(islice(rows(delimiter), SAMPLE_ROWS))
        data = list(filter(is_data, sample)) if is_data else []
        parted = sum(len(row.cells) > 1 for row in data or sample)
        # Titles and names contain spaces too, so a space must split twice as many rows to be chosen.
        return len(data), parted / 2 if delimiter == " " else parted

    delimiter = max(delimiters, key=fit)
    return list(rows(delimiter)), delimiter


def _rows(where: str, text: str, delimiter: str, split: Callable[[str], list[str]] | None) -> Iterator[Row]:
    # Trailing tabs are kept, because they may delimit empty cells.
    lines = (line.rstrip("\n ") + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 0
    try:
        for record in map(split, lines) if split else reader:
            line += 1
            row = Row.of(line, record)
            if row.cells:
                yield row
            line = max(line, reader.line_num)
    except csv.Error as error:
        raise EvalError(f"Line {line + 1} of {where} is not a row of a table: {error}. Check its quotes.") from None
