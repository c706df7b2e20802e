"""A list of labels, such as `to-label.csv`. People edit it, so it is written back with everything that they added."""

import csv
import io
from dataclasses import dataclass, field
from pathlib import Path

from olive_image_eval.atomic import replacing
from olive_image_eval.data.files import read_bytes, read_text
from olive_image_eval.data.table import read_table
from olive_image_eval.errors import EvalError

LIST_FILE, KEPT_FILE = "to-label.csv", "kept-labels.csv"
COLUMNS = ("id", "label", "answers", "image_sha256")

Cells = dict[str | int, str]
"""One row. Our own columns are keyed by their names, and those that people added by their positions."""


@dataclass
class LabelList:
    """The rows of a list, and how its file is laid out."""

    rows: list[Cells] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """The line of the file that each row was read from."""
    columns: list[str | int] = field(default_factory=lambda: [*COLUMNS])
    top: list[list[str]] = field(default_factory=lambda: [[*COLUMNS]])
    """Any title rows, and then the heading."""
    delimiter: str = ","

    @classmethod
    def read(cls, path: Path) -> "LabelList":
        """Read a CSV file, or the first sheet of a workbook that has the columns `id` and `label`."""
        if path.suffix.lower() == ".xlsx":
            from olive_image_eval.data.readers.lists.xlsx import read_sheets

            tables, delimiter = list(read_sheets(str(path), read_bytes(path)).values()), ","
        else:
            table, delimiter = read_table(str(path), read_text(path), delimiters="\t;,")
            tables = [table]
        for table in tables:
            for at, heading in enumerate(table):
                names = [cell.lower() for cell in heading.cells]
                if {"id", "label"} <= {*names}:
                    ours = {names.index(name): name for name in COLUMNS if name in names}
                    lacking = [name for name in COLUMNS if name not in names]
                    places = range(max(len(row.cells) for row in table[at:]))
                    columns = [*(ours.get(place, place) for place in places), *lacking]
                    rows = [{key: row.cell(place) for place, key in enumerate(columns)} for row in table[at + 1 :]]
                    top = [*(row.cells for row in table[:at]), [*map(heading.cell, places), *lacking]]
                    return cls(rows, [row.line for row in table[at + 1 :]], columns, top, delimiter)
        raise EvalError(f"--new-labels: {path} has no heading with the columns id and label. Fill in {LIST_FILE}.")

    def write(self, path: Path, rows: list[Cells]) -> None:
        """Write these rows in the list's layout. A file that already holds them is left alone, as it may be open."""
        if rows == self.rows and path.exists():
            return
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerows([*self.top, *([row.get(key, "") for key in self.columns] for row in rows)])
        with replacing(path) as scratch:  # The byte-order mark makes Excel read the names as UTF-8.
            scratch.write_bytes(text.getvalue().encode("utf-8-sig", errors="backslashreplace"))
