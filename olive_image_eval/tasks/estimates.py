"""Intervals for figures that are no counts of images: a mean cosine, an AUC, a mean average precision."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from math import copysign, sqrt

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import Interval, z_for
from olive_image_eval.gate.limits import MOST_IMAGES_SUGGESTED, against, decide
from olive_image_eval.gate.result import Check

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A figure with its variance, and how far one more image could move it."""

    value: float
    variance: float
    fall: float
    rise: float
    lowest: float
    alpha: float

    def interval(self, times: float = 1) -> Interval:
        """A score interval, for a sample `times` as large.

        A sample may hold none of the few images that a model breaks, and then shows no variance at all. So each end
        takes the variance that there would be if such images had moved the figure there, as Wilson's interval does.
        """

        z = z_for(self.alpha)

        def reach(step: float) -> float:
            half = z**2 * step / times / 2
            return half + sqrt(half**2 + z**2 * self.variance / times)

        low, high = max(self.lowest, self.value - reach(self.fall)), min(1, self.value + reach(self.rise))
        return Interval(estimate=self.value, low=low, high=high)


@dataclass(frozen=True)
class Figure:
    """A figure of at most 1, with what each image adds to its error (its influence, times its weight)."""

    value: float
    influence: Numbers
    step: float
    """The part of the figure that rests on one image."""
    evidence: Evidence

    @classmethod
    def mean(cls, values: Numbers, weights: Numbers, evidence: Evidence) -> "Figure":
        total = float(weights.sum())
        value = float(values @ weights / total)
        return cls(value, weights * (values - value) / total, 1 / total, evidence)

    def estimate(self) -> Estimate:
        steps = self.step * abs(self.value), self.step * (1 - self.value)
        return self._estimate(self.value, self.influence, *steps, lowest=-1 if self.value < 0 else 0)

    def drop_to(self, after: "Figure") -> Estimate:
        influence = self.influence - after.influence
        return self._estimate(self.value - after.value, influence, self.step, self.step, lowest=-1)

    def _estimate(self, value: float, influence: Numbers, fall: float, rise: float, *, lowest: float) -> Estimate:
        """The copies of a picture err together. The furthest step seen adds to the next, as losses are skewed."""
        errors = np.bincount(self.evidence.content, influence)
        fall, rise = fall - min(0, errors.min()), rise + max(0, errors.max())
        return Estimate(value, float(errors @ errors), fall, rise, lowest, self.evidence.alpha)


def check_estimate(
    name: str, title: str, limit: float, found: Estimate, evidence: Evidence, subject: str | None = None
) -> Check:
    """`name` is the option that sets the limit."""
    interval, method, images = found.interval(), evidence.method, len(evidence.content)
    verdict = decide(name, limit, interval, method)

    def is_settled(total: int) -> bool:
        """Even with the bad luck of one sample in ten."""
        luck = min(z_for(0.1) * sqrt(found.variance * images / total), abs(limit - found.value))
        unlucky = replace(found, value=found.value + copysign(luck, limit - found.value))
        return decide(name, limit, unlucky.interval(total / images), method) != "inconclusive"

    needed = bisect_left(range(MOST_IMAGES_SUGGESTED), True, lo=images, key=is_settled)
    scale, digits, unit = (1, 4, "") if name == "min_cosine" else (100, 2, " points" if "drop" in name else "%")
    estimate, low, high = (f"{end * scale:.{digits}f}" for end in (interval.estimate, interval.low, interval.high))
    spread = "" if method == "point" else f" ({low} to {high})"
    allowed = f"{limit * scale:g}{unit.removesuffix('s') if limit * scale == 1 else unit}"
    return Check(
        name=name,
        subject=subject,
        verdict=verdict,
        limit=limit,
        **dict(interval),
        summary=f"{title} is {estimate}{unit}{spread}; {against(name, verdict, allowed)}.",
        images_needed=needed if verdict == "inconclusive" and needed < MOST_IMAGES_SUGGESTED else None,
    )
