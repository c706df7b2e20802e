"""Reads NumPy's .npz files of images and labels, as MedMNIST and Keras ship them. Pickles are never loaded."""

import math
import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.batching import batches
from olive_image_eval.data.columns import index_table, is_label_name, is_path_name, require_one_column
from olive_image_eval.data.files import MAX_TEXT_BYTES, TemporaryFolder
from olive_image_eval.data.readers.base import DataPath
from olive_image_eval.data.readers.zip import open_zip
from olive_image_eval.data.source import (
    MAX_IMAGE_BYTES,
    ImageData,
    Index,
    IndexedSource,
    Source,
    column_list,
    find_column,
)
from olive_image_eval.data.splits import choose_split, split_in_name
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

_CLASS_NAMES = re.compile(r"classes|(class|label|target)_?names", re.IGNORECASE)
_CHANNELS = (1, 3, 4)


class StoredArray(NamedTuple):
    """An array in an .npz file, as its header describes it."""

    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        """The number of bytes that the array needs. An element of no width counts as one byte."""
        return math.prod(self.shape) * max(self.dtype.itemsize, 1)


def read(given: DataPath, options: SourceOptions) -> Source:
    """Open the images and the labels of one split of an .npz file."""
    where, temporary = given.description, TemporaryFolder()
    with open_npz(where, given.path) as (archive, stored):
        split, arrays = _of_split(where, stored, options.split)
        images = _images(where, arrays, options.image_column)
        index = _index(where, archive, arrays, images, options.label_column)
        file = temporary.new_file()
        with archive.open(images.key + ".npy") as packed, file.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
        _check_range(where, images, np.load(file, mmap_mode="r"))
    return IndexedSource(where, index, partial(_read_rows, file), split, temporary)


def _read_rows(file: Path, positions: Sequence[int]) -> Iterator[ImageData]:
    # The file is mapped anew for each batch, or every image that was read would stay in memory.
    for batch in batches(positions, 256):
        images = np.load(file, mmap_mode="r")
        yield from (_rgb(images[position]) for position in batch)


@contextmanager
def open_npz(where: str, path: Path) -> Iterator[tuple[zipfile.ZipFile, list[StoredArray]]]:
    """Open an .npz file within the size limit of an archive, and list its arrays without loading any.

    Every .npz file that we read is opened here. `where` is its name in messages.
    """
    if not path.is_file():
        raise EvalError(f"Cannot read {where}: there is no such file.")
    with open_zip(where, path) as archive:
        try:
            yield archive, [_header(archive, name) for name in archive.namelist() if name.endswith(".npy")]
        except ValueError as error:
            raise EvalError(f"{where} holds a faulty array ({error}). Save or download it again.") from None


def read_array(archive: zipfile.ZipFile, array: StoredArray) -> NDArray[Any]:
    """Load one array of a file that `open_npz` opened."""
    with archive.open(array.key + ".npy") as file:
        return np.asarray(np.lib.format.read_array(file, allow_pickle=False))


def _header(archive: zipfile.ZipFile, name: str) -> StoredArray:
    with archive.open(name) as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    array = StoredArray(name.removesuffix(".npy"), shape, dtype)
    # NumPy allocates what the header claims before it reads anything, which would get round the size limit.
    if not dtype.hasobject and array.size > archive.getinfo(name).file_size:
        raise ValueError(f"{array.key} has the shape {shape}, but not that much data")
    return array


def _of_split(
    where: str, stored: Sequence[StoredArray], wanted: str | None
) -> tuple[str | None, dict[str, StoredArray]]:
    """Choose the split, and return it with its arrays and those that belong to no split.

    The split is removed from the arrays' names, so that `test_labels` becomes `labels`.
    """
    groups: dict[str, dict[str, StoredArray]] = defaultdict(dict)
    for array in stored:
        split, name = split_in_name(array.key)
        groups[split][name] = array
    common = groups.pop("", {})
    splits = [split for split, arrays in groups.items() if any(len(array.shape) > 2 for array in arrays.values())]
    chosen = choose_split(where, splits, wanted and wanted.lower()) if splits else None
    return chosen, {**common, **groups.get(chosen or "", {})}


def _images(where: str, arrays: dict[str, StoredArray], wanted: str | None) -> StoredArray:
    candidates = [name for name, array in arrays.items() if len(array.shape) > 2]
    if wanted is not None:
        candidates = [find_column(where, list(arrays), split_in_name(wanted)[1], "--image-column")]
    if not candidates:
        held = column_list([f"{array.key} {array.shape}" for array in arrays.values()]) or "nothing"
        has_objects = any(array.dtype.hasobject for array in arrays.values())
        pickled = " Arrays of objects are pickles, which are not loaded." if has_objects else ""
        raise EvalError(f"{where} has no array of images x height x width, only: {held}.{pickled} Save one as uint8.")
    images = arrays[require_one_column(where, candidates, "image_column")]
    shape = images.shape
    if not (len(shape) == 3 or (len(shape) == 4 and {shape[1], shape[3]} & {*_CHANNELS})) or 0 in shape:
        raise EvalError(f"{images.key} in {where} has the shape {shape}, not that of pictures with 1, 3 or 4 channels.")
    if images.dtype.kind not in "iu":
        raise EvalError(f"{images.key} in {where} holds {images.dtype}, which has no agreed range. Save it as uint8.")
    if images.size > MAX_IMAGE_BYTES * shape[0]:
        raise EvalError(f"The images of {where} are over the limit of {MAX_IMAGE_BYTES >> 20} MB each.")
    return images


def _check_range(where: str, images: StoredArray, pixels: Any) -> None:
    if images.dtype != np.uint8 and not 0 <= pixels.min() <= pixels.max() <= 255:
        raise EvalError(f"{images.key} in {where} has values outside 0 to 255. Scale them, and save it as uint8.")


def _index(
    where: str, archive: zipfile.ZipFile, arrays: dict[str, StoredArray], images: StoredArray, wanted: str | None
) -> Index:
    count = images.shape[0]
    wanted = wanted and split_in_name(wanted)[1]
    columns: dict[str, list[Any]] = {}
    class_names = None
    for name, array in arrays.items():
        loadable = not array.dtype.hasobject and len(array.shape) in (1, 2) and array.size <= MAX_TEXT_BYTES
        if loadable and _CLASS_NAMES.fullmatch(name) and array.dtype.kind in "SU" and array.shape[0] != count:
            class_names = _load(archive, array)
        elif loadable and array.shape[0] == count:
            columns[name] = _load(archive, array)
        elif name == wanted or (wanted is None and is_label_name(name) and not _CLASS_NAMES.fullmatch(name)):
            raise EvalError(
                f"{array.key} in {where} holds {array.dtype} of shape {array.shape}, for {count} images. Save a plain "
                "number or text for each image, not Python objects, which need pickle; or give --label-column none."
            )
    paths = next((columns.pop(name) for name in list(columns) if is_path_name(name.removesuffix("s"))), None)
    # A row of numbers marks classes only if they are all 0 or 1. Other rows are boxes or embeddings.
    unfit = [name for name, cells in columns.items() if isinstance(cells[0], list) and not np.isin(cells, (0, 1)).all()]
    for name in unfit:
        if name == wanted or (wanted is None and (is_label_name(name) or len(columns) == 1)):
            raise EvalError(
                f"{name} in {where} has several numbers for an image, and not only 0 and 1. Save class numbers."
            )
        del columns[name]
    index = index_table(where, list(map(str, paths)) if paths else [None] * count, columns, wanted)
    if class_names and index.class_names is None:
        if any(label >= len(class_names) for entry in index.entries for label in entry.labels):
            raise EvalError(
                f"{where} has labels past its {len(class_names)} class names. Number the classes from 0, and give each "
                "a name."
            )
        index.class_names = class_names
    return index


def _load(archive: zipfile.ZipFile, array: StoredArray) -> list[Any]:
    values = read_array(archive, array)
    values = np.char.decode(values) if values.dtype.kind == "S" else values
    return list((values[:, 0] if values.shape[1:] == (1,) else values).tolist())


def _rgb(image: Any) -> ImageData:
    if image.ndim == 2:
        image = image[..., None]
    elif image.shape[2] not in _CHANNELS:
        image = image.transpose(1, 2, 0)
    return np.array(image.repeat(3, axis=2) if image.shape[2] == 1 else image, np.uint8, order="C")
