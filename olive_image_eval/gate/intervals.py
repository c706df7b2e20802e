"""Confidence intervals for a sample whose size was fixed in advance.

Each end is a one-sided 95% bound, because a gate asks a one-sided question.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, floor, isqrt, lgamma, log, log1p, sqrt
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.facts import Facts

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA)
LARGEST_RATIO = 1000.0
"""Where the search for a ratio's upper bound ends; JSON has no infinity."""


def z_for(alpha: float) -> float:
    """Return the number of standard errors that a normal variable exceeds with the chance `alpha`."""
    return NormalDist().inv_cdf(1 - alpha)


class Interval(Facts):
    """An estimate with its confidence interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Outcomes:
    """How many independent images two models got right or wrong. The counts need not be whole.

    Where images belong together in groups, the counts have been divided by the design effect, so that every test can
    take them as they are. `in_images` gives the real numbers back, for showing them.
    """

    both_right: float
    lost: float
    gained: float
    both_wrong: float
    design_effect: float = 1
    """The number of images that together are as much evidence as one independent image."""
    images: "Outcomes | None" = field(default=None, compare=False)
    """The real numbers of images, where the counts are votes of groups and so no multiple of them."""

    @staticmethod
    def cells(before: NDArray[Any], after: NDArray[Any]) -> NDArray[np.float64]:
        """Return each image's part in the four outcomes, from how right each model is on it (0 to 1)."""
        both, either = np.minimum(before, after).astype(np.float64), np.maximum(before, after).astype(np.float64)
        return np.array([both, before - both, after - both, 1 - either])

    @classmethod
    def count(cls, before: NDArray[Any], after: NDArray[Any], weights: NDArray[np.float64] | float = 1) -> "Outcomes":
        """Add up the outcomes of all images, as if they were independent."""
        return cls(*(cls.cells(before, after) * weights).sum(axis=1).round(6).tolist())

    def grouped(self, design_effect: float) -> "Outcomes":
        """Return what these counts of images are worth if the images come in groups."""
        both_right, lost, gained, both_wrong = (count / design_effect for count in self.counts)
        return Outcomes(both_right, lost, gained, both_wrong, self.design_effect * design_effect)

    def in_images(self) -> "Outcomes":
        """Return the real numbers of images."""
        return self.images or self.grouped(1 / self.design_effect)

    @property
    def counts(self) -> tuple[float, float, float, float]:
        """The four counts."""
        return self.both_right, self.lost, self.gained, self.both_wrong

    @property
    def total(self) -> float:
        """The number of images."""
        return self.both_right + self.lost + self.gained + self.both_wrong

    @property
    def right_before(self) -> float:
        """The number of images that the reference got right."""
        return self.both_right + self.lost

    @property
    def right_after(self) -> float:
        """The number of images that the candidate got right."""
        return self.both_right + self.gained

    def __add__(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(*np.add(self.counts, other.counts).tolist())


def boundary(is_rejected: Callable[[float], bool], inside: float, outside: float) -> float:
    """Bisect from a value that a test accepts towards one that it rejects. The ends themselves are never tested."""
    for _ in range(50):
        middle = (inside + outside) / 2
        if middle in (inside, outside):
            break
        if is_rejected(middle):
            outside = middle
        else:
            inside = middle
    return outside


def _score_interval(
    estimate: float, lowest: float, highest: float, variance: Callable[[float], float], weight: float, z: float
) -> Interval:
    def is_rejected(value: float) -> bool:
        return (weight * (estimate - value)) ** 2 > z**2 * variance(value)

    return Interval(
        estimate=estimate, low=boundary(is_rejected, estimate, lowest), high=boundary(is_rejected, estimate, highest)
    )


def share_interval(outcomes: Outcomes, z: float = Z) -> Interval:
    """Return Wilson's interval for the share of the images that the candidate got right."""
    n = outcomes.total
    return _score_interval(outcomes.right_after / n, 0, 1, lambda p: n * p * (1 - p), n, z)


def drop_interval(outcomes: Outcomes, z: float = Z) -> Interval:
    """Return Tango's score interval for the paired drop (Statistics in Medicine 1998, 17:891)."""
    b, c, n = outcomes.lost, outcomes.gained, outcomes.total

    def variance(d: float) -> float:
        gained_share = _larger_root(2 * n, -b - c + (2 * n - b + c) * d, -c * d * (1 - d))
        return n * (2 * gained_share + d * (1 - d))

    return _score_interval((b - c) / n, -1, 1, variance, n, z)


def exact_share_interval(outcomes: Outcomes, z: float = Z) -> Interval:
    """Return Clopper and Pearson's interval, which is valid however few the images. Fractions are rounded outwards."""
    right, wrong = outcomes.right_after, outcomes.lost + outcomes.both_wrong
    low, high = 1 - _most_likely(ceil(wrong), floor(right), z), _most_likely(ceil(right), floor(wrong), z)
    return Interval(estimate=right / outcomes.total, low=low, high=high)


@lru_cache(maxsize=4096)
def _most_likely(hits: int, misses: int, z: float) -> float:
    """Return the exact upper confidence bound on the chance of a hit, at the level of `z` standard errors."""
    n, alpha = hits + misses, NormalDist().cdf(-z)
    # Fewer hits than these add nothing that a float could hold.
    counts = np.arange(max(0, hits - 50 - 6 * isqrt(n)), hits + 1)
    log_ways = np.array([lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) for k in counts.tolist()])

    def is_rejected(p: float) -> bool:
        return bool(np.exp(log_ways + counts * log(p) + (n - counts) * log1p(-p)).sum() < alpha)

    return boundary(is_rejected, hits / n, 1) if misses else 1


def small_drop_interval(outcomes: Outcomes, z: float = Z) -> Interval:
    """Return an interval for the drop on few images. It is Tango's, widened upwards to an exact bound."""
    interval, net, n = drop_interval(outcomes, z), outcomes.lost - outcomes.gained, outcomes.total
    exact = _most_likely(ceil(max(net, 0)), floor(n - max(net, 0)), z) + min(net, 0) / n
    if outcomes.lost + outcomes.gained > n / 2:  # Then each image is nearly a coin between a loss and a gain.
        exact = max(exact, 2 * _most_likely(ceil((n + net) / 2), floor((n - net) / 2), z) - 1)
    return Interval(estimate=interval.estimate, low=interval.low, high=max(interval.high, exact))


def ratio_interval(outcomes: Outcomes, z: float = Z) -> Interval:
    """Return the score interval for the candidate's accuracy divided by the reference's."""
    n, lost, before = outcomes.total, outcomes.lost, outcomes.right_before
    ever_right = before + outcomes.gained
    if not before:
        return Interval(estimate=0, low=0, high=LARGEST_RATIO)

    def variance(r: float) -> float:
        lost_share = _larger_root(n * (1 + r), before * r**2 - ever_right - lost, lost * (1 - r) * ever_right / n)
        return n * (1 + r) * lost_share + ever_right * (r - 1)

    return _score_interval(outcomes.right_after / before, 0, LARGEST_RATIO, variance, before, z)


def _larger_root(a: float, b: float, c: float) -> float:
    return (sqrt(max(0, b * b - 4 * a * c)) - b) / (2 * a)


def binomial_tail(hits: int, trials: int, chance: float) -> float:
    """Return the chance of at least this many hits."""
    counts = np.arange(hits, trials + 1)
    first = lgamma(trials + 1) - lgamma(hits + 1) - lgamma(trials - hits + 1)
    log_ways = first + np.concatenate([[0], np.cumsum(np.log((trials - counts[:-1]) / counts[1:]))])
    return float(np.exp(log_ways + counts * log(chance) + (trials - counts) * log1p(-chance)).sum())


def sign_test(lost: int, gained: int) -> float:
    """Return the chance of at least this many losses if gains were as likely (McNemar's exact test, one-sided)."""
    return binomial_tail(lost, lost + gained, 0.5)
