"""Finds the files that a list names: beside it, under `--image-root`, or in the one folder near it that holds them."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from olive_image_eval.data import codes
from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.files import is_image_name, user_path
from olive_image_eval.data.readers.lists.names import is_images_folder, is_lists_folder, is_masks_folder, stem
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.data.readers.zip import zip_folder
from olive_image_eval.data.splits import is_split_name, same_split
from olive_image_eval.errors import EvalError
from olive_image_eval.findings import Finding

T = TypeVar("T")

_DEPTH = 4
"""How many levels below a list are searched. ImageNet's own list needs four: ILSVRC/Data/CLS-LOC/val."""
_MOST_SUBFOLDERS = 50
"""A folder with more subfolders than this is taken to hold class folders, which the search does not enter."""
_MOST_FOLDERS = 500
_SAMPLE = 40


class NoImagesError(EvalError):
    """A file names no images that can be found. If it merely lies in a folder of images, it may be no list at all."""


class PathIndex:
    """Finds images among relative paths, by a name that may lack its extension or start at another folder."""

    def __init__(self, paths: Sequence[str]) -> None:
        by_folder = defaultdict(list)
        for path in paths:
            by_folder[_last_folder(path)].append(path)
        self._all = _by_stem(paths)
        self._by_folder = {folder: _by_stem(inside) for folder, inside in by_folder.items()}

    def find(self, name: str) -> list[str]:
        """Return the paths that end with the name, or with which the name ends. The longest match wins."""
        *folders, file = portable_name(name).split("/")
        wanted = stem(file) if is_image_name(file) else file
        places = [self._by_folder.get(folder, {}) for folder in {folders[-1], ""}] if folders else [self._all]
        found = {
            path: min(len(folders), path.count("/"))
            for place in places
            for path in _lookup(place, wanted)
            if not is_image_name(file) or portable_name(posixpath.basename(path)) == file
            if all(map(str.__eq__, folders[::-1], portable_name(path).split("/")[-2::-1]))
        }
        longest = max(found.values(), default=0)
        return [path for path, length in found.items() if length == longest]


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
            return bool(self._all_below.find(name))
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
        """Return the one folder that holds the images. Two such folders are an error, as one may hold masks."""
        start = self._start
        are_paths = all(map(is_image_name, evenly_spaced(names)))
        if not (are_paths and self._holds(start, names)):
            places = [*self._around, *self._below]
        else:  # Paths start at the list's folder, unless that is one like `annotations`, where masks may lie.
            places = self._images_beside if is_lists_folder(start.path.absolute().name) else []
        # The search around the list's folder leads back into it, under another path if that of the list is relative.
        near = {folder.path.resolve(): folder for folder in (*places, start)}
        holders = [folder for folder in near.values() if self._holds(folder, names)]
        # Another folder with a list of the same name is that list's.
        holders = [folder for folder in holders if folder == start or not folder.has(self._list_name)] or holders
        holders = [folder for folder in holders if split and _is_of_split(folder, split)] or holders
        if len(holders) > 1:
            raise EvalError(
                f"The images of {self._where} are in both {holders[0]} and {holders[1]}. Choose with --image-root."
            )
        if holders and holders[0] not in (start, start.parent()) and is_masks_folder(holders[0].path.name):
            raise EvalError(
                f"The images of {self._where} were found only in {holders[0]}, which may not hold the photos. "
                "Name their folder with --image-root."
            )
        return holders[0] if holders else start

    def _holds(self, folder: Folder, names: Sequence[str]) -> bool:
        sample = evenly_spaced(names)
        return sum(bool(self._files(folder, name)) for name in sample) > len(sample) / 2

    def _file(self, root: Folder, name: str) -> str:
        files = self._files(root, name) or (self._all_below.find(name) if self._given else [])
        if len(files) > 1:
            raise EvalError(
                f"{name} in {self._where} may be {files[0]} or {files[1]}, in {root}. List whole file names, or give "
                "--image-root the folder that directly holds the images."
            )
        return files[0] if files else name

    def _files(self, folder: Folder, name: str) -> list[str]:
        if is_image_name(name):
            return [name] if folder.has(name) else []
        below, _, file = name.rpartition("/")
        if (folder, below) not in self._stems:
            self._stems[folder, below] = _by_stem(children_or_none(folder / below)[1])
        return [posixpath.join(below, found) for found in _lookup(self._stems[folder, below], file)]

    @cached_property
    def _all_below(self) -> PathIndex:
        return PathIndex(list(self._start.walk()))

    @cached_property
    def _below(self) -> list[Folder]:
        return list(_descendants(self._start, _DEPTH))

    @cached_property
    def _around(self) -> list[Folder]:
        """The parent folder and its `images` or, for a list in a folder such as `annotations`, all its folders.

        Beside any other folder, those may well belong to another dataset.
        """
        above = self._start.parent()
        if is_lists_folder(self._start.path.absolute().name):
            return [above, *_descendants(above, 2)]
        return [above, *self._images_beside]

    @property
    def _images_beside(self) -> list[Folder]:
        above = self._start.parent()
        return [above / name for name in children_or_none(above)[0] if is_images_folder(name)]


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
        listed = [(parent, children_or_none(parent)[0]) for parent in level]
        level = [
            parent / name
            for parent, names in listed
            if parent == folder or len(names) <= _MOST_SUBFOLDERS
            for name in names
        ][:_MOST_FOLDERS]
        yield from level


def children_or_none(folder: Folder) -> tuple[list[str], list[str]]:
    """Return the subfolders and the files of a folder, or none if it is missing or may not be read."""
    try:
        return folder.children()
    except EvalError:
        return [], []


def _is_of_split(folder: Folder, split: str) -> bool:
    """Tell whether a folder or its parent is named after a split, as `val` and `val/images` are."""
    names = [name.lower() for name in folder.path.parts[-2:]]
    return any(name == split or (is_split_name(name) and same_split(name, split)) for name in names)


def _last_folder(path: str) -> str:
    return portable_name(posixpath.basename(posixpath.dirname(path)))


def _by_stem(paths: Sequence[str]) -> dict[str, list[str]]:
    stems = defaultdict(list)
    for path in filter(is_image_name, paths):
        stems[_unpadded(portable_name(stem(path)))].append(path)
    return stems


def _lookup(stems: dict[str, list[str]], wanted: str) -> list[str]:
    alike = stems.get(_unpadded(portable_name(wanted)), [])
    return [path for path in alike if stem(path) == wanted] or alike


def _unpadded(name: str) -> str:
    """Strip the leading zeros of a number, because a spreadsheet turns the id 0042 into 42."""
    return name.lstrip("0") or "0" if name.isdigit() else name
