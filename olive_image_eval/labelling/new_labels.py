"""`--new-labels`: reads the labels that people gave to the changed images into the facts of a run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from olive_image_eval import codes
from olive_image_eval.data.entries import whole_number
from olive_image_eval.data.files import user_path
from olive_image_eval.data.labels import imagenet
from olive_image_eval.errors import EvalError, some, suggest
from olive_image_eval.facts import LabelFacts, NewLabel
from olive_image_eval.gate.evidence import short_hash
from olive_image_eval.labelling.label_list import KEPT_FILE, LabelList
from olive_image_eval.records import Records, is_labelled
from olive_image_eval.tasks.classification.ranking import CANNOT_TELL, NEITHER, distinct_names


def add_new_labels(records: Records, paths: Sequence[str], *, same_models: bool) -> None:
    """Add the labels in some lists, or in output folders, to the facts of the records. Later ones correct earlier ones.

    `same_models` says that the lists were made for these very records, so `neither` needs no column of answers.
    """
    run = records.facts
    if paths and is_labelled(records.labels).all():
        raise EvalError("--new-labels: every image has a label already. Correct those in the data, and run again.")
    for path in map(user_path, paths):
        given = _read_labels(path / KEPT_FILE if path.is_dir() else path, records, same_models=same_models)
        for image, label in given.items():
            earlier = run.new_labels.get(image, label) if label.labels or label.ruled_out else label
            ruled_out = {*label.ruled_out, *earlier.ruled_out} - {*label.labels}
            run.new_labels[image] = NewLabel(labels=label.labels, ruled_out=sorted(ruled_out))
    if paths:
        run.options["new_labels"] = list(dict.fromkeys([*run.options.get("new_labels", ()), *paths]))


def _read_labels(path: Path, records: Records, *, same_models: bool) -> dict[str, NewLabel]:
    """Return the labels in one list, by the hash of the image."""
    listed = LabelList.read(path)
    filled = {
        f"line {line} of {path}": row for line, row in zip(listed.lines, listed.rows, strict=True) if row["label"]
    }
    if not filled:
        raise EvalError(
            f"--new-labels: {path} holds no label. Fill in its column `label`, or answer in label.html and move the "
            "file that the page saves from your browser's downloads to this place."
        )
    hashes = dict(zip(records.ids, map(short_hash, records.image_hashes), strict=True))
    rows, classes = {image: row for row, image in enumerate(hashes.values())}, _Classes(records.facts.labels)
    given: dict[str, NewLabel] = {}
    unknown = []
    for where, row in filled.items():
        image = row["image_sha256"] or hashes.get(row["id"]) or hashes.get(row["id"].removeprefix("'"))
        if image not in rows:
            unknown.append(row["id"])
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
        earlier = given.get(image, label)
        if earlier.labels and label.labels and earlier.labels != label.labels:
            raise EvalError(f"--new-labels: {where} gives {row['id']} another label than an earlier line. Keep one.")
        given[image] = NewLabel(labels=label.labels or earlier.labels, ruled_out=[*earlier.ruled_out, *label.ruled_out])
    if unknown and len(unknown) == len(filled):
        raise EvalError(
            f"--new-labels: none of its images is in this run ({some(unknown)}). Check the file and --data."
        )
    if unknown:
        message = f"{len(unknown):,} of the new labels are for no image of this run: {some(unknown)}."
        records.facts.findings.append(codes.UNKNOWN_NEW_LABELS(message))
    return given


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
        """Return the classes that a cell names. `where` is its place in the list, for the error."""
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
