"""Reads NumPy's .npz files, and never unpickles them."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError


def read_npz(path: str | Path) -> dict[str, NDArray[Any]]:
    try:
        with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return {name: np.asarray(array) for name, array in arrays.items()}
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise EvalError(
                f"{path} holds Python objects, which are not read because that would run code. "
                "Save plain arrays: np.array(ids, dtype=str) for text, np.stack(rows) for numbers."
            ) from None
        raise EvalError(
            f"{path} is not an .npz file, or is cut short. Write it with np.savez, or copy it again."
        ) from None
