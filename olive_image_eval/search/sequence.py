"""The order in which the trials of a search are judged."""

from collections.abc import Iterable

from olive_image_eval.gate.latency import is_slower
from olive_image_eval.search.job import Goal
from olive_image_eval.search.trial import Trial

_SAME_SIZE = {"smallest": 0.01, "fastest": 0.05}
"""For each goal, the share by which two sizes may differ and still count as equal. A scale for each channel adds 1.4%
to a ResNet-50, which is not worth giving up to settle a tie in speed."""


def order_of_testing(trials: Iterable[Trial], goal: Goal) -> list[Trial]:
    """Return the trials that are worth testing, in the order in which to test them.

    The one closest to the reference comes first, since testing ends at the first that does not pass. A further trial is
    kept only if it beats the one before it at the goal.
    """
    order: list[Trial] = []
    for trial in sorted(trials, key=lambda each: each.distance):
        if not order or _beats(trial, order[-1], goal):
            order.append(trial)
    return order


def _beats(trial: Trial, other: Trial, goal: Goal) -> bool:
    if goal == "fewest float layers":
        return len(trial.float_layers) < len(other.float_layers)
    own, theirs = trial.timings[1], other.timings[1]
    faster = is_slower(theirs, own) - is_slower(own, theirs)
    ratio = trial.file.size_bytes / other.file.size_bytes
    smaller = (ratio < 1 - _SAME_SIZE[goal]) - (ratio > 1 + _SAME_SIZE[goal])
    return ((faster, smaller) if goal == "fastest" else (smaller, faster)) > (0, 0)
