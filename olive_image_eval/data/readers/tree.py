"""Gives folders on disk and folders inside archives the same methods, so that one reader serves both."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from olive_image_eval.data import files
from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.files import ByteRange, Location, ZipMember
from olive_image_eval.errors import EvalError, InvalidImageError

MAX_EXPANSION = 100
"""An archive may unpack to this many times its size, or to `files.MAX_TEXT_BYTES`. Photos hardly compress at all."""


@dataclass(frozen=True)
class Folder:
    """A folder on disk. `ArchiveFolder` has the same methods for a folder inside a zip or a tar."""

    path: Path
    """For a folder in an archive, the archive's path followed by the folder's."""

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, path=self.path / name)

    def parent(self) -> "Folder":
        """Return the folder that holds this one. The top of an archive is its own parent."""
        return Folder(self.path.parent if self.path.name not in ("", "..") else self.path / "..")

    def children(self) -> tuple[list[str], list[str]]:
        """Return the sorted names of the subfolders and of the files, without hidden and system files."""
        return files.list_folder(self.path)

    def walk(self) -> Iterator[str]:
        """Yield every file below the folder, as a relative path with forward slashes."""
        return files.walk(self.path)

    def has(self, name: str) -> bool:
        """Tell whether a relative path exists."""
        return os.path.exists(self.path / name)  # noqa: PTH110 - pathlib raises on a name that is too long.

    def locate(self, name: str) -> Location:
        """Return the location of a file, for `read_image` with this folder's path as the base."""
        return name

    def read_list(self, name: str) -> bytes:
        """Return the content of a list or label file."""
        return files.read_bytes(self.path / name)


class Archive:
    """The files and subfolders in each folder of a zip or tar. A member without a location is a folder."""

    def __init__(self, path: Path, members: Iterable[tuple[str, ByteRange | ZipMember | None]]) -> None:
        self.path = path
        self.files: dict[str, dict[str, ByteRange | ZipMember]] = defaultdict(dict)
        self.subfolders: dict[str, set[str]] = defaultdict(set)
        for member, location in members:
            name = portable_name(inner_path(path, member))
            folder, _, file = name.rpartition("/") if location else (name, "", "")
            if any(map(files.is_litter, name.split("/"))):
                continue
            if location and self.files[folder].setdefault(file, location) is not location:
                raise EvalError(f"{path} holds {name} twice. Pack it again.")
            while folder:
                folder, _, child = folder.rpartition("/")
                self.subfolders[folder].add(child)


@dataclass(frozen=True)
class ArchiveFolder(Folder):
    """A folder inside a zip or tar."""

    archive: Archive

    def parent(self) -> Folder:
        return self if self.path == self.archive.path else replace(self, path=self.path.parent)

    def children(self) -> tuple[list[str], list[str]]:
        inner = self._inner("")
        return sorted(self.archive.subfolders.get(inner, ())), sorted(self.archive.files.get(inner, ()))

    def walk(self) -> Iterator[str]:
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            subfolders, names = (self / prefix).children()
            yield from (prefix + name for name in names)
            waiting += (f"{prefix}{name}/" for name in reversed(subfolders))

    def has(self, name: str) -> bool:
        return not isinstance(self.locate(name), InvalidImageError)

    def locate(self, name: str) -> ByteRange | ZipMember | InvalidImageError:
        folder, _, file = self._inner(name).rpartition("/")
        return self.archive.files.get(folder, {}).get(file) or InvalidImageError(f"there is no {self.path / name}")

    def read_list(self, name: str) -> bytes:
        content = files.read_image(self.locate(name), self.path)
        if isinstance(content, InvalidImageError):
            raise EvalError(f"Cannot read {self.path / name}: {content}.")
        return content

    def _inner(self, name: str) -> str:
        below = self.path.parts[len(self.archive.path.parts) :]
        return portable_name(posixpath.normpath("/".join([".", *below, name]))).removesuffix(".")


def inner_path(archive: Path, name: str) -> str:
    """Return a member's path with forward slashes. A path that leads out of the archive is an error."""
    path = posixpath.normpath(name.replace("\\", "/"))
    if re.match(r"/|\.\.(/|$)|[A-Za-z]:/", path):
        raise EvalError(
            f"{archive} holds the path {name[:200]!r}, which points outside the archive. Pack it again from its own "
            "folder."
        )
    return "" if path == "." else path


def check_expansion(where: str, packed: int, unpacked: int) -> None:
    """Raise an error if an archive of `packed` bytes unpacks to more than the limit."""
    if unpacked > max(files.MAX_TEXT_BYTES, MAX_EXPANSION * packed):
        raise EvalError(
            f"{where} expands past the limit: to over {files.MAX_TEXT_BYTES >> 20} MB, and over {MAX_EXPANSION} times "
            "its size. If you trust it, unpack it or save it without compression."
        )
