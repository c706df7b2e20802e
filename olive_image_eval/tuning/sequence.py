"""The fixed-sequence test: it chooses among any number of models, and keeps the error rate of a single verdict.

A model beyond the limit can be chosen only if the first such model of the sequence passes, and that is one test at 5%.
This holds for every order that was settled without the judged images.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from olive_image_eval.facts import Timing
from olive_image_eval.gate.latency import is_slower
from olive_image_eval.options.tune import Goal

Candidate = TypeVar("Candidate")

_SAME_SIZE = {"smallest": 0.01, "fastest": 0.05}
"""For each goal, the share by which two sizes may differ and still count as equal. A scale for each channel adds 1.4%
to a ResNet-50, which is not worth giving up to settle a tie in speed."""


@dataclass(frozen=True)
class Standing:
    """What is known of a model without the judged images, from which its place in the order is decided."""

    name: str
    distance: float
    """The mean distance of its scores from the reference's, on the calibration images."""
    size_bytes: int
    timing: Timing | None = None
    """Its latencies, measured in the same rounds as those of the other models."""


def order_of_testing(models: Iterable[Standing], goal: Goal) -> list[Standing]:
    """Return the models that are worth testing, in the order in which to test them.

    The one closest to the reference comes first, since testing ends at the first that does not pass. A further model is
    kept only if it beats the one before it at the goal.
    """
    order: list[Standing] = []
    for model in sorted(models, key=lambda each: each.distance):
        if not order or _beats(model, order[-1], goal):
            order.append(model)
    return order


def last_to_pass(order: Iterable[Candidate], passes: Callable[[Candidate], bool]) -> Candidate | None:
    """Test the candidates in order until one does not pass, and return the last that did, if any."""
    winner = None
    for candidate in order:
        if not passes(candidate):
            break
        winner = candidate
    return winner


def _beats(model: Standing, other: Standing, goal: Goal) -> bool:
    faster = is_slower(other.timing, model.timing) - is_slower(model.timing, other.timing)
    ratio = model.size_bytes / other.size_bytes
    smaller = (ratio < 1 - _SAME_SIZE[goal]) - (ratio > 1 + _SAME_SIZE[goal])
    return ((faster, smaller) if goal == "fastest" else (smaller, faster)) > (0, 0)
