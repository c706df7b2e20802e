"""Changes the `metadata_props` of an ONNX file in place, without reading or copying its graph and weights.

A file is a sequence of protobuf fields, in which the metadata follows the graph. So only its end is rewritten.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, helper

from olive_image_eval.atomic import replacing

PREPROCESS = "olive_image_eval.preprocess"
"""The key of the op string that makes the model's input."""
REFERENCE_PREPROCESS = "olive_image_eval.reference_preprocess"
"""The key of the op string that the model's reference was fed with, where that was another."""
NAMES = "names"
"""The key of the class names, as a JSON list."""

_VARINT, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def write_metadata(path: Path, entries: Mapping[str, str | None]) -> None:
    """Set entries of a model's metadata, and remove those whose value is None. All others stay."""
    start, end = read_end(path)
    fields = ModelProto.FromString(end)
    merged = {each.key: each.value for each in fields.metadata_props} | dict(entries)
    helper.set_model_props(fields, {key: value for key, value in merged.items() if value is not None})
    write_end(path, start, fields.SerializeToString())


def read_end(path: Path) -> tuple[int, bytes]:
    """Return the offset at which the metadata starts, or the file's size if it has none, and the bytes from there."""
    size, start = path.stat().st_size, 0
    with path.open("rb") as file:
        while start < size:
            number, kind = divmod(_varint(file), 8)
            if number == ModelProto.METADATA_PROPS_FIELD_NUMBER:
                break
            if kind == _VARINT:
                _varint(file)
            else:
                file.seek(_varint(file) if kind == _WITH_LENGTH else _FIXED_BYTES[kind], os.SEEK_CUR)
            start = file.tell()
        file.seek(start)
        return start, file.read()


def write_end(path: Path, start: int, end: bytes) -> None:
    """Replace all that the file holds from the offset `start` on."""
    if path.stat().st_nlink > 1:  # Some of Olive's passes link their result to their input, which must not change.
        with replacing(path) as own:
            shutil.copyfile(path, own)
    with path.open("r+b") as file:
        file.seek(start)
        file.write(end)
        file.truncate()


def _varint(file: BinaryIO) -> int:
    value = shift = 0
    while True:
        (byte,) = file.read(1)
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value
