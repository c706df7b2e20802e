"""Recognises the names of splits, such as train and test, and chooses the split to read."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import PurePath

from olive_image_eval.errors import EvalError, suggest

_SPLIT = re.compile(r"(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?|calib(ration)?)[0-9]*", re.IGNORECASE)
_HUB_SHARD = re.compile(r"(.+)-[0-9]{5}-of-[0-9]{5}")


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


def choose_shards(where: str, shards: Sequence[str], wanted: str | None) -> tuple[str | None, list[str]]:
    """Return the chosen split and its files, among paths such as `test/0.tar` or `test-00000-of-00002.parquet`."""
    groups: dict[str, list[str]] = defaultdict(list)
    for shard in shards:
        groups[_split_of(PurePath(shard))].append(shard)
    if list(groups) == [""] and wanted is None:
        return None, groups[""]
    if "" in groups and wanted is None:
        raise EvalError(
            f"{where} mixes files of a named split with others, such as {groups[''][0]}. "
            "Choose with --split, or give --data a pattern such as 'folder/name-*'."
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
