"""WebDataset: files of a tar that share a name up to its first dot are one sample; the rest names their fields."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from olive_image_eval.codes import IMAGES_WITHOUT_LABELS
from olive_image_eval.data.columns import is_label_name, only_column
from olive_image_eval.data.entries import make_entries
from olive_image_eval.data.files import Extent, FileSource, Location, is_image_name, read_extent
from olive_image_eval.data.readers.lists.listing import LIST_SUFFIXES
from olive_image_eval.data.source import Source, find_column
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

_MAX_FIELD_BYTES = 2**20

Members = Sequence[tuple[str, Extent | None]]


def holds_samples(members: Members, options: SourceOptions) -> bool:
    """Whether images have fields beside them, or nothing else could label them: neither folders nor a list."""
    files = [(key, field) for key, field, _ in _fields(members)]
    images = {key for key, field in files if is_image_name("." + field)}
    telling = ("json", options.image_column, options.label_column)
    if any(key in images and (field in telling or is_label_name(field.partition(".")[0])) for key, field in files):
        return True
    return not any("/" in key or (key not in images and f".{field}".endswith(LIST_SUFFIXES)) for key, field in files)


def read_samples(description: str, tars: Iterable[tuple[Path, Members]], options: SourceOptions) -> Source:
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
        index.findings.append(
            IMAGES_WITHOUT_LABELS(
                f"{description} has no .cls files, so its images have no labels. "
                "Name another field with --label-column or, if several tars hold class folders, unpack them."
            )
        )
    return FileSource(description, index, locations, Path())


def _fields(members: Members) -> Iterator[tuple[str, str, Extent]]:
    for name, extent in members:
        if extent is not None:
            *folders, file = (part for part in name.split("/") if part not in (".", ".."))
            stem, _, field = file.partition(".")
            yield "/".join([*folders, stem]), field, extent


def _samples(path: Path, members: Members) -> Iterator[tuple[str, dict[str, Extent]]]:
    seen: set[str] = set()
    for key, group in groupby(_fields(members), lambda member: member[0]):
        fields = [(field, extent) for _, field, extent in group]
        if key in seen or len(dict(fields)) < len(fields):
            raise EvalError(f"The files of {key} in {path} come twice or lie apart. Pack it with `tar --sort=name`.")
        seen.add(key)
        yield key, dict(fields)


def _image(where: str, fields: Iterable[str], wanted: str | None) -> str | None:
    images = [field for field in fields if is_image_name("." + field)]
    if not images:
        return None
    if wanted is not None:
        return find_column(where, images, wanted, "--image-column")
    return only_column(where, images, "image_column")


def _notes(where: str, fields: dict[str, Extent], options: SourceOptions) -> dict[str, Any]:
    """The object in the field `json`. It may be faulty unless it must give the label."""
    try:
        notes = json.loads(read_extent(fields["json"])) if _is_small(fields.get("json")) else {}
    except (ValueError, RecursionError) as error:
        if options.without_labels or _label_fields(fields, options.label_column):
            return {}
        raise EvalError(f"The label of {where} is not UTF-8 text or JSON ({error}).") from None
    return notes if isinstance(notes, dict) else {}


def _label(where: str, fields: dict[str, Extent], notes: dict[str, Any], wanted: str | None) -> object:
    """The content of a field such as `cls`, or of a key such as `label` in the field `json`."""
    if named := _label_fields(fields, wanted):
        try:
            return read_extent(fields[only_column(where, named, "label_column")]).decode("utf-8-sig")
        except ValueError as error:
            raise EvalError(f"The label of {where} is not UTF-8 text or JSON ({error}).") from None
    keys = [key for key in notes if key == wanted or (not wanted and is_label_name(key))]
    return notes[only_column(where, keys, "label_column")] if keys else None


def _label_fields(fields: dict[str, Extent], wanted: str | None) -> list[str]:
    texts = [name for name, extent in fields.items() if _is_small(extent) and not is_image_name("." + name)]
    return [name for name in texts if name == wanted or (not wanted and is_label_name(name.partition(".")[0]))]


def _is_small(extent: Extent | None) -> bool:
    return extent is not None and 0 < extent.size <= _MAX_FIELD_BYTES
