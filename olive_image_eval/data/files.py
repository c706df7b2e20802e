"""Lists folders, and reads lists and images from disk within the size limits."""

import contextlib
import io
import os
import shutil
import stat
import struct
import tempfile
import uuid
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from olive_image_eval.data.source import MAX_IMAGE_BYTES, ReadImages
from olive_image_eval.errors import EvalError, InvalidImageError

MAX_TEXT_BYTES = 256 * 2**20
"""Per list or label file. A list of ImageNet's 1.28 million training images has about 50 MB."""

# Formats that the decoder may lack are listed too: such a file must stop the run, not vanish from it.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".jp2", ".jxl", ".heic", ".heif"),
)
_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found", "icon\r"}


def is_image_name(name: str) -> bool:
    """Tell whether a file name ends in the suffix of an image format."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_litter(name: str) -> bool:
    """Tell whether a file or folder is hidden, or is one that an operating system or a tool leaves behind."""
    return name.startswith(".") or name.lower() in _LITTER


def user_path(text: str) -> Path:
    """Return the path that the user wrote, with `~/` expanded, because no shell does that in a workflow file."""
    return Path(text).expanduser() if text.startswith(("~/", "~\\")) else Path(text)


def list_folder(folder: Path) -> tuple[list[str], list[str]]:
    """Return the sorted names of the subfolders and of the files, without those that `is_litter` recognises."""
    try:
        with os.scandir(folder) as scan:
            children = sorted((child.name, child.is_dir()) for child in scan if not is_litter(child.name))
    except OSError as error:
        raise EvalError(f"Cannot list the folder {folder}: {error.strerror}.") from None
    return [name for name, is_dir in children if is_dir], [name for name, is_dir in children if not is_dir]


def walk(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield every file below the folder, as a relative path with forward slashes. Links are followed."""
    real = folder.resolve()
    if real in above:
        raise EvalError(f"{folder} links back to {real}, which holds it. Remove the link.")
    subfolders, files = list_folder(folder)
    yield from (prefix + name for name in files)
    for name in subfolders:
        yield from walk(folder / name, f"{prefix}{name}/", (*above, real))


def read_text(path: Path) -> str:
    """Read a list or label file as UTF-8 text."""
    return decode_text(str(path), read_bytes(path))


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """Read a list or label file, which may have up to `limit` bytes, or else `MAX_TEXT_BYTES`."""
    limit = limit or MAX_TEXT_BYTES
    try:
        if path.stat().st_size > limit:
            raise EvalError(f"{path} is over the limit of {limit >> 20} MB for a list or label file.")
        return path.read_bytes()
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}.") from None


def decode_text(where: str, content: bytes) -> str:
    """Decode UTF-8, and turn every kind of line end into a newline. `where` names the file in the error."""
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    raise EvalError(f'{where} is not UTF-8 text. Save it as UTF-8 (Excel: "CSV UTF-8"; PowerShell: -Encoding utf8).')


class ByteRange(NamedTuple):
    """A range of bytes in a larger file, such as an image in a tar."""

    file: str
    offset: int
    size: int


class ZipMember(NamedTuple):
    """An image inside a zip file, as the zip's directory describes it."""

    file: str
    header: int
    packed_size: int
    size: int
    method: int
    crc: int


UNZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError)

Location = str | ByteRange | ZipMember | bytes | InvalidImageError | None
"""Where an image is: a file of its own, a part of one, in memory, or nowhere."""


def read_image(location: Location, base: Path) -> bytes | InvalidImageError:
    """Return an image's undecoded bytes, or the error that says why there are none. Relative paths start at `base`."""
    if location is None:
        return InvalidImageError("the row holds no image")
    if isinstance(location, InvalidImageError):
        return location
    if isinstance(location, ZipMember):
        return _oversize(location.size) or _read_zipped(location)
    if isinstance(location, bytes):
        return _oversize(len(location)) or location
    if isinstance(location, ByteRange):
        return _oversize(location.size) or read_range(location)
    if "://" in location:
        return InvalidImageError(f"{location} is an address, and only files are read: download it first")
    # One thread reads for all models, and pathlib and buffering would cost it more than a small file does.
    path = os.path.join(base, location)  # noqa: PTH118
    try:
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            return InvalidImageError(f"{path} is not a regular file")
        if oversize := _oversize(status.st_size):
            return oversize
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()
    except OSError as error:
        return InvalidImageError(f"cannot read {path}: {error.strerror}")


def _oversize(size: int) -> InvalidImageError | None:
    if size <= MAX_IMAGE_BYTES:
        return None
    return InvalidImageError(f"it has {size:,} bytes, over the limit of {MAX_IMAGE_BYTES >> 20} MB per image")


def _read_zipped(member: ZipMember) -> bytes:
    """Unpack one image. A `ZipFile` would hold the whole directory, and cannot be pickled or shared after a fork."""
    info = zipfile.ZipInfo()
    info.compress_size, info.file_size = member.packed_size, member.size
    info.compress_type, info.CRC = member.method, member.crc
    try:
        with open(member.file, "rb") as file:  # noqa: PTH123 - a Path for each image is slower than the read.
            file.seek(member.header)
            file.seek(sum(struct.unpack("<26xHH", file.read(30))), os.SEEK_CUR)  # Past the name and the extra field.
            # With a size, nothing beyond it is unpacked, whatever the directory claimed.
            return zipfile.ZipExtFile(file, "r", info).read(member.size + 1)
    except (*UNZIP_ERRORS, OSError) as error:
        raise EvalError(
            f"{member.file} is damaged at byte {member.header} ({error}). Copy or download it again."
        ) from None


def read_range(extent: ByteRange) -> bytes:
    """Return the bytes of a part of a file. A file that ends before the part does is an error."""
    try:
        with Path(extent.file).open("rb") as file:
            file.seek(extent.offset)
            content = file.read(extent.size)
    except OSError as error:
        raise EvalError(f"Cannot read {extent.file}: {error.strerror}.") from None
    if len(content) < extent.size:
        raise EvalError(f"{extent.file} is cut short. Copy or download it again.")
    return content


class TemporaryFolder:
    """A temporary folder for data that can only be read front to back. It is removed along with this object."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="olive-image-eval-"))
        # A pickled copy in a worker process has no finalizer, and leaves the removal to the original.
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def new_file(self) -> Path:
        """Return an unused path in the folder."""
        return self.folder / f"unpacked-{uuid.uuid4().hex}"

    def keep(self, content: bytes) -> ByteRange:
        """Append the bytes to a file in the folder, and return where they lie."""
        # A file for each process, because forked data loader workers share the folder.
        path = self.folder / str(os.getpid())
        try:
            with path.open("ab") as file:
                offset = file.tell()
                file.write(content)
        except OSError as error:
            raise EvalError(f"Cannot write {path}: {error.strerror}. Point TMPDIR at a disk with room.") from None
        return ByteRange(str(path), offset, len(content))


def images_at(locations: Sequence[Location], base: Path = Path()) -> ReadImages:
    """Return a function that reads the images at these locations by position. Relative paths start at `base`."""
    return partial(_read_positions, locations, base.absolute())


def _read_positions(
    locations: Sequence[Location], base: Path, positions: Sequence[int]
) -> Iterator[bytes | InvalidImageError]:
    return (read_image(locations[position], base) for position in positions)
