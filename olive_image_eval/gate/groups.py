"""Finds which images belong together. The gate, early stopping and the splits all take such a group as one unit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.groups import group_names
from olive_image_eval.options.data import GroupOptions
from olive_image_eval.records import Records


def groups_of(records: Records, options: GroupOptions) -> NDArray[np.intp]:
    """Return a number for each image of a run, which the images that belong together share."""
    names = group_names(records.ids, lambda column: records.columns[column].tolist(), options)
    return number_groups(records.content, records.near_copies if options.groups_near_copies else names)


def number_groups(content: NDArray[np.intp], names: Sequence[str] | NDArray[np.intp] | None) -> NDArray[np.intp]:
    """Number the groups from 0. Images belong together if they are copies, or have the same name.

    `content` numbers the pictures. Groups are ordered by their lowest such number, whatever the images' order.
    """
    if not len(content) or names is None:
        return content
    named = np.unique(names, return_inverse=True)[1]
    groups = content
    # A picture that is in two groups joins them, so the lowest number spreads until nothing changes.
    while not np.array_equal(groups, spread := lowest_in_set(lowest_in_set(groups, named), content)):
        groups = spread
    return np.unique(groups, return_inverse=True)[1]


def lowest_in_set(numbers: NDArray[np.intp], sets: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return for each item the lowest of the numbers in its set."""
    lowest = np.full(sets.max(initial=0) + 1, numbers.max(initial=0))
    np.minimum.at(lowest, sets, numbers)
    return lowest[sets]
