"""Finds the files that a list names: beside it, under `--image-root`, or in the one folder near it that holds them."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from olive_image_eval.data import codes
from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.files import is_image_name, user_path
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.data.readers.zip import zip_folder
from olive_image_eval.errors import EvalError
from olive_image_eval.findings import Finding

T = TypeVar("T")

_DEPTH = 4
"""How many levels below a list are searched. ImageNet's own list needs four: ILSVRC/Data/CLS-LOC/val."""
_MOST_SUBFOLDERS = 50
"""A folder with more subfolders than this is taken to hold class folders, which the search does not enter."""
_MOST_FOLDERS = 500
_SAMPLE = 40
_FOLDER_OF_LISTS = re.compile(
    r"(.*[\W_])?(annot\w*|meta(data)?|labels?|splits?|lists?|csvs?|imagesets|ground_?truth|gt|manifests?)",
    re.IGNORECASE,
)


class NoImagesError(EvalError):
    """A file names no images that can be found. If it merely lies in a folder of images, it may be no list at all."""


class ImageFinder:
    """Looks up the files that one list names. `folder` holds the list, and `image_root` is `--image-root`."""

    def __init__(self, folder: Folder, list_name: str, image_root: str | None) -> None:
        self._list_name, self._where = list_name, folder.path / list_name
        self._given = image_root is not None
        self._start = folder if image_root is None else _open_root(image_root)
        self._stems: dict[tuple[Folder, str], dict[str, list[str]]] = {}

    def knows(self, name: str) -> bool:
        """Tell whether a name, which may lack its extension, is an image in any of the folders that are searched."""
        if self._given:
            return bool(self._anywhere_below(name))
        return any(self._files(folder, name) for folder in (self._start, *self._below, *self._around))

    def resolve(self, names: Sequence[str], split: str | None) -> tuple[Folder, list[str], list[Finding]]:
        """Return the folder of the images, each name's file in it, and any findings. A name without a file is kept."""
        root = self._start if self._given else self._holder(names, split)
        # A million paths that are right as they stand need no look at the disk.
        as_listed = not self._given or self._holds(root, names)
        files = [name if as_listed and is_image_name(name) else self._file(root, name) for name in names]
        if not any(map(root.has, files)):
            start = "--image-root" if self._given else "the list's folder"
            raise NoImagesError(
                f"None of the images in {self._where} exists, such as {names[0][:200]}. Paths start at {start}, "
                f"{root.path.absolute()}. Name the images' folder with --image-root."
            )
        found = codes.IMAGES_FOUND_ELSEWHERE(
            f"The images of {self._where} were found in {root}. --image-root names another folder."
        )
        return root, files, [] if root == self._start else [found]

    def _holder(self, names: Sequence[str], split: str | None) -> Folder:
        if self._holds(self._start, names):
            return self._start
        holders = [folder for folder in self._below if self._holds(folder, names)]
        holders = holders or [folder for folder in self._around if self._holds(folder, names)]
        # A folder with a list of the same name is that list's.
        holders = [folder for folder in holders if not folder.has(self._list_name)] or holders
        holders = [folder for folder in holders if folder.path.name.lower() == split] or holders
        if len(holders) > 1:
            raise EvalError(
                f"The images of {self._where} are in both {holders[0]} and {holders[1]}. Choose with --image-root."
            )
        return holders[0] if holders else self._start

    def _holds(self, folder: Folder, names: Sequence[str]) -> bool:
        sample = evenly_spaced(names)
        return sum(bool(self._files(folder, name)) for name in sample) > len(sample) / 2

    def _file(self, root: Folder, name: str) -> str:
        files = self._files(root, name) or (self._anywhere_below(name) if self._given else [])
        if len(files) > 1:
            raise EvalError(
                f"{name} in {self._where} may be {files[0]} or {files[1]}, in {root}. "
                "List whole file names, or give --image-root the very folder."
            )
        return files[0] if files else name

    def _files(self, folder: Folder, name: str) -> list[str]:
        if is_image_name(name):
            return [name] if folder.has(name) else []
        below, _, stem = name.rpartition("/")
        if (folder, below) not in self._stems:
            self._stems[folder, below] = _by_stem(_children(folder / below)[1])
        return [posixpath.join(below, file) for file in _lookup(self._stems[folder, below], stem)]

    def _anywhere_below(self, name: str) -> list[str]:
        """Return the files under `--image-root` whose path ends with the name, or with whose path the name ends."""
        folder, _, file = name.rpartition("/")
        found = _lookup(self._all_below, posixpath.splitext(file)[0] if is_image_name(file) else file)
        found = [path for path in found if not is_image_name(file) or posixpath.basename(path) == file]
        wanted = folder.split("/")[::-1] if folder else []
        return [path for path in found if all(map(str.__eq__, wanted, path.split("/")[-2::-1]))]

    @cached_property
    def _all_below(self) -> dict[str, list[str]]:
        return _by_stem(list(self._start.walk()))

    @cached_property
    def _below(self) -> list[Folder]:
        return list(_descendants(self._start, _DEPTH))

    @cached_property
    def _around(self) -> list[Folder]:
        """The parent folder and, for a list in a folder such as `annotations`, the parent's other folders.

        Beside any other folder, those may well belong to another dataset.
        """
        above = self._start.parent()
        of_lists = _FOLDER_OF_LISTS.fullmatch(self._start.path.absolute().name)
        return [above, *(_descendants(above, 2) if of_lists else ())]


def evenly_spaced(items: Sequence[T]) -> Sequence[T]:
    """Return at most 40 items, evenly spaced."""
    return items[:: len(items) // _SAMPLE + 1]


def _open_root(name: str) -> Folder:
    path = user_path(name)
    if os.path.isdir(path):  # noqa: PTH112 - pathlib raises on a name that is too long.
        return Folder(path)
    if path.suffix.lower() == ".zip":
        return zip_folder(path)
    raise EvalError(f"--image-root: there is no folder {path.absolute()}. Give the folder, or the zip, of the images.")


def _descendants(folder: Folder, depth: int) -> Iterator[Folder]:
    level = [folder]
    for _ in range(depth):
        listed = [(parent, _children(parent)[0]) for parent in level]
        level = [
            parent / name
            for parent, names in listed
            if parent == folder or len(names) <= _MOST_SUBFOLDERS
            for name in names
        ][:_MOST_FOLDERS]
        yield from level


def _children(folder: Folder) -> tuple[list[str], list[str]]:
    try:
        return folder.children()
    except EvalError:  # A cell that only looks like a path, or a folder nearby that is not the user's.
        return [], []


def _by_stem(paths: Sequence[str]) -> dict[str, list[str]]:
    stems = defaultdict(list)
    for path in filter(is_image_name, paths):
        stems[_unpadded(portable_name(posixpath.splitext(posixpath.basename(path))[0]))].append(path)
    return stems


def _lookup(stems: dict[str, list[str]], stem: str) -> list[str]:
    alike = stems.get(_unpadded(portable_name(stem)), [])
    return [path for path in alike if posixpath.splitext(posixpath.basename(path))[0] == stem] or alike


def _unpadded(stem: str) -> str:
    """Strip the leading zeros of a number, because a spreadsheet turns the id 0042 into 42."""
    return stem.lstrip("0") or "0" if stem.isdigit() else stem
