"""Converts between NumPy and Arrow arrays through their buffers.

`pyarrow.array` and `to_numpy` would do the same, but they import pandas, which adds half a second to every run.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray


def numbers(values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> pa.Array:
    """Return a column of numbers or booleans, which is null wherever `present` is false."""
    buffers = [None if present is None else _buffer(present), _buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def binaries(values: Sequence[bytes]) -> pa.Array:
    """Return a column of byte strings, in which an empty one is null."""
    return _strings(pa.binary(), values, _buffer(np.array([bool(each) for each in values], bool)))


def texts(values: Sequence[str]) -> pa.Array:
    """Return a column of text. What is not valid in UTF-8, as in some file names, is spelled out with backslashes."""
    return _strings(pa.string(), [each.encode(errors="backslashreplace") for each in values], None)


def lists(rows: NDArray[Any], filled: ArrayLike) -> pa.Array:
    """Return a column with a list for each row of a matrix, which holds the values at the places that are `filled`."""
    filled = np.broadcast_to(filled, rows.shape)
    offsets = np.cumsum([0, *filled.sum(axis=1)], dtype=np.int32)
    return pa.ListArray.from_arrays(numbers(offsets), numbers(rows[filled]))


def ragged(rows: Sequence[ArrayLike], dtype: np.dtype[Any]) -> pa.Array:
    """Return a column with a flat list for each array. The arrays may differ in size."""
    flat = [np.asarray(each, dtype).ravel() for each in rows]
    offsets = np.cumsum([0, *map(len, flat)], dtype=np.int64)
    return pa.LargeListArray.from_arrays(numbers(offsets), numbers(np.concatenate([np.empty(0, dtype), *flat])))


def to_numpy(column: pa.Array) -> NDArray[Any]:
    """Return a column of numbers or booleans as an array. It must hold no null."""
    if column.type != pa.bool_():
        return np.from_dlpack(column)
    bits = np.unpackbits(np.frombuffer(column.buffers()[1], np.uint8), bitorder="little")
    return bits[column.offset : column.offset + len(column)].view(bool)


def flattened(column: pa.Array) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the values of a column of lists in one array, and the length of each list."""
    offsets = to_numpy(column.offsets)
    return to_numpy(column.values)[offsets[0] : offsets[-1]], np.diff(offsets)


def _strings(kind: pa.DataType, values: Sequence[bytes], present: pa.Buffer | None) -> pa.Array:
    offsets = np.cumsum([0, *map(len, values)], dtype=np.int32)
    return pa.Array.from_buffers(kind, len(values), [present, _buffer(offsets), pa.py_buffer(b"".join(values))])


def _buffer(values: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer((np.packbits(values, bitorder="little") if values.dtype == bool else values).tobytes())
