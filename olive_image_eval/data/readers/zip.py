"""Opens zip files within the size limits, and lists their members."""

import io
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from olive_image_eval.data.files import UNZIP_ERRORS, ZipMember
from olive_image_eval.data.readers.tree import Archive, ArchiveFolder, Folder, check_expansion
from olive_image_eval.errors import EvalError

_ENCRYPTED, _UTF8 = 0x1, 0x800


def zip_folder(path: Path) -> Folder:
    """Return the top folder of a zip, whose files can then be read in place."""
    with open_zip(str(path), path) as archive:
        infos = archive.infolist()
    del archive
    return ArchiveFolder(path, Archive(path, _members(path, infos)))


@contextmanager
def open_zip(where: str, content: Path | bytes) -> Iterator[zipfile.ZipFile]:
    """Open a zip, an .xlsx or an .npz file. Refuse one that is encrypted or expands past the limit."""
    try:
        with zipfile.ZipFile(content if isinstance(content, Path) else io.BytesIO(content)) as archive:
            size = content.stat().st_size if isinstance(content, Path) else len(content)
            check_expansion(where, size, sum(info.file_size for info in archive.infolist()))
            for info in archive.infolist():
                # Python unpacks the other methods without a bound, or not at all.
                if info.flag_bits & _ENCRYPTED or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise EvalError(f"{where} has a password, or a compression other than deflate. Unpack it first.")
            yield archive
    except (*UNZIP_ERRORS, OSError, UnicodeError) as error:
        raise EvalError(f"Cannot read {where} as a whole zip file ({error}). Copy or download it again.") from None


def _members(path: Path, infos: list[zipfile.ZipInfo]) -> Iterator[tuple[str, ZipMember | None]]:
    """Yield each member's name and location. `infos` is emptied on the way, because its items take much memory."""
    file = str(path.absolute())
    while infos:
        info = infos.pop()
        name = info.filename
        if not info.flag_bits & _UTF8 and not name.isascii():
            with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so.
                name = name.encode("cp437").decode()
        if stat.S_ISLNK(info.external_attr >> 16):
            raise EvalError(f"{name} in {path} is a link. Pack the files themselves.")
        place = ZipMember(file, info.header_offset, info.compress_size, info.file_size, info.compress_type, info.CRC)
        yield name, None if name.endswith(("/", "\\")) else place
