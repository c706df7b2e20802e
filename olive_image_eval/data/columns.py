"""Which column of a table holds the images, and which the labels."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from olive_image_eval.data.entries import make_entries
from olive_image_eval.data.source import Entry
from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.options.base import flag
from olive_image_eval.options.data import SourceOptions

_LABEL = re.compile(r"(\w+_)?(labels?|class(es)?|cls|category|target|synset|wnid|truth|gt|y)(_?(id|idx|index|name))?")
_PATH = re.compile(r"((image|img)_?)?(file|path|file_?name|file_?path)|image|img|image_?name")
_BOOKKEEPING = re.compile(r"|id|idx|index|row|no|#|image_?id|width|height|size|url|split|unnamed:_0|__\w+__")


def _plain(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def is_label_name(column: str) -> bool:
    return _LABEL.fullmatch(_plain(column)) is not None


def named_column(where: str, columns: Sequence[str], wanted: str, option: str) -> str:
    matches = [wanted] if wanted in columns else [column for column in columns if _plain(column) == _plain(wanted)]
    if not matches:
        raise EvalError(
            f"{flag(option)}: {where} has no column {wanted!r}, only: {', '.join(columns)}.{suggest(wanted, columns)}"
        )
    return matches[0]


def only_column(where: str, candidates: Sequence[str], option: str) -> str:
    if len(candidates) > 1:
        what = option.removesuffix("_column")
        unlabelled = ", or 'none' for no labels" if what == "label" else ""
        raise EvalError(
            f"Several columns of {where} could hold the {what}s: {', '.join(candidates)}. "
            f"Give one to {flag(option)}{unlabelled}."
        )
    return candidates[0]


def find_label_column(where: str, columns: Sequence[str], wanted: str | None, typed: Sequence[str] = ()) -> str | None:
    """Among the columns besides the image: the one asked for, typed as a class, named like one, or left over."""
    if wanted is not None:
        return None if wanted.lower() == "none" else named_column(where, columns, wanted, "label_column")
    candidates = (
        [name for name in typed if is_label_name(name)]
        or typed
        or list(filter(is_label_name, columns))
        or [name for name in columns if not _BOOKKEEPING.fullmatch(_plain(name)) and not _PATH.fullmatch(_plain(name))]
    )
    return only_column(where, candidates, "label_column") if candidates else None


@dataclass(frozen=True)
class Columns:
    """The columns that matter in an Arrow schema, which Parquet and `datasets` both use."""

    image: str
    label: str | None
    file_name: str | None
    """A column that names images which carry no path themselves."""
    class_names: list[str] | None
    further: dict[str, list[str] | None]
    """The columns that can be sliced by, each with its class names if it has any."""

    @classmethod
    def find(cls, where: str, schema: Any, options: SourceOptions) -> "Columns":
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        paths = [field.name for field in schema if _is_text(field.type) and _PATH.fullmatch(_plain(field.name))]
        image = _find_image_column(where, schema, options.image_column, paths)
        others = [name for name in schema.names if name != image]
        class_names = {name: names for name in others if (names := _class_names(features.get(name)))}
        label = find_label_column(where, others, options.label_column, list(class_names))
        file_name = next((name for name in paths if name != image), None)
        further = {name: class_names.get(name) for name in others if not schema.field(name).type.num_fields}
        further = {name: names for name, names in further.items() if not _is_image(schema.field(name).type)}
        return cls(image, label, file_name, class_names.get(label or ""), further)

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys(name for name in (self.image, self.label, self.file_name, *self.further) if name))


class TableIndex:
    """Collects the names and labels of a table's rows, batch by batch, without touching the images."""

    def __init__(self, where: str, columns: Columns) -> None:
        self._where, self._columns = where, columns
        self._names: list[str | None] = []
        self._cells: list[object] = []
        self.further: dict[str, list[object]] = {name: [] for name in columns.further}

    def add(self, batch: Any) -> None:
        def values(column: str | None) -> list[Any]:
            return list(batch[column].to_pylist()) if column else [None] * batch.num_rows

        paths = image_paths(batch[self._columns.image]) if self._columns.image in batch.schema.names else values(None)
        self._names += [path or name for path, name in zip(paths, values(self._columns.file_name), strict=True)]
        self._cells += values(self._columns.label)
        for name, names in self._columns.further.items():
            self.further[name] += [named(cell, names) for cell in values(name)]

    def finish(self) -> tuple[list[Entry], Sequence[str] | None]:
        return make_entries(self._where, self._names, self._cells, self._columns.class_names)


def named(cell: Any, names: Sequence[str] | None) -> object:
    """The name of a ClassLabel's number, or any other cell as it is."""
    if names is None or not isinstance(cell, int):
        return cell
    return names[cell] if 0 <= cell < len(names) else None


def image_paths(column: Any) -> list[str | None]:
    if hasattr(column, "chunks"):
        return [path for chunk in column.chunks for path in image_paths(chunk)]
    paths = image_part(column, "path")
    return [None] * len(column) if paths is None else list(paths.to_pylist())


def image_part(array: Any, part: str) -> Any | None:
    """The array of the `bytes` or the `path` of an image column, if it has that part."""
    if _fields(array.type):
        return array.field(part) if part in _fields(array.type) else None
    return array if _is_text(array.type) == (part == "path") else None


def image_location(value: Any) -> bytes | str | None:
    """The content, or else the path, in one cell of an image column."""
    if isinstance(value, dict):
        value = value.get("path") if value.get("bytes") is None else value["bytes"]
    return value if isinstance(value, bytes) else (value or "").replace("\\", "/") or None


def _find_image_column(where: str, schema: Any, wanted: str | None, paths: Sequence[str]) -> str:
    if wanted is not None:
        column = named_column(where, schema.names, wanted, "image_column")
        kind = schema.field(column).type
        if not (_is_image(kind) or _is_text(kind)):
            raise EvalError(f"--image-column: {column!r} of {where} holds {kind}, not image files or their paths.")
        return column
    candidates = [field.name for field in schema if _is_image(field.type)] or paths
    if not candidates:
        raise EvalError(f"{where} has no column of images among: {', '.join(schema.names)}. Give --image-column.")
    return only_column(where, candidates, "image_column")


def _fields(kind: Any) -> set[str]:
    return {field.name for field in kind} if str(kind).startswith("struct<") else set()


def _is_image(kind: Any) -> bool:
    return str(kind) in ("binary", "large_binary") or bool(_fields(kind) & {"bytes", "path"})


def _is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string")


def _class_names(feature: Any) -> list[str] | None:
    """The names of a ClassLabel, or of a list of them, as `datasets` writes its features."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    return feature.get("names") if feature.get("_type") == "ClassLabel" else _class_names(feature.get("feature"))
