"""Reads lists in JSON and JSON Lines, by turning each of their usual shapes into one record for each image."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, TypeGuard
from urllib.parse import unquote

from olive_image_eval.data.columns import is_label_name, is_path_name
from olive_image_eval.data.files import decode_text, is_image_name
from olive_image_eval.data.readers.boxes.column import are_object_keys
from olive_image_eval.data.readers.lists.image_root import NoImagesError
from olive_image_eval.data.readers.lists.text import NAMES_IMAGE
from olive_image_eval.data.source import column_list
from olive_image_eval.data.splits import is_split_name
from olive_image_eval.data.table import Row
from olive_image_eval.errors import EvalError

Record = dict[str, Any]

_WRAPPERS = ("images", "data", "data_list", "samples", "items", "records", "files", "annotations", "labels")
"""The keys under which an object may hold the list itself."""


def read_lines(where: str, content: bytes) -> dict[str, list[Row]]:
    """Return a JSON Lines file as one unnamed sheet, whose header holds the keys of the objects."""
    records = {}
    for number, line in enumerate(decode_text(where, content).split("\n"), 1):
        if not line.strip():
            continue
        try:
            records[number] = json.loads(line)
        except (ValueError, RecursionError):
            records[number] = None
        if not isinstance(records[number], dict):
            raise EvalError(
                f"Line {number} of {where} is not one JSON object. "
                'Write a line such as {"file_name": "1.jpg", "label": "cat"} for each image.'
            )
    return {"": _rows(records)}


def read_document(where: str, content: bytes) -> tuple[dict[str, list[Row]], dict[int, str]]:
    """Return a JSON file's rows, in a sheet for each split, and the names of its class numbers if it gives them."""
    text = decode_text(where, content)
    try:
        document = json.loads(text, object_pairs_hook=partial(_without_conflicts, where))
    except (ValueError, RecursionError) as error:
        if re.match(r"\s*\{.*\}\s*\n\{", text):  # `datasets` and pandas also write JSON Lines into .json files.
            return read_lines(where, content), {}
        kind = EvalError if NAMES_IMAGE.search(text) else NoImagesError
        raise kind(f"{where} is not valid JSON ({error}). Correct it, or export it again.") from None
    names = _class_names(document) if isinstance(document, dict) else {}
    parts = _by_split(_unwrapped(where, document))
    return {split: _rows(dict(enumerate(_records(part), 1))) for split, part in parts.items()}, names


def _without_conflicts(where: str, pairs: list[tuple[str, Any]]) -> Record:
    content = dict(pairs)
    if len(content) < len(pairs) and (twice := [key for key, value in pairs if content[key] != value]):
        raise EvalError(f"{where} gives {twice[0]!r} twice, with different values. Keep one.")
    return content


def _class_names(document: Record) -> dict[int, str]:
    """Return the classes of FiftyOne's `classes`, MMPreTrain's `metainfo` or COCO's `categories`."""
    holder = document["metainfo"] if isinstance(document.get("metainfo"), dict) else document
    if _is_list_of(names := holder.get("classes"), str):
        return dict(enumerate(names))
    if _is_list_of(categories := holder.get("categories"), dict):
        return {each["id"]: str(each.get("name", each["id"])) for each in categories if type(each.get("id")) is int}
    return {}


def _unwrapped(where: str, document: Any) -> Any:
    """Return the part of a document that lists the images."""
    if not isinstance(document, dict):
        return document
    if _is_list_of(document.get("images"), dict) and _is_list_of(document.get("annotations"), dict):
        return _joined_by_id(where, document["images"], document["annotations"])
    if _is_list_of(document.get("columns"), str) and _is_list_of(document.get("data"), list):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    columns = {key: value for key, value in document.items() if key != "classes" and isinstance(value, list | dict)}
    paths = [key for key in columns if is_path_name(key.removesuffix("s"))]
    if paths and len(columns) > 1 and not _is_list_of(columns[paths[0]], dict):
        return _transposed(where, columns)
    return next((columns[key] for key in _WRAPPERS if key in columns), document)


def _transposed(where: str, columns: Mapping[str, Any]) -> list[Record]:
    """Turn an object with a list for each column, or with pandas' dict for each column, into records."""
    keyed = {name: cells if isinstance(cells, dict) else dict(enumerate(cells)) for name, cells in columns.items()}
    rows = next(iter(keyed.values())).keys()
    if any(cells.keys() != rows for cells in keyed.values()):
        raise EvalError(
            f"The columns of {where} ({column_list(list(columns))}) differ in length. Give every column the same "
            "number of rows."
        )
    return [{name: cells[row] for name, cells in keyed.items()} for row in rows]


def _joined_by_id(where: str, images: list[Record], annotations: list[Record]) -> list[Record]:
    """Join the images and the annotations of COCO's layout, as iNaturalist and iWildCam use it for classes."""
    labels = defaultdict(list)
    for annotation in annotations:
        if annotation.keys() & {"bbox", "segmentation"} or not annotation.keys() >= {"image_id", "category_id"}:
            raise NoImagesError(f"{where} annotates objects without boxes. Export it with a `bbox` for each.")
        labels[str(annotation["image_id"])].append(annotation["category_id"])
    return [{**image, "label": labels[str(image.get("id"))]} for image in images]


def _by_split(document: Any) -> Record:
    parts = {key: value for key, value in document.items() if key != "classes"} if isinstance(document, dict) else {}
    parts = {key: value for key, value in parts.items() if isinstance(value, list | dict)}
    return parts if parts and all(map(is_split_name, parts)) else {"": document}


def _records(part: Any) -> Iterator[Record]:
    """Yield a record for each image of a list, of an object of images, or of an object of classes."""
    if isinstance(part, list):
        for item in part:
            if isinstance(item, dict):
                yield from _from_label_studio(item) if {"data", "annotations"} <= item.keys() else [item]
            else:
                cells = (
                    sorted(item, key=lambda cell: not is_image_name(str(cell))) if isinstance(item, list) else [item]
                )
                yield dict(zip(("image", "label"), cells, strict=False))
    elif isinstance(part, dict) and _is_by_class(part):
        classes = defaultdict(list)
        for name, images in part.items():
            for image in images:
                classes[image].append(name)
        yield from ({"image": image, "label": "|".join(names)} for image, names in classes.items())
    elif isinstance(part, dict):
        for name, value in part.items():
            if not isinstance(value, dict):
                yield {"image": name, "value": value}
            else:
                yield value if any(is_image_name(str(cell)) for cell in value.values()) else {"image": name, **value}


def _is_by_class(part: Record) -> bool:
    """Tell `{"cat": [images]}` from `{image: [classes]}`. Where no suffix shows it, classes repeat and ids do not."""
    if any(map(is_image_name, part)) or not all(value == [] or _is_list_of(value, str) for value in part.values()):
        return False
    items = [item for value in part.values() for item in value]
    return any(map(is_image_name, items)) or len(set(items)) == len(items)


def _from_label_studio(task: Record) -> list[Record]:
    """Return a record for each annotation of a task, so that annotators who disagree are found out."""
    if not (isinstance(task["data"], dict) and (task["annotations"] == [] or _is_list_of(task["annotations"], dict))):
        return [task]
    records = []
    for annotation in task["annotations"]:
        results = annotation.get("result") if _is_list_of(annotation.get("result"), dict) else []
        choices = {str(each.get("from_name", "label")): each.get("value") for each in results}
        choices = {name: value for name, value in choices.items() if isinstance(value, dict) and "choices" in value}
        if choices and not annotation.get("was_cancelled"):
            records.append({**task["data"], **choices})
    return records or [task["data"]]


def _is_list_of(value: Any, kind: type) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and bool(value) and all(isinstance(item, kind) for item in value)


def _rows(records: Mapping[int, Record]) -> list[Row]:
    flat = {number: _flat(record) for number, record in records.items()}
    columns = dict.fromkeys(name for record in flat.values() for name in record)
    rows = [Row.of(number, (record.get(name, "") for name in columns)) for number, record in flat.items()]
    return [row for row in (Row.of(0, columns), *rows) if row.cells]


def _is_kept(name: str, nested: Record) -> bool:
    return is_label_name(name) or are_object_keys(nested)


def _flat(record: Record) -> dict[str, str]:
    """Return an object's values as a CSV would hold them. A nested object is left out, unless it holds labels."""
    cells = {}
    for name, value in record.items():
        value = value.get("choices", value) if isinstance(value, dict) else value
        if isinstance(value, str):
            # Label Studio turns the path of a local file into an address on its server.
            server, _, path = value.partition("/data/local-files/?d=")
            cells[name] = unquote(path) if path else server
        elif value is not None and value == value and (not isinstance(value, dict) or _is_kept(name, value)):
            cells[name] = json.dumps(value, ensure_ascii=False)
    return cells
