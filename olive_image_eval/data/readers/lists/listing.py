"""Turns a list of images and their labels, in any of its file formats, into a source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

from olive_image_eval.codes import IMAGES_LEFT_OUT
from olive_image_eval.data import codes
from olive_image_eval.data.columns import index_table, is_label_name, splits_in_columns
from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.files import images_at, is_image_name
from olive_image_eval.data.readers.base import DataPath
from olive_image_eval.data.readers.boxes.column import object_columns
from olive_image_eval.data.readers.lists.image_root import ImageFinder, children_or_none
from olive_image_eval.data.readers.lists.layout import Layout, find_layout
from olive_image_eval.data.readers.lists.list_file import read_list_file
from olive_image_eval.data.readers.lists.names import is_generic_folder, split_of
from olive_image_eval.data.readers.lists.split_files import choose_from_split_files
from olive_image_eval.data.readers.lists.text import names_image
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.data.source import Entry, Index, IndexedSource, Source
from olive_image_eval.data.splits import RowSplits, choose_rows, choose_split, is_split_name, same_split
from olive_image_eval.data.table import Row
from olive_image_eval.errors import EvalError
from olive_image_eval.findings import Finding
from olive_image_eval.options.data import SourceOptions


@dataclass(frozen=True)
class Listing:
    """The rows of one split of a list, each with its file in `root`."""

    where: str
    layout: Layout
    root: Folder
    files: list[str]
    split: str | None
    findings: list[Finding]
    class_names: dict[int, str]
    """The name of each class number, where the dataset gives them."""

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
        return self.layout.cells()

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
        if index.class_names is None and self.class_names:
            self._name_classes(index)
        read_images = images_at([self.root.locate(file) for file in self.files], self.root.path)
        return IndexedSource(self.where, index, read_images, self.split)

    def _name_classes(self, index: Index) -> None:
        """Give class numbers the names that the dataset has for them, which also settles where the numbers start."""
        places = {number: place for place, number in enumerate(sorted(self.class_names))}
        if all(label in places for entry in index.entries for label in entry.labels):
            index.entries = [Entry(entry.id, tuple(places[label] for label in entry.labels)) for entry in index.entries]
            index.class_names = [self.class_names[number] for number in places]

    def _refuse_twin_columns(self, label_column: str | None) -> None:
        """Refuse two columns of the same name that may hold the labels, because only the last would be seen."""
        for name, count in Counter(self.layout.columns).items():
            evident = label_column is None and any(map(is_label_name, self.layout.columns))
            if name and count > 1 and (name == label_column or is_label_name(name) or not (evident or label_column)):
                raise EvalError(f"{self.where} has two columns called {name!r}. Rename or remove one.")

    def _first_rows(self, index: Index) -> set[int]:
        """Return the rows that name a file for the first time. A later row with other labels is an error."""
        first: dict[str, int] = {}
        objects = [index.columns[name] for name in object_columns(index.columns)]
        for row, file in enumerate(self.files):
            earlier = first.setdefault(file, row)
            if any(cells[earlier] != cells[row] for cells in objects):
                raise EvalError(f"{self.where} gives {file} objects in several rows. Write them all in one row.")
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
    folder, name = Folder(given.folder), given.names[0]
    listing = read_listing(folder, name, options)
    if listing.split is None and (options.split is not None or not split_of(name)):
        chosen = choose_from_split_files([folder], listing.files, options.split, listed_in=name)
        listing = replace(listing, split=chosen.name, findings=listing.findings + chosen.findings)
        listing = listing.only(chosen.keep) if chosen.name else listing
    source = listing.source(options.label_column)
    has_labels = any(entry.labels for entry in source.entries) or any(map(is_label_name, source.columns))
    has_labels |= bool(object_columns(source.columns))
    # A header without a label column says that there are no labels, unless the list only marks out a split.
    only_selects = not listing.layout.headed or listing.split is not None or bool(split_of(name))
    if only_selects and options.label_column is None and not (has_labels or source.lists_all_labels):
        _label_by_folders(source, listing)
    return source


def _label_by_folders(source: Source, listing: Listing) -> None:
    """Take the folders in a list of `class/id` as classes, as if `--data` had been given the folder above them."""
    paths = [file.split("/")[:-1] for file in dict.fromkeys(listing.files)]
    for depth in range(min(map(len, paths))):
        names = {path[depth] for path in paths}
        if len(names) > 1 and not all(map(is_split_name, names)):
            break
    else:
        return
    if any(map(is_generic_folder, names)):
        return
    # A class that the list leaves out keeps its place, or those after it would shift.
    above = listing.root / ("/".join(paths[0][:depth]) or ".")
    absent = [name for name in children_or_none(above)[0] if name not in names]
    names |= {name for name in absent if any(map(is_image_name, (above / name).walk()))}
    places = {name: (place,) for place, name in enumerate(sorted(names, key=portable_name))}
    source.entries = [Entry(entry.id, places[path[depth]]) for entry, path in zip(source.entries, paths, strict=True)]
    source.class_names = list(map(portable_name, places))
    message = f"{listing.where} has no labels, so its folders were taken as classes. --label-column none prevents that."
    source.findings.append(codes.LABELS_FROM_FOLDERS(message))


def read_listing(folder: Folder, name: str, options: SourceOptions) -> Listing:
    """Read a list and find its images. If the list has splits, only the rows of the chosen one are kept."""
    where, file = str(folder.path / name), read_list_file(folder, name)
    rows, split = _sheet(where, file.sheets, options.split)
    finder = ImageFinder(folder, name, options.image_root)
    layout = find_layout(where, rows, finder.knows, options.image_column, options.mask_column)
    findings: list[Finding] = []
    if splits := splits_in_columns(layout.cells()):
        layout, of_rows, findings = _rows_of_split(where, layout, splits, None if split else options.split)
        split = split or of_rows
    elif split is None and options.split and split_of(name) and same_split(split_of(name), options.split):
        split = options.split
    root, files, found = finder.resolve([layout.name(row) for row in layout.rows], split or split_of(name))
    return Listing(where, layout, root, files, split, findings + found, file.class_names)


def _sheet(where: str, sheets: dict[str, list[Row]], wanted: str | None) -> tuple[list[Row], str | None]:
    """Return the rows of the sheet that lists images. Several such sheets are splits, and its name is returned too."""
    filled = {name.lower(): rows for name, rows in sheets.items() if rows}
    lists = {name: rows for name, rows in filled.items() if any(map(names_image, rows))} or filled
    alike = [name for name in lists if wanted and name and same_split(name, wanted) and is_split_name(name)]
    wanted = alike[0] if len(alike) == 1 else wanted and wanted.lower()
    if len(lists) < 2 and wanted not in set(lists) - {""}:
        return next(iter(lists.values()), []), None
    name = choose_split(f"{where}, whose parts count as splits,", lists, wanted)
    return lists[name], name


def _rows_of_split(
    where: str, layout: Layout, splits: RowSplits, wanted: str | None
) -> tuple[Layout, str, list[Finding]]:
    """Return the layout with only the rows of the chosen split, that split's name, and any finding about the choice."""
    available = sorted(set(splits.names) - {""})
    if "" in splits.names:
        line, values = (
            layout.rows[splits.names.index("")].line,
            "true or false" if splits.is_flag else ", ".join(available),
        )
        raise EvalError(f"Line {line} of {where} has no split. Fill it in: {values}.")
    split, findings = choose_rows(where, available, wanted, take_held_out=splits.is_flag)
    keep = [name == split or split not in available for name in splits.names]
    return layout._replace(rows=list(compress(layout.rows, keep))), split, findings
