"""Finds from the answers that the labels are numbered or ordered otherwise than the model's outputs."""

from collections import Counter, defaultdict
from math import lgamma, log

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.intervals import sign_test

_ALMOST_NEVER = 0.1
"""A moved class gets its own label at most this often, for each time that it gets the other."""
_CLEAR_FAVOURITE = 1 / 3
_ALPHA = 0.01


def better_order(labels: NDArray[np.int32], answers: NDArray[np.int32]) -> dict[int, int]:
    """Return the right output for each class that seems to be at a wrong one. Each picture must be given once.

    A class that is merely confused with another does not move, because that one keeps its output.
    """
    given: dict[int, Counter[int]] = defaultdict(Counter)
    for label, answer in zip(labels.tolist(), answers.tolist(), strict=True):
        given[label][answer] += 1
    adrift = {label for label, of in given.items() if of[label] <= _ALMOST_NEVER * max(of.values())}
    offers = [(count, label, answer) for label in adrift for answer, count in given[label].items() if answer >= 0]
    moves: dict[int, int] = {}
    taken = set(given) - adrift
    for count, label, answer in sorted(offers, reverse=True):
        is_clear = count >= _CLEAR_FAVOURITE * given[label].total() and given[label][label] <= _ALMOST_NEVER * count
        if is_clear and label not in moves and answer not in taken:
            moves[label] = answer
            taken.add(answer)
    if not _beyond_chance([(given[label][to], given[label][label]) for label, to in moves.items()], len(given)):
        return {}
    # A class whose output was taken, and whose answers name no other, gets one that a moved class has left.
    displaced = sorted((adrift - moves.keys()) & taken)
    return moves | dict(zip(displaced, sorted(moves.keys() - taken), strict=False))


def _beyond_chance(moves: list[tuple[int, int]], classes: int) -> bool:
    """Return whether the moves are more than luck. Each is a class's count of answers for its new and its own output.

    One image of each class pays for choosing its output, and the level is shared among all sets of classes.
    """
    for_new = for_own = 0
    for count, (new, own) in enumerate(moves, 1):
        for_new, for_own = for_new + new - 1, for_own + own
        log_sets = lgamma(classes + 1) - lgamma(count + 1) - lgamma(classes - count + 1) + log(count * (count + 1))
        chance = sign_test(for_new, for_own)
        if chance == 0 or log(chance) + log_sets < log(_ALPHA):
            return True
    return False
