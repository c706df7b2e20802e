"""Finds and collects the columns of an Arrow table, for Parquet files and for the `datasets` library."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from olive_image_eval.data.columns import (
    check_label_column,
    index_table,
    is_label_name,
    is_path_name,
    require_one_column,
)
from olive_image_eval.data.readers.boxes.column import CLASS_KEYS, are_object_keys
from olive_image_eval.data.source import Index, column_list, find_column, plain_name
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions


@dataclass(frozen=True)
class ArrowColumns:
    """The roles of an Arrow table's columns."""

    image: str
    file_name: str | None
    """A column of file names, which gives the ids of images that carry no path themselves."""
    others: list[str]
    """The columns that may hold labels or slices. Further images, embeddings and the like are never loaded."""
    class_names: dict[str, list[str]]
    """The names of the classes, for each column of the type ClassLabel."""
    object_classes: dict[str, list[str]]
    """The names of the classes, for each column of objects whose class is a ClassLabel."""

    @classmethod
    def find(cls, where: str, schema: Any, options: SourceOptions) -> "ArrowColumns":
        """Find the image column and the columns that are worth loading, from the table's schema."""
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        paths = [field.name for field in schema if _is_text(field.type) and is_path_name(field.name)]
        image = _find_image_column(where, schema, options, paths)
        wanted = plain_name(options.label_column or "")
        objects = [field.name for field in schema if are_object_keys(_fields(_item(field.type)))]
        others = [
            field.name
            for field in schema
            if field.name != image
            and not (options.without_labels and _is_image(field.type))
            and (
                _is_small(field.type)
                or field.name in objects
                or is_label_name(field.name)
                or plain_name(field.name) == wanted
            )
        ]
        class_names = {name: names for name in others if (names := _class_names(features.get(name)))}
        check_label_column(where, others, options.label_column, list(class_names))
        of_objects = {name: names for name in objects if (names := _object_classes(features.get(name)))}
        return cls(image, next((name for name in paths if name != image), None), others, class_names, of_objects)


class ArrowIndexBuilder:
    """Collects the images' names and the small columns of a table, batch by batch, without loading any image."""

    def __init__(self, where: str, columns: ArrowColumns) -> None:
        self._where, self._columns = where, columns
        self._names: list[str | None] = []
        self._cells: dict[str, list[Any]] = {name: [] for name in columns.others}

    def add_batch(self, batch: Any) -> None:
        """Add the rows of an Arrow table or record batch."""
        image = self._columns.image
        self._names += image_paths(batch[image]) if image in batch.schema.names else [None] * batch.num_rows
        for name, cells in self._cells.items():
            cells += batch[name].to_pylist()

    def add_row(self, path: str | None, row: Mapping[str, object]) -> None:
        """Add one row of a stream, with its image's path if it has one."""
        self._names.append(path)
        for name, cells in self._cells.items():
            cells.append(row.get(name))

    def finish(self, options: SourceOptions, rows: int | None = None) -> Index:
        """Return the index of the first `rows` rows, or of all. The classes always come from all rows."""
        spare = self._cells.get(self._columns.file_name or "", self._names)
        names = [path or name for path, name in zip(self._names, spare, strict=True)]
        index = index_table(self._where, names, self._cells, options.label_column, self._columns.class_names)
        index.object_classes = self._columns.object_classes
        if rows is not None:
            index.entries = index.entries[:rows]
            index.columns = {name: cells[:rows] for name, cells in index.columns.items()}
        return index


def image_paths(column: Any) -> list[str | None]:
    """Return the path of each image in an image column, or None for an image that has none."""
    if hasattr(column, "chunks"):
        return [path for chunk in column.chunks for path in image_paths(chunk)]
    paths = image_part(column, "path")
    return [None] * len(column) if paths is None else list(paths.to_pylist())


def image_part(array: Any, part: str) -> Any | None:
    """Return the array of an image column's `bytes` or `path`, or None if the column lacks that part."""
    if _fields(array.type):
        return array.field(part) if part in _fields(array.type) else None
    return array if _is_text(array.type) == (part == "path") else None


def image_location(value: Any) -> bytes | str | None:
    """Return the content of one cell of an image column or, if it has no content, its path."""
    if isinstance(value, dict):
        value = value.get("path") if value.get("bytes") is None else value["bytes"]
    return value if isinstance(value, bytes) else (value or "").replace("\\", "/") or None


def _find_image_column(where: str, schema: Any, options: SourceOptions, paths: Sequence[str]) -> str:
    if (wanted := options.image_column) is not None:
        column = find_column(where, schema.names, wanted, "--image-column")
        kind = schema.field(column).type
        if not (_is_image(kind) or _is_text(kind)):
            raise EvalError(f"--image-column: {column!r} of {where} holds {kind}, not image files or their paths.")
        return column
    masks = options.mask_column and find_column(where, schema.names, options.mask_column, "--mask-column")
    candidates = [field.name for field in schema if _is_image(field.type) and field.name != masks]
    candidates = candidates or [name for name in paths if name != masks]
    if not candidates:
        raise EvalError(f"{where} has no column of images among: {column_list(schema.names)}. Give --image-column.")
    return require_one_column(where, candidates, "image_column")


def _fields(kind: Any) -> set[str]:
    return {field.name for field in kind} if pa.types.is_struct(kind) else set()


def _item(kind: Any) -> Any:
    """Return the type of a list's items, or the type itself if it is no list."""
    return getattr(kind, "value_type", kind)


def _is_image(kind: Any) -> bool:
    return str(kind) in ("binary", "large_binary") or bool(_fields(kind) & {"bytes", "path"})


def _is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string")


def _class_names(feature: Any) -> list[str] | None:
    """Return the names of a ClassLabel, or of a list of ClassLabels, in the features that `datasets` writes."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    return feature.get("names") if feature.get("_type") == "ClassLabel" else _class_names(feature.get("feature"))


def _object_classes(feature: Any) -> list[str] | None:
    """Return the names of the classes in a record of lists, or in a list of records, that describes objects."""
    record = feature[0] if isinstance(feature, list) and feature else feature
    record = record.get("feature", record) if isinstance(record, dict) else {}
    return _class_names(next((record[key] for key in CLASS_KEYS if key in record), None))


def _is_small(kind: Any) -> bool:
    """Tell whether a column's type is small enough to load. It must be a scalar, or a list of integers or words."""
    if kind.num_fields and hasattr(kind, "value_type"):
        return _is_small(kind.value_type) and not (kind.value_type.num_fields or pa.types.is_floating(kind.value_type))
    return not (kind.num_fields or _is_image(kind) or isinstance(kind, pa.BaseExtensionType))
