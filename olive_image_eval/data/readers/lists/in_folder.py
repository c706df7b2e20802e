"""Finds the list that labels the images of a folder: `metadata.jsonl`, `_classes.csv`, `val_annotations.txt`."""

import os
import posixpath
from collections.abc import Hashable, Sequence
from dataclasses import replace

from olive_image_eval.codes import IMAGES_LEFT_OUT
from olive_image_eval.data import codes
from olive_image_eval.data.columns import is_label_name
from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.readers.lists.image_root import NoImagesError
from olive_image_eval.data.readers.lists.list_file import LIST_SUFFIXES
from olive_image_eval.data.readers.lists.listing import Listing, read_listing
from olive_image_eval.data.readers.lists.names import (
    is_lists_folder,
    is_named_for_labels,
    is_split_table,
    split_of,
    stem,
)
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.data.splits import ALL, same_split, split_in_name
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

METADATA = ("metadata.jsonl", "metadata.csv")
_MOST_LISTS = 20
_NOT_LABELS = ("submission", "readme", "license", "predictions", "report")


def candidates(root: Folder, split: str | None, images: Sequence[str], wanted: str | None) -> list[str]:
    """Return the files that may be lists, in the split's folder, the root, and their subfolders without images."""
    busy = {path.partition("/")[0] for path in images}
    paths = []
    for folder in dict.fromkeys((split or "", "")):
        subfolders, files = (root / folder).children()
        for below in subfolders:
            if below not in busy and (is_lists_folder(below) or not split_in_name(below)[0]) and below != split:
                inside = (root / folder / below).children()[1]
                files += [] if "report.json" in inside else [f"{below}/{name}" for name in inside]
        paths += [posixpath.join(folder, name) for name in files if name.lower().endswith(LIST_SUFFIXES)]
    paths = [path for path in paths if not any(word in stem(path).lower() for word in _NOT_LABELS)]
    if split or wanted not in (None, ALL):
        paths = [path for path in paths if not split_of(path) or same_split(split_of(path), split or wanted or "")]
    # A caption or a box file goes by the name of its image.
    stems = set(map(stem, images)) if paths else set()
    paths = [path for path in paths if stem(path) not in stems]
    return [path for path in paths if is_metadata(path)] or paths[:_MOST_LISTS]


def is_metadata(path: str) -> bool:
    """Tell whether a file is the `metadata.jsonl` or `metadata.csv` of a Hugging Face image folder."""
    return posixpath.basename(path).lower() in METADATA


def find_listing(
    root: Folder, paths: Sequence[str], folder: Folder, images: Sequence[str], options: SourceOptions
) -> Listing | None:
    """Return the one list among `paths` that describes these images of `folder`, without its rows for other images."""
    here = {_full(folder, image) for image in images}
    inside = _full(folder, "") + os.sep
    found = []
    for listing in filter(None, (_read_if_list(root, path, options) for path in paths)):
        # A row whose file is missing stays, and is an invalid image, unless it may belong to another split.
        may_lack = listing.split is not None or options.split is None or folder != root
        files = [_full(listing.root, file) for file in listing.files]
        listing = listing.only([file in here or (may_lack and file.startswith(inside)) for file in files])
        if listing.files and listing.columns():
            found.append(listing)
    if len(found) > 1:
        different = {_labels(listing, options): listing for listing in reversed(found)}
        found = [listing for labels, listing in reversed(different.items()) if labels] or found[:1]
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
    findings = [finding for finding in listing.findings if finding.code != codes.IMAGES_FOUND_ELSEWHERE.name]
    if left_out and (listing.split is None or split_of(listing.where)):
        findings.append(
            IMAGES_LEFT_OUT(f"Images of {folder} that {listing.where} does not list were left out: {left_out}.")
        )
    return replace(listing, findings=findings)


def _read_if_list(root: Folder, path: str, options: SourceOptions) -> Listing | None:
    """Read a file that lies among the images, or return None if it is no list of their labels."""
    below, _, name = path.rpartition("/")
    # Programs leave all kinds of JSON beside images, so such a file must say that it holds labels.
    is_doubtful = name.lower().endswith(".json") and not (is_named_for_labels(name) or split_of(name))
    is_doubtful |= is_split_table(name)
    try:
        listing = read_listing(root / below, name, options)
    except EvalError as error:
        if isinstance(error, NoImagesError) or (is_doubtful and name.lower().endswith(".json")):
            return None
        raise
    return None if is_doubtful and not any(map(is_label_name, listing.layout.columns)) else listing


def _labels(listing: Listing, options: SourceOptions) -> Hashable:
    """Return a value that is equal for lists that give the same labels, and false for a list without labels."""
    try:
        source = listing.source(options.label_column)
    except EvalError:
        return listing.where
    names = source.class_names
    files = (_full(listing.root, file) for file in dict.fromkeys(listing.files))
    pairs = zip(files, source.entries, strict=True)
    return frozenset((file, names[label] if names else label) for file, entry in pairs for label in entry.labels)


def path_within(listing: Listing, folder: Folder) -> list[str]:
    """Return the path of each row's file, relative to `folder`."""
    start = len(_full(folder, "")) + 1
    return [_full(listing.root, file)[start:].replace(os.sep, "/") for file in listing.files]


def _full(folder: Folder, name: str) -> str:
    return portable_name(os.path.abspath(os.path.join(folder.path, name)))  # noqa: PTH100, PTH118 - pathlib keeps `..`.
