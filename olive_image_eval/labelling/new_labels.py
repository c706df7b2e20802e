"""`--new-labels`: what people said of the changed images, and the files that ask them for the rest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from olive_image_eval import codes
from olive_image_eval.data.entries import whole_number
from olive_image_eval.data.files import read_bytes, read_text, user_path
from olive_image_eval.data.labels import imagenet
from olive_image_eval.data.table import read_table
from olive_image_eval.errors import EvalError, some, suggest
from olive_image_eval.facts import LabelFacts, NewLabel
from olive_image_eval.gate.evidence import short_hash
from olive_image_eval.labelling.questions import COLUMNS
from olive_image_eval.records import Records, is_labelled
from olive_image_eval.tasks.classification.ranking import CANNOT_TELL, NEITHER, distinct_names

KEPT_FILE = "kept-labels.csv"
Filled = list[tuple[str, dict[str, str]]]
"""The rows that have a label, each with where it stands."""


def read_filled(path: Path) -> Filled:
    if path.suffix.lower() == ".xlsx":
        from olive_image_eval.data.readers.lists.xlsx import read_sheets

        tables = list(read_sheets(str(path), read_bytes(path)).values())
    else:
        tables = [read_table(str(path), read_text(path), delimiters="\t;,")[0]]
    from_headings = (
        table[at:]
        for table in tables
        for at, row in enumerate(table)
        if {"id", "label"} <= {cell.lower() for cell in row.cells}
    )
    if (rows := next(from_headings, None)) is None:
        raise EvalError(f"--new-labels: {path} has no heading with the columns id and label. Fill in to-label.csv.")
    names = [cell.lower() for cell in rows[0].cells]
    columns = {name: names.index(name) if name in names else None for name in COLUMNS}
    cells = [(row.line, {name: row.cell(at) for name, at in columns.items()}) for row in rows[1:]]
    return [(f"line {line} of {path}", row) for line, row in cells if row["label"]]


def add_new_labels(records: Records, paths: Sequence[str], *, same_models: bool) -> None:
    """Later files correct earlier ones. `same_models` says that the files were made for these records."""
    run = records.facts
    if paths and is_labelled(records.labels).all():
        raise EvalError("--new-labels: every image has a label already. Correct those in the data, and run again.")
    for path in map(user_path, paths):
        for image, label in _resolve(
            read_filled(path / KEPT_FILE if path.is_dir() else path), records, same_models=same_models
        ).items():
            earlier = run.new_labels.get(image, label) if label.labels or label.ruled_out else label
            ruled_out = {*label.ruled_out, *earlier.ruled_out} - {*label.labels}
            run.new_labels[image] = NewLabel(labels=label.labels, ruled_out=sorted(ruled_out))
    if paths:
        run.options["new_labels"] = list(dict.fromkeys([*run.options.get("new_labels", ()), *paths]))


def _resolve(filled: Filled, records: Records, *, same_models: bool) -> dict[str, NewLabel]:
    hashes = dict(zip(records.ids, map(short_hash, records.image_hashes), strict=True))
    rows, classes = {image: row for row, image in enumerate(hashes.values())}, _Classes(records.facts.labels)
    said: dict[str, NewLabel] = {}
    strangers = []
    for where, row in filled:
        image = row["image_sha256"] or hashes.get(row["id"]) or hashes.get(row["id"].removeprefix("'"))
        if image not in rows:
            strangers.append(row["id"])
        if image is None:
            continue
        if row["label"].lower() == CANNOT_TELL:
            label = NewLabel()
        elif row["label"].lower() != NEITHER:
            label = NewLabel(labels=classes.find(row["label"], where))
        elif row["answers"]:
            label = NewLabel(ruled_out=classes.find(row["answers"], where))
        elif same_models and image in rows:
            label = NewLabel(ruled_out=sorted({int(each["top_k"][rows[image], 0]) for each in records.predictions}))
        else:
            raise EvalError(f"--new-labels: {where} says {NEITHER}, but not of which answers. Keep the column answers.")
        earlier = said.get(image, label)
        if earlier.labels and label.labels and earlier.labels != label.labels:
            raise EvalError(f"--new-labels: {where} gives {row['id']} another label than an earlier line. Keep one.")
        said[image] = NewLabel(labels=label.labels or earlier.labels, ruled_out=[*earlier.ruled_out, *label.ruled_out])
    if strangers and len(strangers) == len(filled):
        raise EvalError(
            f"--new-labels: none of its images is in this run ({some(strangers)}). Check the file and --data."
        )
    if strangers:
        records.facts.findings.append(
            codes.UNKNOWN_NEW_LABELS(
                f"{len(strangers):,} of the new labels are for no image of this run: {some(strangers)}."
            )
        )
    return said


class _Classes:
    """Finds a class by the name that we showed, by the data's name for it, by ImageNet's, or by its number."""

    def __init__(self, labels: LabelFacts) -> None:
        self._names = distinct_names(labels.class_names)
        self._known = {name.casefold(): at for name, at in labels.mapping.items()}
        self._known |= {name.casefold(): at for at, name in enumerate(self._names)}
        start = len(self._names) - imagenet.CLASS_COUNT
        self._imagenet_start = (
            start if start in (0, 1) and imagenet.in_canonical_order(labels.class_names[start:]) else None
        )

    def find(self, cell: str, where: str) -> list[int]:
        return sorted({self._one(name.strip(), where) for name in cell.split("|")})

    def _one(self, name: str, where: str) -> int:
        for found in self._meanings(name):
            if found is not None and 0 <= found < len(self._names):
                return found
        raise EvalError(
            f"--new-labels: {where} has the label {name!r}, which is not one class of the model."
            f"{suggest(name, self._names)} Write one of its answers, {NEITHER} or {CANNOT_TELL}."
        )

    def _meanings(self, name: str) -> Iterator[int | None]:
        yield self._known.get(name.casefold())
        yield self._known.get(name.casefold().removeprefix("'"))
        if self._imagenet_start is not None and len(meanings := imagenet.candidates(name)) == 1:
            yield self._imagenet_start + meanings[0]
        if (number := whole_number(name)) is not None:
            # A spreadsheet turns the name 007 into 7, so where names are numbers they come before the outputs'.
            numbered = {whole_number(each): at for at, each in enumerate(self._names)}
            yield numbered.get(number, number if set(numbered) == {None} else None)
