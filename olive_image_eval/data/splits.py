"""Recognises the names of splits, such as train and test, and chooses the split to read."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import NamedTuple

from olive_image_eval.data import codes
from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.findings import Finding

ALL = "all"
"""The value of `--split` that asks for every row of a table, or every image that a dataset's split files divide."""

_SPLIT = re.compile(
    r"(train(ing|val)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?|calib(ration)?)[0-9]*", re.IGNORECASE
)
_HUB_SHARD = re.compile(r"(.+)-[0-9]{5}-of-[0-9]{5}")


class RowSplits(NamedTuple):
    """The split of each row of a table."""

    names: list[str]
    """The name of each row's split in lower case, or an empty text if the row has none."""
    is_flag: bool = False
    """They come from a column such as `is_valid`, whose purpose is to mark the rows to evaluate on."""


def is_training(split: str) -> bool:
    """Tell whether a split's name says that models are trained on it."""
    return split.lower().startswith("train")


def is_split_name(name: str) -> bool:
    """Tell whether a name is a usual one for a split, such as `train`, `val2017` or `Test`."""
    return _SPLIT.fullmatch(name) is not None


def split_in_name(name: str) -> tuple[str, str]:
    """Return the split that a name such as `x_test` or `trainLabels` holds, in lower case, and the rest of the name.

    The split is empty if the name holds none.
    """
    for word in re.finditer(r"[A-Z]?[a-z]+[0-9]*|[A-Z]+[0-9]*(?![a-z])", name):
        if is_split_name(word[0]):
            return word[0].lower(), (name[: word.start()].rstrip("_- ") + name[word.end() :]).strip("_- ") or name
    return "", name


def same_split(one: str, other: str) -> bool:
    """Tell whether two spellings, such as val and validation, mean the same split."""
    return one.lower()[:3] == other.lower()[:3] and re.findall("[0-9]+", one) == re.findall("[0-9]+", other)


def choose_split(where: str, available: Collection[str], wanted: str | None) -> str:
    """Return the split that `--split` names, or the only one. Raise an error that lists the splits otherwise."""
    listed = ", ".join(available)
    if wanted is None:
        if len(available) == 1:
            return next(iter(available))
        raise EvalError(f"{where} has several splits: {listed}. Choose one with --split.")
    if wanted in available:
        return wanted
    if not available:
        raise EvalError(f"{where} has no splits, so --split {wanted} cannot apply. Leave it out.")
    hint = " For fewer images, use --max-samples." if "[" in wanted else suggest(wanted, available)
    raise EvalError(f"{where} has no split {wanted!r}, only: {listed}.{hint}")


def choose_rows(
    where: str, available: Collection[str], wanted: str | None, *, take_held_out: bool
) -> tuple[str, list[Finding]]:
    """Choose among splits that were assigned image by image. Return the split, which may be `ALL`, and any finding.

    With `take_held_out`, no `--split` is needed if all splits but one are for training.
    """
    held_out = [split for split in available if not is_training(split)]
    if wanted is None and take_held_out and len(available) > 1 == len(held_out) and is_split_name(held_out[0]):
        message = f"Only the split {held_out[0]} of {where} was read. --split chooses another, or all."
        return held_out[0], [codes.SPLIT_CHOSEN(message)]
    if wanted is None and len(available) > 1:
        raise EvalError(f"{where} has several splits: {', '.join(available)}. Choose one with --split, or all.")
    if wanted is not None and (wanted := wanted.lower()) not in available:
        if wanted == ALL:
            return ALL, []
        alike = [split for split in available if is_split_name(split) and same_split(split, wanted)]
        alike = alike or [split for split in available if split.rstrip("0123456789") == wanted]  # As in val2017.
        wanted = alike[0] if is_split_name(wanted) and len(alike) == 1 else wanted
    return choose_split(where, available, wanted), []


def splits_in_paths(paths: Sequence[str]) -> RowSplits:
    """Return the split of each path, which is the first of its folders that is named like one."""
    folders = [path.rpartition("/")[0] for path in paths]
    splits = {folder: next(filter(is_split_name, folder.lower().split("/")), "") for folder in set(folders)}
    return RowSplits([splits[folder] for folder in folders])


def choose_shards(where: str, shards: Sequence[str], wanted: str | None) -> tuple[str | None, list[str]]:
    """Return the chosen split and its files, among paths such as `test/0.tar` or `test-00000-of-00002.parquet`."""
    groups: dict[str, list[str]] = defaultdict(list)
    for shard in shards:
        groups[_split_of(PurePath(shard))].append(shard)
    if list(groups) == [""]:
        return None, groups[""]
    if "" in groups and wanted is None:
        raise EvalError(
            f"{where} mixes files of a named split with files of no split, such as {groups[''][0]}. Choose with "
            "--split, or give --data a pattern such as 'folder/name-*'."
        )
    split = choose_split(where, [name for name in groups if name], wanted)
    return split, groups[split]


def _split_of(shard: PurePath) -> str:
    hub_name = _HUB_SHARD.match(shard.name)
    if hub_name and "-" not in hub_name[1] and any(map(is_split_name, hub_name[1].split("_"))):
        return hub_name[1]
    words = [word for part in reversed(shard.parts) for word in re.split(r"[-_. =]", part)]
    named = next(filter(is_split_name, words), "").rstrip("0123456789")
    return named or (hub_name[1] if hub_name else "")
