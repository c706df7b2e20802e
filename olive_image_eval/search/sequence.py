"""The fixed-sequence test: it chooses among any number of models, and keeps the error rate of a single verdict.

A model beyond the limit can be chosen only if the first such model of the sequence passes, and that is one test at 5%.
This holds for every order that was settled without the images of the verdict.
"""

from collections.abc import Callable, Iterable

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


def last_to_pass(order: Iterable[Trial], passes: Callable[[Trial], bool]) -> Trial | None:
    """Test the trials in order until one does not pass, and return the last that did, if any."""
    winner = None
    for trial in order:
        if not passes(trial):
            break
        winner = trial
    return winner


def _beats(trial: Trial, other: Trial, goal: Goal) -> bool:
    if goal == "fewest float layers":
        return len(trial.float_layers) < len(other.float_layers)
    own, theirs = trial.timings[1], other.timings[1]
    faster = is_slower(theirs, own) - is_slower(own, theirs)
    ratio = trial.file.size_bytes / other.file.size_bytes
    smaller = (ratio < 1 - _SAME_SIZE[goal]) - (ratio > 1 + _SAME_SIZE[goal])
    return ((faster, smaller) if goal == "fastest" else (smaller, faster)) > (0, 0)
