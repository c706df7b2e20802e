"""Reads a whole .npz file into memory: a model's outputs, its constant inputs, or the features of texts."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from olive_image_eval.data.readers.npz import open_npz, read_array
from olive_image_eval.errors import EvalError


def read_npz(path: str | Path) -> dict[str, NDArray[Any]]:
    """Return the file's arrays by name. The file has the size limit of every archive, and is never unpickled."""
    with open_npz(str(path), Path(path).expanduser()) as (archive, stored):
        if any(array.dtype.hasobject for array in stored):
            raise EvalError(
                f"{path} holds Python objects, which are not read because that would run code. "
                "Save plain arrays: np.array(ids, dtype=str) for text, np.stack(rows) for numbers."
            )
        return {array.key: read_array(archive, array) for array in stored}
