"""The 1,000 classes of ImageNet (ILSVRC 2012) in the order of their synsets, and the names that they go by."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

CLASS_COUNT = 1000
_SYNSET = re.compile(r"n[0-9]{8}(?![0-9])")
# What torchvision and the Hub's imagenet-1k call the classes whose names come twice.
_ALIASES = {"crane bird": 134, "crane2": 517}


def name_key(name: str) -> str:
    """Return a class name in lower case with single spaces between its words, for comparing it with others."""
    return re.sub(r"[\s_,-]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()


def is_synset(name: str) -> bool:
    """Tell whether a name starts with a WordNet id such as n01440764."""
    return _SYNSET.match(name_key(name)) is not None


@cache
def classes() -> list[tuple[str, str]]:
    """Return the synset and the comma-separated lemmas of each class."""
    text = files(__package__).joinpath("imagenet_classes.txt").read_text(encoding="utf-8")
    return [(line[:9], line[10:]) for line in text.splitlines()]


def short_name(index: int) -> str:
    """Return the first lemma of a class, such as `tench`."""
    return classes()[index][1].partition(",")[0]


def describe(index: int) -> str:
    """Return a class's index, synset and lemmas, for a message."""
    return f"{index} ({' '.join(classes()[index])})"


def candidates(name: str) -> list[int]:
    """Return the indices of the classes that a synset, a lemma list or a single lemma may mean."""
    key = name_key(name)
    synset = _SYNSET.match(key)
    return _by_name().get(synset[0] if synset else key, [])


def in_canonical_order(names: Sequence[str]) -> bool:
    """Tell whether these are all 1,000 classes in the usual order. Some may be reworded, as in published lists."""
    if len(names) != CLASS_COUNT:
        return False
    meanings = [candidates(name) for name in names]
    in_place = {index for index, meant in enumerate(meanings) if index in meant}
    # A name that means a class which is already in its place is a rewording, as "sunglasses" is for "sunglass".
    moved = any(meant and index not in meant and in_place.isdisjoint(meant) for index, meant in enumerate(meanings))
    return len(in_place) > CLASS_COUNT / 2 and not moved


@cache
def _by_name() -> dict[str, list[int]]:
    main: dict[str, list[int]] = defaultdict(list)
    secondary: dict[str, list[int]] = defaultdict(list)
    for index, (synset, lemmas) in enumerate(classes()):
        first, *others = map(name_key, lemmas.split(","))
        for key in {synset, name_key(lemmas), first}:
            main[key].append(index)
        for key in set(others):
            secondary[key].append(index)
    # "harp" is the short name of one class, which outranks being the third lemma of the harmonica.
    return {**secondary, **main, **{alias: [index] for alias, index in _ALIASES.items()}}
