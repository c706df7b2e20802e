"""The groups that a user names with `--group-by` or `--group-pattern`, such as patients or video clips."""

import posixpath
import re
from collections.abc import Callable, Sequence

from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import GroupOptions


def group_names(
    ids: Sequence[str], column: Callable[[str], Sequence[str]], options: GroupOptions, *, required: bool = True
) -> list[str] | None:
    """Return the name of each image's group, or None if the options name no groups.

    `column` gives the values that these images have in a column of the data. Unless a group is `required`, an image
    without one gets the empty name.
    """
    if options.group_pattern is not None:
        matches = (re.search(options.group_pattern, image) for image in ids)
        names = [(match and match[1]) or "" for match in matches]
        problem = "--group-pattern does not match the id {!r}. Give a pattern that captures a group in every id."
    elif options.group_column:
        names = list(column(options.group_column))
        problem = "--group-by: the image {!r} has no value in that column. Give every image its group."
    else:
        return [posixpath.dirname(image) for image in ids] if options.group_by == "folder" else None
    if required and "" in names:
        raise EvalError(problem.format(ids[names.index("")]))
    return names
