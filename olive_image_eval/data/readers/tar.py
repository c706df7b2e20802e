"""Reads tars, which hold a folder or WebDataset samples. A compressed tar is unpacked to a temporary file."""

import errno
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from olive_image_eval.data.files import ByteRange, TemporaryFolder, images_at, is_litter
from olive_image_eval.data.readers import webdataset
from olive_image_eval.data.readers.base import DataPath
from olive_image_eval.data.readers.folders import read_folder
from olive_image_eval.data.readers.tree import Archive, ArchiveFolder, check_expansion, inner_path
from olive_image_eval.data.source import IndexedSource, Source
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_COMPRESSIONS = {".gz": "gzip", ".tgz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


def read(given: DataPath, options: SourceOptions) -> Source:
    """Open one tar that holds a folder, or one split of the tars of a WebDataset."""
    temporary = TemporaryFolder()
    alone = _members(given.path, temporary) if len(given.names) == 1 else None
    if alone is not None and not webdataset.holds_samples(alone, options):
        source = read_folder(ArchiveFolder(given.path, Archive(given.path, alone)), options)
        source.temporary = temporary
        return source
    split, files = given.shards(options.split)
    tars = ((path, alone or _members(path, temporary)) for path in files)
    index, locations = webdataset.read_samples(given.description, tars, options)
    return IndexedSource(given.description, index, images_at(locations), split, temporary)


def _members(path: Path, temporary: TemporaryFolder) -> list[tuple[str, ByteRange | None]]:
    try:
        return list(_plain_members(path, _unpacked(path, temporary)))
    except (tarfile.TarError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        full = getattr(error, "errno", None) == errno.ENOSPC
        cure = "Point TMPDIR at a disk with room" if full else "Copy or download it again"
        raise EvalError(f"Cannot read {path} as a whole tar file ({error}). {cure}.") from None


def _unpacked(path: Path, temporary: TemporaryFolder) -> Path:
    if path.suffix.lower() not in _COMPRESSIONS:
        return path.absolute()
    plain, size = temporary.new_file(), path.stat().st_size
    with import_module(_COMPRESSIONS[path.suffix.lower()]).open(path) as packed, plain.open("wb") as unpacked:
        while chunk := packed.read(2**20):
            unpacked.write(chunk)
            check_expansion(str(path), size, unpacked.tell())
    return plain


def _plain_members(path: Path, plain: Path) -> Iterator[tuple[str, ByteRange | None]]:
    with plain.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
        for member in tar:
            if any(map(is_litter, inner_path(path, member.name.lstrip("/")).split("/"))):
                continue
            if not (member.isreg() or member.isdir()) or member.issparse():
                raise EvalError(f"{member.name} in {path} is a link. Pack with `tar --dereference --hard-dereference`.")
            yield member.name, None if member.isdir() else ByteRange(str(plain), member.offset_data, member.size)
        # tarfile takes a cut or damaged header for the end, which would lose the rest in silence.
        file.seek(tar.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("its end is missing")
        while rest := file.read(2**20):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("data follows its end")
