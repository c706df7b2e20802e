"""A folder on disk or inside an archive, so that class folders and lists are read alike in both."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from olive_image_eval.data import files
from olive_image_eval.data.entries import portable
from olive_image_eval.data.files import Extent, Location, Zipped
from olive_image_eval.errors import EvalError, InvalidImageError

MAX_EXPANSION = 100
"""Times its own size that an archive may unpack to, once it is past `files.MAX_TEXT_BYTES`. Photos hardly shrink."""


@dataclass(frozen=True)
class Folder(ABC):
    path: Path
    """In an archive, the archive's path and then the folder's."""

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, path=self.path / name)

    @abstractmethod
    def parent(self) -> "Folder": ...

    @abstractmethod
    def children(self) -> tuple[list[str], list[str]]:
        """The names of the subfolders and of the files, sorted and without litter."""

    @abstractmethod
    def walk(self) -> Iterator[str]:
        """Every file below, as a relative path with forward slashes."""

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def locate(self, name: str) -> Location:
        """Where a `FileSource` whose base is `path` finds the file."""

    @abstractmethod
    def read_list(self, name: str) -> bytes: ...


class DiskFolder(Folder):
    def parent(self) -> Folder:
        return DiskFolder(self.path.parent if self.path.name not in ("", "..") else self.path / "..")

    def children(self) -> tuple[list[str], list[str]]:
        return files.list_folder(self.path)

    def walk(self) -> Iterator[str]:
        return files.walk(self.path)

    def has(self, name: str) -> bool:
        return files.exists(self.path / name)

    def locate(self, name: str) -> Location:
        return name

    def read_list(self, name: str) -> bytes:
        return files.read_bytes(self.path / name)


class Archive:
    """The members of a zip or tar, by their paths. A folder's own member has no location."""

    def __init__(self, path: Path, members: Iterable[tuple[str, Extent | Zipped | None]]) -> None:
        self.path = path
        self.files: dict[str, dict[str, Extent | Zipped]] = defaultdict(dict)
        self.subfolders: dict[str, set[str]] = defaultdict(set)
        for member, location in members:
            name = portable(inner_path(path, member))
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

    def locate(self, name: str) -> Extent | Zipped | InvalidImageError:
        folder, _, file = self._inner(name).rpartition("/")
        return self.archive.files.get(folder, {}).get(file) or InvalidImageError(f"there is no {self.path / name}")

    def read_list(self, name: str) -> bytes:
        content = files.read_image(self.locate(name), self.path)
        if isinstance(content, InvalidImageError):
            raise EvalError(f"Cannot read {self.path / name}: {content}.")
        return content

    def _inner(self, name: str) -> str:
        below = self.path.parts[len(self.archive.path.parts) :]
        return portable(posixpath.normpath("/".join([".", *below, name]))).removesuffix(".")


def inner_path(archive: Path, name: str) -> str:
    """A member's path with forward slashes, which some tools on Windows do not write. It must stay in the archive."""
    path = posixpath.normpath(name.replace("\\", "/"))
    if re.match(r"/|\.\.(/|$)|[A-Za-z]:/", path):
        raise EvalError(f"{archive} holds the path {name[:200]!r}, which leaves it. Pack it again from its own folder.")
    return "" if path == "." else path


def check_expansion(where: str, packed: int, unpacked: int) -> None:
    if unpacked > max(files.MAX_TEXT_BYTES, MAX_EXPANSION * packed):
        raise EvalError(
            f"{where} expands past the limit: to over {files.MAX_TEXT_BYTES >> 20} MB, and over {MAX_EXPANSION} times "
            "its size. If you trust it, unpack it or save it without compression."
        )
