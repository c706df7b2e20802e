"""Which reader takes a path."""

from collections import Counter
from itertools import islice
from pathlib import Path

from olive_image_eval.data.files import IMAGE_SUFFIXES, exists, walk
from olive_image_eval.data.readers.base import TABLE_OPTIONS, Given, Reader
from olive_image_eval.data.readers.lists.listing import LIST_SUFFIXES
from olive_image_eval.data.readers.recordio.records import holds_recordio
from olive_image_eval.data.readers.sequencefile.bigdl import holds_sequencefiles
from olive_image_eval.data.readers.tar import TAR_SUFFIXES
from olive_image_eval.errors import EvalError


def _is_saved(path: Path) -> bool:
    return exists(path / "dataset_dict.json") or (exists(path / "state.json") and exists(path / "dataset_info.json"))


_MXNET_OPTIONS = ("split", "path_imglist", "path_imgidx", "label_width")
FOLDERS = Reader("a folder of images", "folders", options=TABLE_OPTIONS)
IMAGES = Reader("single images", "images", IMAGE_SUFFIXES, many=True)
READERS = (
    FOLDERS,
    Reader("a list", "lists.listing", LIST_SUFFIXES, (*TABLE_OPTIONS, "image_root")),
    Reader("a zip", "zip", (".zip",), TABLE_OPTIONS),
    Reader("NumPy arrays", "npz", (".npz",), TABLE_OPTIONS),
    Reader("Parquet files", "parquet", (".parquet", ".pq"), TABLE_OPTIONS, many=True),
    Reader("tars", "tar", TAR_SUFFIXES, TABLE_OPTIONS, many=True),
    Reader("a saved dataset", "huggingface.saved", options=TABLE_OPTIONS, recognises=_is_saved),
    Reader("RecordIO files", "recordio.records", (".rec",), _MXNET_OPTIONS, recognises=holds_recordio),
    Reader("SequenceFiles", "sequencefile.bigdl", (".seq",), ("split",), recognises=holds_sequencefiles),
    IMAGES,
)


def by_suffix(name: str) -> Reader | None:
    return next((reader for reader in READERS if name.lower().endswith(reader.suffixes)), None)


def for_file(path: Path) -> tuple[Reader, Given]:
    reader = by_suffix(path.name) or _by_content(path)
    if reader is None:
        known = ", ".join(f"{r.what} ({', '.join(r.suffixes[:4])})" if r.suffixes else r.what for r in READERS)
        raise EvalError(
            f"--data cannot read {path}. It takes {known}. Unpack other archives, or save it as one of these."
        )
    return reader, Given(str(path), path.parent, [path.name])


def for_folder(folder: Path) -> tuple[Reader, Given]:
    if recognised := _by_content(folder):
        return recognised, Given(str(folder), folder)
    # The first files decide, so that neither an archive left among images nor a logo beside shards misleads.
    seen = Counter(islice((reader for name in walk(folder) if (reader := by_suffix(name)) and reader.many), 50))
    reader = max(READERS, key=seen.__getitem__)
    if reader in (IMAGES, FOLDERS):
        return FOLDERS, Given(str(folder), folder)
    return reader, Given(str(folder), folder, [name for name in walk(folder) if by_suffix(name) == reader])


def _by_content(path: Path) -> Reader | None:
    return next((reader for reader in READERS if reader.recognises and reader.recognises(path)), None)
