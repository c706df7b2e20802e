"""Finds the files that annotations name, although they were written on Windows or on another machine."""

import os
from collections import defaultdict
from pathlib import Path

from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.files import user_path
from olive_image_eval.data.readers.lists.image_root import children_or_none
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.errors import EvalError


def absolute(path: Path) -> Path:
    """Return a path without `..`. Links are kept, because labels lie beside a linked `images` and not its target."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def given_root(image_root: str) -> Path:
    """Return the folder that `--image-root` names."""
    if not os.path.isdir(path := absolute(user_path(image_root))):  # noqa: PTH112 - pathlib raises on a long name.
        raise EvalError(f"--image-root: there is no folder {path}. Give the unpacked folder of the images.")
    return path


def folded(name: str) -> str:
    """Return a file name in the form in which names are compared, without its letter case."""
    return portable_name(name).casefold()


class Disk:
    """Looks up paths without regard to letter case or the kind of slash. It lists each folder once."""

    def __init__(self) -> None:
        self._children: dict[Path, tuple[list[str], list[str]]] = {}
        self._spellings: dict[Path, dict[str, list[str]]] = {}

    def folders(self, folder: Path) -> list[Path]:
        """Return the subfolders of a folder, or none if it is missing."""
        return [folder / name for name in self._list(folder)[0]]

    def files(self, folder: Path, *suffixes: str) -> list[Path]:
        """Return the files in a folder that have one of these suffixes."""
        return [folder / name for name in self._list(folder)[1] if name.lower().endswith(suffixes)]

    def find(self, start: Path, name: str) -> Path | None:
        """Return the file or folder at a path that is absolute or begins at `start`, if there is one."""
        name = name.replace("\\", "/")
        if os.path.exists(as_written := os.path.normpath(start / name)):  # noqa: PTH110
            return Path(as_written)
        for part in os.path.normpath(name).replace(os.sep, "/").split("/"):
            if part in ("", ".."):
                start = start.parent if part else Path(start.anchor)
            elif child := self._child(start, part):
                start = start / child
            else:
                return None
        return start

    def find_moved(self, start: Path, name: str, shortest: int = 1) -> Path | None:
        """Find a path as it is written or else by its longest end, of at least `shortest` parts, below `start`."""
        parts = name.replace("\\", "/").rstrip("/").split("/")
        ends = ("/".join(parts[cut:]) for cut in range(max(1, len(parts) - 20), len(parts) - shortest + 1))
        return self.find(start, name) or next(filter(None, (self.find(start, end) for end in ends)), None)

    def _list(self, folder: Path) -> tuple[list[str], list[str]]:
        if folder not in self._children:
            self._children[folder] = children_or_none(Folder(folder))
        return self._children[folder]

    def _child(self, folder: Path, name: str) -> str | None:
        if folder not in self._spellings:
            self._spellings[folder] = defaultdict(list)
            for names in self._list(folder):
                for child in names:
                    self._spellings[folder][folded(child)].append(child)
        alike = self._spellings[folder].get(folded(name), [])
        if len(alike) > 1 and name not in alike:
            raise EvalError(f"{name} may be {alike[0]} or {alike[1]}, in {folder}. Rename or remove one of them.")
        return name if name in alike else next(iter(alike), None)
