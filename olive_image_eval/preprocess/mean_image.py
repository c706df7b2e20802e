"""Reads a mean image from MXNet's NDArray file, or from BigDL's text file with one number per line."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.picture import Array

MAX_MEAN_BYTES = 32 * 2**20

_NDARRAY_LIST = struct.pack("<Q", 0x112)
_NDARRAY_HEADER = struct.Struct("<16xQIiI3q8xi")
_ONE_DENSE_FLOAT32_IMAGE = (1, 0xF993FAC9, 0, 3, 0)


def read_mean_image(path: Path) -> Array:
    """Return the mean as height x width x channels. A text file states no shape, so it gives one flat row."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_MEAN_BYTES + 1)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise EvalError(f"cannot read the mean file {path} ({error}). Name the one used in training.") from None
    if len(data) > MAX_MEAN_BYTES:
        raise EvalError(f"the mean file {path} is past the limit of {MAX_MEAN_BYTES >> 20} MB.")
    mean = _from_ndarray(data, path) if data.startswith(_NDARRAY_LIST) else _from_text(data, path)
    if not mean.size or not np.isfinite(mean).all():
        raise EvalError(f"the mean file {path} is empty, or holds values that are not finite.")
    return mean


def _from_ndarray(data: bytes, path: Path) -> Array:
    if len(data) >= _NDARRAY_HEADER.size:
        count, magic, storage, rank, *shape, dtype = _NDARRAY_HEADER.unpack_from(data)
        whole = min(shape) > 0 and _NDARRAY_HEADER.size + 4 * math.prod(shape) <= len(data)
        if whole and (count, magic, storage, rank, dtype) == _ONE_DENSE_FLOAT32_IMAGE:
            return np.frombuffer(data, "<f4", math.prod(shape), _NDARRAY_HEADER.size).reshape(shape).transpose(1, 2, 0)
    raise EvalError(f"{path} is not one whole float32 array of channels x height x width, as MXNet 1.x saves it.")


def _from_text(data: bytes, path: Path) -> Array:
    try:
        return np.array(data.decode("utf-8-sig").split(), np.float32)
    except ValueError as error:
        raise EvalError(
            f"the mean file {path} is neither an MXNet array nor UTF-8 text with one number per line ({error})."
        ) from None
