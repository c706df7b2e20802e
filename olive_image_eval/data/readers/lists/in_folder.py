"""Finds the list that labels the images of a folder: `metadata.jsonl`, `_classes.csv`, `val_annotations.txt`."""

import os
import posixpath
from collections.abc import Sequence

from olive_image_eval.codes import IMAGES_LEFT_OUT
from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.readers.lists.image_root import NoImagesError
from olive_image_eval.data.readers.lists.listing import LIST_SUFFIXES, Listing, read_listing
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.data.splits import same_split, split_in_name
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

METADATA = ("metadata.jsonl", "metadata.csv")
_MOST_LISTS = 20
_NOT_LABELS = ("submission", "readme", "license", "predictions")


def candidates(root: Folder, split: str | None, images: Sequence[str], wanted: str | None) -> list[str]:
    """Return the files that may be lists, in the split's folder, the root, and their subfolders without images."""
    busy = {path.partition("/")[0] for path in images}
    paths = []
    for folder in dict.fromkeys((split or "", "")):
        subfolders, files = (root / folder).children()
        for below in subfolders:
            if below not in busy and not split_in_name(below)[0] and below != split:
                inside = (root / folder / below).children()[1]
                files += [] if "report.json" in inside else [f"{below}/{name}" for name in inside]
        paths += [posixpath.join(folder, name) for name in files if name.lower().endswith(LIST_SUFFIXES)]
    paths = [path for path in paths if not any(word in _stem(path).lower() for word in _NOT_LABELS)]
    if split or wanted:
        paths = [path for path in paths if not split_of(path) or same_split(split_of(path), split or wanted or "")]
    # A caption or a box file goes by the name of its image.
    stems = set(map(_stem, images)) if paths else set()
    paths = [path for path in paths if _stem(path) not in stems]
    return [path for path in paths if is_metadata(path)] or paths[:_MOST_LISTS]


def is_metadata(path: str) -> bool:
    """Tell whether a file is the `metadata.jsonl` or `metadata.csv` of a Hugging Face image folder."""
    return posixpath.basename(path).lower() in METADATA


def split_of(path: str) -> str:
    """Return the split that a list is named after, as `trainLabels.csv` is, or an empty text."""
    return split_in_name(_stem(path))[0]


def find_listing(
    root: Folder, paths: Sequence[str], folder: Folder, images: Sequence[str], options: SourceOptions
) -> Listing | None:
    """Return the one list among `paths` that describes images in `folder`, without its rows for other folders."""
    here = {_full(folder, image) for image in images}
    found = []
    for path in paths:
        below, _, name = path.rpartition("/")
        try:
            listing = read_listing(root / below, name, options)
        except NoImagesError:
            continue
        # A row whose file is missing stays, and is an invalid image. Rows of other folders go.
        inside = _full(folder, "") + os.sep
        listing = listing.only([_full(listing.root, file).startswith(inside) for file in listing.files])
        if listing.files and listing.columns():
            found.append(listing)
    if len(found) > 1:
        raise EvalError(
            f"Both {found[0].where} and {found[1].where} list images of {folder}. Give one of them to --data."
        )
    if not found:
        return None
    (listing,) = found
    left_out = len(here - {_full(listing.root, file) for file in listing.files})
    if left_out > len(here) / 2 and options.split is None and listing.split is None:
        raise EvalError(
            f"{listing.where} lists only {len(here) - left_out} of the {len(here)} images of {folder}. "
            "To judge those, give that file to --data."
        )
    listing.findings.clear()
    if left_out and listing.split is None:
        listing.findings.append(
            IMAGES_LEFT_OUT(f"Images of {folder} that {listing.where} does not list were left out: {left_out}.")
        )
    return listing


def path_within(listing: Listing, folder: Folder) -> list[str]:
    """Return the path of each row's file, relative to `folder`."""
    start = len(_full(folder, "")) + 1
    return [_full(listing.root, file)[start:].replace(os.sep, "/") for file in listing.files]


def _full(folder: Folder, name: str) -> str:
    return portable_name(os.path.abspath(os.path.join(folder.path, name)))  # noqa: PTH100, PTH118 - pathlib keeps `..`.


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
