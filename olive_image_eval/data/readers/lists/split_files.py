"""Reads the files in which a dataset keeps its splits, such as `meta/test.txt` or `train_test_split.txt`.

Such a dataset has its training and its test images in the same folders. Judging both would dilute a loss on the
held-out images, so the files are looked for whenever a folder or a list has no splits of its own.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from olive_image_eval.codes import IMAGES_LEFT_OUT
from olive_image_eval.data import codes
from olive_image_eval.data.columns import splits_in_columns
from olive_image_eval.data.files import is_image_name
from olive_image_eval.data.readers.lists.image_root import NoImagesError, PathIndex, children_or_none
from olive_image_eval.data.readers.lists.layout import find_layout
from olive_image_eval.data.readers.lists.list_file import LIST_SUFFIXES, read_list_file
from olive_image_eval.data.readers.lists.names import is_lists_folder, is_split_table, split_of, stem
from olive_image_eval.data.readers.tree import Folder
from olive_image_eval.data.splits import ALL, choose_rows, is_split_name, is_training
from olive_image_eval.errors import EvalError, some
from olive_image_eval.findings import Finding

REST = "rest"
"""The split of the images that no file lists."""

_MOST_FILES = 100
_NO_LIST = re.compile(
    r"submission|readme|licen[sc]e|prediction|report|result|metric|score|history|requirement|(\b|_)(logs?|loss)(\b|_)",
    re.IGNORECASE,
)
_MENTIONS_SPLITS = re.compile(rb"train|split|is_?(val|test)", re.IGNORECASE)


@dataclass(frozen=True)
class ChosenSplit:
    """The outcome of a look at a dataset's split files."""

    name: str | None = None
    """The split that was chosen, or None if the files do not divide these images."""
    keep: Sequence[bool] = ()
    """For each image, whether it is in that split."""
    findings: list[Finding] = field(default_factory=list)


def choose_from_split_files(
    folders: Sequence[Folder], images: Sequence[str], wanted: str | None, *, listed_in: str | None = None
) -> ChosenSplit:
    """Choose the images of one split, by the files in these folders and in their subfolders such as `meta`.

    `images` are relative paths. `listed_in` is the name of the list that they come from, or None if they are all the
    images of a folder.
    """
    files = [] if wanted == ALL else [file for file in _candidates(folders, listed_in) if file[1] != listed_in]
    if not files:
        return ChosenSplit()
    index = PathIndex(images)
    members: dict[str, set[str]] = defaultdict(set)
    absent: dict[str, set[str]] = defaultdict(set)
    used, unread, has_named_column = [], [], False
    for folder, name in files:
        try:
            assigned, is_named_column = _read(folder, name, index)
        except EvalError:
            unread.append(name)
            continue
        for image, split in assigned:
            if len(found := index.find(image)) > 1:
                raise EvalError(
                    f"{image} in {folder.path / name} may be {found[0]} or {found[1]}. "
                    "Give --data the folder of the photos alone, or give --split all."
                )
            (members if found else absent)[split].add(found[0] if found else image)
        if any(index.find(image) for image, _ in assigned):
            used.append(name)
            has_named_column |= is_named_column
    if not members:
        return ChosenSplit(findings=_doubt_unread(folders[0], unread))

    listed = set[str]().union(*members.values())
    unlisted = set(images) - listed
    if wanted is None and not _needs_choice(list(members), bool(unlisted), is_list=listed_in is not None):
        return ChosenSplit()
    if unlisted and (wanted == REST or all(map(is_training, members)) or len(unlisted) >= len(listed)):
        members[REST] = unlisted
    where = f"{folders[0].path / (listed_in or '')}, as divided by {some(used, str)},"
    split, findings = choose_rows(where, sorted(members), wanted, take_held_out=not has_named_column)
    if unlisted and REST not in members and len(members) == 1:
        findings.append(IMAGES_LEFT_OUT(f"Images that {used[0]} does not list were left out: {len(unlisted)}."))
    if absent[split] and listed_in is None:
        count, example = len(absent[split]), min(absent[split])
        findings.append(
            IMAGES_LEFT_OUT(f"{folders[0]} lacks {count} of the images of the split {split}, such as {example}.")
        )
    return ChosenSplit(split, [image in members[split] for image in images], findings)


def _needs_choice(splits: Sequence[str], has_unlisted: bool, *, is_list: bool) -> bool:
    """Tell whether judging all the images could mix training images with others."""
    if all(is_split_name(split) and not is_training(split) for split in splits):
        # What a folder holds besides its test images is probably for training. A list was put together on purpose.
        return has_unlisted and not is_list and not all(split.startswith("calib") for split in splits)
    return has_unlisted or not (all(map(is_training, splits)) or len(splits) == 1)


def _candidates(folders: Sequence[Folder], listed_in: str | None) -> list[tuple[Folder, str]]:
    """Return the files that are named for splits and, for a whole folder, any list that mentions them."""
    places = [*folders, *(top / name for top in folders for name in children_or_none(top)[0] if is_lists_folder(name))]
    named: list[tuple[Folder, str]] = []
    others: list[tuple[Folder, str]] = []
    for place in dict.fromkeys(places):
        names = children_or_none(place)[1]
        # A caption or a box file goes by the name of its image.
        stems = {stem(name) for name in names if is_image_name(name)}
        for name in names:
            if (
                name.lower().endswith((*LIST_SUFFIXES, ".mat"))
                and stem(name) not in stems
                and not _NO_LIST.search(name)
            ):
                (named if split_of(name) or is_split_table(name) else others).append((place, name))
    others = [] if listed_in or len(others) > _MOST_FILES else [file for file in others if _mentions_splits(*file)]
    return named[:_MOST_FILES] + others


def _mentions_splits(folder: Folder, name: str) -> bool:
    with suppress(EvalError):
        if name.lower().endswith(LIST_SUFFIXES):
            return name.lower().endswith(".xlsx") or _MENTIONS_SPLITS.search(folder.read_list(name)) is not None
    return False


def _read(folder: Folder, name: str, index: PathIndex) -> tuple[list[tuple[str, str]], bool]:
    """Return each image of a file with its split, and whether a column of split names gave those."""
    where = str(folder.path / name)
    if not name.lower().endswith(LIST_SUFFIXES):
        raise EvalError(f"{where} is in a format that cannot be read.")
    assigned, is_named_column = list[tuple[str, str]](), False
    for sheet, rows in read_list_file(folder, name).sheets.items():
        try:
            layout = find_layout(where, rows, lambda image: bool(index.find(image)), None)
        except NoImagesError:
            continue
        columns = layout.cells()
        splits = splits_in_columns(columns)
        if splits is None and is_split_table(name) and len(columns) == 1 and not is_split_name(sheet):
            splits = splits_in_columns({"split": next(iter(columns.values()))})
        is_named_column |= splits is not None and not splits.is_flag
        names = (
            splits.names if splits else [sheet.lower() if is_split_name(sheet) else split_of(name)] * len(layout.rows)
        )
        assigned += [(layout.name(row), split) for row, split in zip(layout.rows, names, strict=True) if split]
    if not assigned:
        raise EvalError(f"{where} gives no image a split.")
    return assigned, is_named_column


def _doubt_unread(folder: Folder, names: Sequence[str]) -> list[Finding]:
    """Return a finding if files that could not be read look like a division into training and held-out images."""
    tables = list(filter(is_split_table, names))
    lists = list(filter(split_of, names))
    if not tables and len({is_training(split_of(name)) for name in lists}) < 2:
        return []
    message = (
        f"{some(tables or lists, str)} may divide the images of {folder} into splits, but could not be read or matched "
        "to them. Give --data a list of the held-out images, or give --split all to judge training images too."
    )
    return [codes.SPLITS_NOT_READ(message)]
