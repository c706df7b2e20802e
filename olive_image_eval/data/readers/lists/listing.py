"""Turns a list of images and their labels, in any of its file formats, into a source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import PurePath

from olive_image_eval.codes import IMAGES_LEFT_OUT
from olive_image_eval.data import codes
from olive_image_eval.data.columns import index_table, is_label_name
from olive_image_eval.data.files import images_at
from olive_image_eval.data.readers.base import DataPath
from olive_image_eval.data.readers.lists import jsonl, text, xlsx
from olive_image_eval.data.readers.lists.image_root import ImageFinder
from olive_image_eval.data.readers.lists.layout import Layout, find_layout
from olive_image_eval.data.readers.lists.text import names_image
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.data.source import Index, IndexedSource, Source
from olive_image_eval.data.splits import choose_split, is_split_name
from olive_image_eval.data.table import Row
from olive_image_eval.errors import EvalError
from olive_image_eval.findings import Finding
from olive_image_eval.options.data import SourceOptions

_FORMATS = {".csv": text, ".txt": text, ".jsonl": jsonl, ".xlsx": xlsx, ".tsv": text, ".lst": text, ".list": text}
"""For each suffix, the module whose `read_sheets(where, content)` gives the rows of each sheet."""
LIST_SUFFIXES = tuple(_FORMATS)


@dataclass(frozen=True)
class Listing:
    """The rows of one split of a list, each with its file in `root`."""

    where: str
    layout: Layout
    root: Folder
    files: list[str]
    split: str | None
    findings: list[Finding]

    def only(self, keep: Sequence[bool]) -> "Listing":
        """Return the listing with only the rows for which `keep` is true."""
        layout = self.layout._replace(rows=list(compress(self.layout.rows, keep)))
        return replace(self, layout=layout, files=list(compress(self.files, keep)))

    def columns(self) -> dict[str, list[str]]:
        """Return the cells of each column, except the column that names the images."""
        names, rows, image = self.layout.columns, self.layout.rows, self.layout.image
        if self.where.lower().endswith(".lst") and image >= 2 and not self.layout.headed:
            # MXNet's list: an index, the labels, and the path.
            numbered = {names[at]: [row.cell(at) for row in rows] for at in range(image)}
            return {**numbered, "label": [f"[{' '.join(row.cells[1:image])}]" for row in rows]}
        return {name: [row.cell(at) for row in rows] for at, name in enumerate(names) if name and at != image}

    def source(self, label_column: str | None) -> Source:
        """Return the listed images as a source. `label_column` is the value of `--label-column`."""
        self._refuse_twin_columns(label_column)
        index = index_table(self.where, self.files, self.columns(), label_column, headed=self.layout.headed)
        first = self._first_rows(index)
        if len(first) < len(self.files):
            once = self.only([row in first for row in range(len(self.files))])
            repeats = IMAGES_LEFT_OUT(
                f"Rows of {self.where} that repeat an earlier one were left out: {len(self.files) - len(first)}."
            )
            return replace(once, findings=[*self.findings, repeats]).source(label_column)
        index.findings += self.findings
        if "is_valid" in map(str.lower, index.columns):
            index.findings.append(
                codes.TRAINING_ROWS(
                    f"The column is_valid of {self.where} is not read, so its training rows are judged too."
                )
            )
        read_images = images_at([self.root.locate(file) for file in self.files], self.root.path)
        return IndexedSource(self.where, index, read_images, self.split)

    def _refuse_twin_columns(self, label_column: str | None) -> None:
        """Refuse two columns of the same name that may hold the labels, because only the last would be seen."""
        for name, count in Counter(self.layout.columns).items():
            evident = label_column is None and any(map(is_label_name, self.layout.columns))
            if name and count > 1 and (name == label_column or is_label_name(name) or not (evident or label_column)):
                raise EvalError(f"{self.where} has two columns called {name!r}. Rename or remove one.")

    def _first_rows(self, index: Index) -> set[int]:
        """Return the rows that name a file for the first time. A later row with other labels is an error."""
        first: dict[str, int] = {}
        for row, file in enumerate(self.files):
            earlier = first.setdefault(file, row)
            if index.entries[earlier].labels != index.entries[row].labels:
                labels = [label for at in (earlier, row) for label in index.entries[at].labels]
                both = "|".join(index.class_names[label] if index.class_names else str(label) for label in labels)
                raise EvalError(
                    f"Lines {self.layout.rows[earlier].line} and {self.layout.rows[row].line} of {self.where} give "
                    f"{file} different labels. Keep one, or write both on one line: {both}."
                )
        return set(first.values())


def read(given: DataPath, options: SourceOptions) -> Source:
    """Open a list that was given to `--data`."""
    listing = read_listing(Folder(given.folder), given.names[0], options)
    if options.split is not None and listing.split is None:
        choose_split(listing.where, [], options.split)
    return listing.source(options.label_column)


def read_listing(folder: Folder, name: str, options: SourceOptions) -> Listing:
    """Read a list and find its images. If the list has splits, only the rows of `--split` are kept."""
    where = str(folder.path / name)
    module = _FORMATS[PurePath(name).suffix.lower()]
    rows, sheet = _sheet(where, module.read_sheets(where, folder.read_list(name)), options.split)
    finder = ImageFinder(folder, name, options.image_root)
    layout = find_layout(where, rows, finder, options.image_column)
    rows, split = _rows_of_split(where, layout, None if sheet else options.split)
    root, files, findings = finder.resolve([layout.name(row) for row in rows], split or sheet)
    return Listing(where, layout._replace(rows=rows), root, files, sheet or split, findings)


def _sheet(where: str, sheets: dict[str, list[Row]], wanted: str | None) -> tuple[list[Row], str | None]:
    """Return the rows of the sheet that lists images. Several such sheets are splits, and its name is returned too."""
    filled = {name.lower(): rows for name, rows in sheets.items() if rows}
    lists = {name: rows for name, rows in filled.items() if any(map(names_image, rows))} or filled
    if len(lists) < 2 and (wanted or "").lower() not in set(lists) - {""}:
        return next(iter(lists.values()), []), None
    name = choose_split(f"{where}, whose sheets count as splits,", lists, wanted and wanted.lower())
    return lists[name], name


def _holds_splits(name: str, column: int, rows: Sequence[Row]) -> bool:
    could = name.lower() in ("set", "subset", "dataset", "partition", "fold", "usage")
    return name.lower() == "split" or (could and all(is_split_name(row.cell(column)) for row in rows))


def _rows_of_split(where: str, layout: Layout, wanted: str | None) -> tuple[list[Row], str | None]:
    rows = layout.rows
    column = next((at for at, name in enumerate(layout.columns) if _holds_splits(name, at, rows)), None)
    splits = sorted({row.cell(column).lower() for row in rows} - {""})
    if not splits:
        return rows, None
    for row in rows:
        if not row.cell(column):
            raise EvalError(f"Line {row.line} of {where} has no split. Fill it in: {', '.join(splits)}.")
    split = choose_split(where, splits, wanted and wanted.lower())
    return [row for row in rows if row.cell(column).lower() == split], split
