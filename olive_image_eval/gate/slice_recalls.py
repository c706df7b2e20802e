"""The recall of each class within each slice, and the default guard on it.

Where a class is rare, a slice can lose much of it while the slice's accuracy and the class's recall both hardly move.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.findings import Code
from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.result import SliceFigures, SliceRecall
from olive_image_eval.gate.subgroups import GUARDED_DROP, Correctness, Key, Subgroup, beyond_chance, say_losses
from olive_image_eval.options.limits import Limits

SLICE_RECALL_LOST = Code("slice_recall_lost", "error", "One class lost much of its recall within one slice.")
_FEWEST_TO_FAIL = 5


@dataclass(frozen=True)
class ClassInSlice(Subgroup):
    """The outcomes on those images of a slice that have one class. Its `key` is the slice's."""

    label: int


def by_class_in_slice(marked: Correctness, classes: NDArray[np.int32], names: Sequence[str]) -> list[ClassInSlice]:
    """Return a subgroup for each class in each slice. `classes` gives the class that each image counts under.

    With more than two classes, those that are too small in a slice to lose beyond chance are left out.
    """
    found, fewest = [], _FEWEST_TO_FAIL if len(names) > 2 else 1
    for column, of_images in marked.evidence.slices.items():
        values, places = np.unique(of_images[marked.among], return_inverse=True)
        cells, among = np.zeros(len(classes), np.int64), marked.among.copy()
        cells[marked.among] = places * len(names) + classes[marked.among]
        _, members, sizes = np.unique(cells[marked.among], return_inverse=True, return_counts=True)
        among[marked.among] = sizes[members] >= fewest
        for cell, counted, seen in replace(marked, among=among).split(cells) if among.any() else ():
            value, label = values[cell // len(names)], cell % len(names)
            found.append(ClassInSlice((column, value), f"{names[label]} in {column}={value}", counted, seen, label))
    return found


def largest_recall_loss(limits: Limits) -> float | None:
    """Return the loss that the guard accepts, or None if it is off. Wider class or slice limits widen it."""
    accepted = [GUARDED_DROP]
    for limit in (limits.max_class_drop, limits.max_slice_drop):
        if limit == "none":
            return None
        accepted.append(limit or 0)
    return max(accepted)


def check_slice_recalls(groups: Sequence[ClassInSlice], limits: Limits) -> Iterator[Check]:
    """Yield a failed check if a class lost much of its recall in a slice, beyond chance."""
    most = largest_recall_loss(limits)
    if most is None or not (collapsed := [group for group in beyond_chance(groups) if group.drop > most]):
        return
    worst, *others = collapsed
    seen = worst.seen.in_images()
    summary = (
        f"The recall of {worst.name!r} fell from {seen.right_before / seen.total:.0%} to "
        f"{seen.right_after / seen.total:.0%} on {seen.total:,.0f} images, which is beyond chance."
    )
    yield Check(
        name=SLICE_RECALL_LOST.name,
        subject=worst.name,
        also_about=[
            *(group.name for group in others),
            *dict.fromkeys("{}={}".format(*group.key) for group in collapsed),
        ],
        verdict="fail",
        limit=most,
        estimate=worst.drop,
        unit="points",
        higher_is_better=False,
        summary=summary + (f" Much was also lost of {say_losses(others)}." if others else ""),
    )


def with_recalls(slices: list[SliceFigures], groups: Sequence[ClassInSlice], *, every: bool) -> list[SliceFigures]:
    """Return the figures of the slices with the recall of `every` class, or else of those that lost beyond chance."""
    losing = {(group.key, group.label) for group in beyond_chance(groups)}
    recalls: dict[Key, list[SliceRecall]] = defaultdict(list)
    for group in groups:
        if (has_lost := (group.key, group.label) in losing) or every:
            seen = group.seen.in_images()
            recalls[group.key].append(
                SliceRecall(
                    label=group.label,
                    images=round(seen.total),
                    recall=seen.right_after / seen.total,
                    reference_recall=seen.right_before / seen.total,
                    beyond_chance=has_lost,
                )
            )
    return [each.replace(recalls=recalls[each.column, each.value]) for each in slices]
