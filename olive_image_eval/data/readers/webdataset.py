"""Reads WebDataset tars. Files whose names agree up to the first dot are the fields of one sample."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from olive_image_eval.codes import IMAGES_WITHOUT_LABELS
from olive_image_eval.data import codes
from olive_image_eval.data.columns import is_label_name, require_one_column
from olive_image_eval.data.entries import make_entries
from olive_image_eval.data.files import ByteRange, Location, is_image_name, read_range
from olive_image_eval.data.readers.lists.list_file import LIST_SUFFIXES
from olive_image_eval.data.source import Index, find_column
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

_MAX_FIELD_BYTES = 2**20

Members = Sequence[tuple[str, ByteRange | None]]


def holds_samples(members: Members, options: SourceOptions) -> bool:
    """Tell whether a tar is a WebDataset. It is if images have label files, or if it has neither folders nor a list."""
    files = [(key, field) for key, field, _ in _fields(members)]
    images = {key for key, field in files if is_image_name("." + field)}
    telling = ("json", options.image_column, options.label_column)
    if any(key in images and (field in telling or is_label_name(field.partition(".")[0])) for key, field in files):
        return True
    return not any("/" in key or (key not in images and f".{field}".endswith(LIST_SUFFIXES)) for key, field in files)


def read_samples(
    description: str, tars: Iterable[tuple[Path, Members]], options: SourceOptions
) -> tuple[Index, list[Location]]:
    """Return the index of the samples in some tars, and the location of each sample's image."""
    names, cells, locations = list[str](), list[object](), list[Location]()
    further: dict[str, dict[int, object]] = defaultdict(dict)
    for path, members in tars:
        for key, fields in _samples(path, members):
            where = f"{key} in {path}"
            image, notes = _image(where, fields, options.image_column), _notes(where, fields, options)
            label = None if options.without_labels else _label(where, fields, notes, options.label_column)
            if image or label is not None:
                for name, value in notes.items():
                    if not isinstance(value, dict | list):
                        further[name][len(names)] = value
                names.append(f"{key}.{image}" if image else key)
                cells.append(label)
                locations.append(fields[image] if image else None)
    if not any(locations):
        raise EvalError(f"{description} holds no images. A WebDataset tar has files such as 001.jpg and 001.cls.")
    index = make_entries(description, names, cells)
    index.columns = {name: [values.get(row) for row in range(len(names))] for name, values in further.items()}
    if not options.without_labels and all(cell is None for cell in cells):
        if options.label_column is not None:
            raise EvalError(f"--label-column: no sample of {description} has a field {options.label_column!r}.")
        message = f"{description} has no .cls files, so its images have no labels."
        if len({name.rpartition("/")[0] for name in names}) > 1:
            cure = (
                "If their folders are classes, unpack the tars. Otherwise give --label-column the field that holds "
                "the labels, or 'none'."
            )
            index.findings.append(codes.LABELS_NOT_READ(f"{message} {cure}"))
        else:
            index.findings.append(IMAGES_WITHOUT_LABELS(f"{message} Name another field with --label-column."))
    return index, locations


def _fields(members: Members) -> Iterator[tuple[str, str, ByteRange]]:
    for name, extent in members:
        if extent is not None:
            *folders, file = (part for part in name.split("/") if part not in (".", ".."))
            stem, _, field = file.partition(".")
            yield "/".join([*folders, stem]), field, extent


def _samples(path: Path, members: Members) -> Iterator[tuple[str, dict[str, ByteRange]]]:
    seen: set[str] = set()
    for key, group in groupby(_fields(members), lambda member: member[0]):
        fields = [(field, extent) for _, field, extent in group]
        if key in seen or len(dict(fields)) < len(fields):
            raise EvalError(
                f"The files of {key} in {path} come twice or are not next to each other. Pack it with `tar "
                "--sort=name`."
            )
        seen.add(key)
        yield key, dict(fields)


def _image(where: str, fields: Iterable[str], wanted: str | None) -> str | None:
    images = [field for field in fields if is_image_name("." + field)]
    if not images:
        return None
    if wanted is not None:
        return find_column(where, images, wanted, "--image-column")
    return require_one_column(where, images, "image_column")


def _notes(where: str, fields: dict[str, ByteRange], options: SourceOptions) -> dict[str, Any]:
    """Return the object in a sample's field `json`. Invalid JSON is an error only if the label has to come from it."""
    try:
        notes = json.loads(read_range(fields["json"])) if _is_small(fields.get("json")) else {}
    except (ValueError, RecursionError) as error:
        if options.without_labels or _label_fields(fields, options.label_column):
            return {}
        raise EvalError(f"The label of {where} is not UTF-8 text or JSON ({error}).") from None
    return notes if isinstance(notes, dict) else {}


def _label(where: str, fields: dict[str, ByteRange], notes: dict[str, Any], wanted: str | None) -> object:
    """Return the content of a field such as `cls`, or else of a key such as `label` in the field `json`."""
    if named := _label_fields(fields, wanted):
        try:
            return read_range(fields[require_one_column(where, named, "label_column")]).decode("utf-8-sig")
        except ValueError as error:
            raise EvalError(f"The label of {where} is not UTF-8 text or JSON ({error}).") from None
    keys = [key for key in notes if key == wanted or (not wanted and is_label_name(key))]
    return notes[require_one_column(where, keys, "label_column")] if keys else None


def _label_fields(fields: dict[str, ByteRange], wanted: str | None) -> list[str]:
    texts = [name for name, extent in fields.items() if _is_small(extent) and not is_image_name("." + name)]
    return [name for name in texts if name == wanted or (not wanted and is_label_name(name.partition(".")[0]))]


def _is_small(extent: ByteRange | None) -> bool:
    return extent is not None and 0 < extent.size <= _MAX_FIELD_BYTES
