"""Chooses the reader for a file or a folder. A new format needs a function and a line in `READERS`."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from olive_image_eval.data.files import IMAGE_SUFFIXES, walk
from olive_image_eval.data.readers import folders, npz, recordio, tar
from olive_image_eval.data.readers.base import TABLE_OPTIONS, DataPath
from olive_image_eval.data.readers.boxes import datasets, yolo
from olive_image_eval.data.readers.lists import listing
from olive_image_eval.data.readers.lists.list_file import LIST_SUFFIXES
from olive_image_eval.data.readers.sequencefile import bigdl
from olive_image_eval.data.source import Source
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions


@dataclass(frozen=True)
class Reader:
    """A format that `--data` takes, and the function that opens it."""

    name: str
    """What messages call the format."""
    read: Callable[[DataPath, SourceOptions], Source]
    suffixes: tuple[str, ...] = ()
    options: tuple[str, ...] = TABLE_OPTIONS
    """The options of `SourceOptions` that apply to the format."""
    joins_files: bool = False
    """Several files of this format, in a folder or matched by a pattern, make one dataset."""
    recognises: Callable[[Path], bool] | None = None
    """Tells whether a file or folder has this format, where no suffix says so."""


def _read_parquet(given: DataPath, options: SourceOptions) -> Source:
    from olive_image_eval.data.readers import parquet  # pyarrow is slow to import.

    return parquet.read(given, options)


def _read_saved(given: DataPath, options: SourceOptions) -> Source:
    from olive_image_eval.data.readers.huggingface import saved  # pyarrow is slow to import.

    return saved.read(given, options)


def _is_saved(path: Path) -> bool:
    signs = (["dataset_dict.json"], ["state.json", "dataset_info.json"])
    return any(all(os.path.exists(path / name) for name in names) for names in signs)  # noqa: PTH110


_MXNET_OPTIONS = ("split", "path_imglist", "path_imgidx", "label_width")
FOLDERS = Reader("a folder of images", folders.read)
IMAGES = Reader("single images", folders.read_single_images, IMAGE_SUFFIXES, ("split",), joins_files=True)
BOXES = Reader(
    "COCO, YOLO or Pascal VOC labels",
    datasets.read,
    yolo.SUFFIXES,
    ("split", "image_root"),
    recognises=datasets.holds_boxes,
)
READERS = (
    FOLDERS,
    Reader("a list", listing.read, LIST_SUFFIXES, (*TABLE_OPTIONS, "image_root")),
    Reader("a zip", folders.read_zip, (".zip",)),
    Reader("NumPy arrays", npz.read, (".npz",)),
    Reader("Parquet files", _read_parquet, (".parquet", ".pq"), joins_files=True),
    Reader("tars", tar.read, tar.TAR_SUFFIXES, joins_files=True),
    Reader("a saved dataset", _read_saved, recognises=_is_saved),
    Reader("RecordIO files", recordio.read, (".rec",), _MXNET_OPTIONS, recognises=recordio.holds_recordio),
    Reader("SequenceFiles", bigdl.read, (".seq",), ("split",), recognises=bigdl.holds_sequencefiles),
    BOXES,
    IMAGES,
)


def by_suffix(name: str) -> Reader | None:
    """Return the reader that a file name's suffix asks for, if there is one."""
    return next((reader for reader in READERS if name.lower().endswith(reader.suffixes)), None)


def for_file(path: Path) -> tuple[Reader, DataPath]:
    """Return the reader of a file, chosen by its suffix or else by its content, and what to pass to it."""
    # COCO's and VOC's files have the suffixes of lists.
    reader = BOXES if datasets.holds_boxes(path) else by_suffix(path.name) or _by_content(path)
    if reader is None:
        known = ", ".join(f"{r.name} ({', '.join(r.suffixes[:4])})" if r.suffixes else r.name for r in READERS)
        raise EvalError(
            f"--data cannot read {path}. It takes {known}. Unpack other archives, or save it as one of these."
        )
    return reader, DataPath(str(path), path.parent, [path.name])


def for_folder(folder: Path) -> tuple[Reader, DataPath]:
    """Return the reader of a folder, chosen by the files in it, and what to pass to it."""
    if recognised := _by_content(folder):
        return recognised, DataPath(str(folder), folder)
    # Most of the first files decide, so that neither an archive among images nor a logo beside shards misleads.
    seen = Counter(islice((reader for name in walk(folder) if (reader := by_suffix(name)) and reader.joins_files), 50))
    reader = max(READERS, key=seen.__getitem__)
    if reader in (IMAGES, FOLDERS):
        return FOLDERS, DataPath(str(folder), folder)
    names = [name for name in walk(folder) if by_suffix(name) == reader]
    return reader, DataPath(str(folder), folder, names, is_folder=True)


def _by_content(path: Path) -> Reader | None:
    return next((reader for reader in READERS if reader.recognises and reader.recognises(path)), None)
