"""Chooses the images to judge. Every choice comes from SHA-256, so no machine or library version can change it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

from olive_image_eval.data.groups import group_names
from olive_image_eval.data.source import Source
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SelectionOptions

T = TypeVar("T")


def draw(source: Source, positions: Sequence[int], count: int, seed: int) -> tuple[list[int], list[int]]:
    """Draw a seeded sample of `positions` in proportion to class sizes. Return it and the rest, both ascending.

    Each class's images are shuffled and spaced evenly along a line, and the sample is the start of that line, so a
    larger sample contains a smaller one. Only positions are hashed, because ids and class numbers differ between
    formats.
    """
    if count < 0:
        raise EvalError(f"Cannot draw {count} images: give a positive number.")
    if count == 0:
        return [], sorted(positions)
    if count >= len(positions):
        return sorted(positions), []
    classes: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for position in _shuffled(positions, f"sample {seed}"):
        classes[source.entries[position].labels[:1]].append(position)
    classes_by_size: dict[int, list[list[int]]] = defaultdict(list)
    for members in classes.values():
        classes_by_size[len(members)].append(members)

    place: dict[int, float] = {}
    for size, peers in classes_by_size.items():
        # Classes of one size take turns, so that many small classes together get their share too.
        start = _uniform(f"start {seed}", size)
        for turn, members in enumerate(peers):
            for rank, position in enumerate(members):
                place[position] = (rank + (turn + start) / len(peers)) / size
    line = sorted(place, key=lambda position: (place[position], position))
    return sorted(line[:count]), sorted(line[count:])


def reserved(source: Source, options: SelectionOptions) -> list[int]:
    """Return the positions of the images that `--reserve` sets aside for calibration."""
    return _reserved_and_rest(source, options)[0]


def select(source: Source, options: SelectionOptions) -> list[int]:
    """Return the positions of the images to judge, before they are cut into parts."""
    rest = _reserved_and_rest(source, options)[1]
    return rest if options.max_samples is None else draw(source, rest, options.max_samples, options.seed)[0]


def partition(positions: Sequence[T], num_parts: int, part_index: int) -> Sequence[T]:
    """Return one of `num_parts` contiguous parts, cut as MXNet cuts an index. The last parts may be short or empty."""
    if not 0 <= part_index < num_parts:
        raise EvalError(f"--part-index {part_index} is not a part of --num-parts {num_parts}: parts count from 0.")
    step = -(-len(positions) // num_parts)
    return positions[part_index * step : (part_index + 1) * step]


def seeded_order(positions: Sequence[int], seed: int) -> list[int]:
    """Return the positions in a uniformly random order, as early stopping needs. It is independent of `draw`."""
    return _shuffled(positions, f"order {seed}")


def _reserved_and_rest(source: Source, options: SelectionOptions) -> tuple[list[int], list[int]]:
    available = len(source.entries)
    if options.reserve >= available:
        raise EvalError(
            f"--reserve {options.reserve} leaves none of the {available} images of {source.description} to judge. "
            "Reserve fewer, or calibrate on other images."
        )
    names = options.reserve and group_names([entry.id for entry in source.entries], source.column, options)
    if not names:
        return draw(source, range(available), options.reserve, options.seed)
    # Whole groups are set aside, as few as hold enough images. Their other images are neither reserved nor judged.
    sizes, taken, count = Counter(names), set[str](), 0
    for name in sorted(sizes, key=lambda name: hashlib.sha256(f"{options.seed} {name!a}".encode()).digest()):
        if count < options.reserve:
            taken.add(name)
            count += sizes[name]
    if count == available:
        raise EvalError(f"--reserve {options.reserve} takes every group of {source.description}. Reserve fewer images.")
    aside = [position for position, name in enumerate(names) if name in taken]
    return draw(source, aside, options.reserve, options.seed)[0], [
        at for at, name in enumerate(names) if name not in taken
    ]


def _shuffled(positions: Sequence[int], salt: str) -> list[int]:
    return sorted(positions, key=lambda position: (_uniform(salt, position), position))


def _uniform(salt: str, number: int) -> float:
    return int.from_bytes(hashlib.sha256(f"{salt} {number}".encode()).digest()[:6]) / 2**48
