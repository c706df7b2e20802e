"""Intervals for metrics that are no counts of images, such as a mean cosine, an AUC or a mean average precision.

Such a metric comes with each image's influence on it. The sum of the squared influences is its variance, so copies
and groups are dealt with here, once for every task.
"""

from dataclasses import dataclass, replace
from math import copysign, sqrt

import numpy as np

from olive_image_eval.gate.evidence import Evidence, Numbers
from olive_image_eval.gate.intervals import Interval, z_for
from olive_image_eval.gate.metric import Metric, decide
from olive_image_eval.gate.rates import UNLUCKY, fewest_that_settle


@dataclass(frozen=True)
class Estimate:
    """A value with its variance, and with how far one more image could move it."""

    value: float
    variance: float
    fall: float
    rise: float
    lowest: float
    """The smallest value that the metric can have. The largest is 1."""
    evidence: Evidence

    def interval(self, times: float = 1) -> Interval:
        """Return a score interval, for a sample that is `times` as large as this one.

        A sample may hold none of the few images that a model breaks, and then shows no variance at all. So each end
        takes the variance that there would be if such images had moved the value there, as Wilson's interval does.
        """
        z = z_for(self.evidence.alpha)

        def reach(step: float) -> float:
            half = z**2 * step / times / 2
            return half + sqrt(half**2 + z**2 * self.variance / times)

        low, high = max(self.lowest, self.value - reach(self.fall)), min(1, self.value + reach(self.rise))
        return Interval(estimate=self.value, low=low, high=high)

    def as_metric(self, metric: Metric) -> Metric:
        """Return the metric with this value and its interval."""
        images = len(self.evidence.content)

        def is_settled(limit: float, total: int) -> bool:
            luck = min(UNLUCKY * sqrt(self.variance * images / total), abs(limit - self.value))
            unlucky = replace(self, value=self.value + copysign(luck, limit - self.value)).interval(total / images)
            return decide(unlucky, limit, "interval", higher_is_better=metric.higher_is_better) != "inconclusive"

        return metric.measured(
            self.interval(), lambda limit: fewest_that_settle(lambda total: is_settled(limit, total), images)
        )


@dataclass(frozen=True)
class Influences:
    """A value of at most 1, with what each image adds to its error."""

    value: float
    by_image: Numbers
    """The derivative of the value by each image's weight, times that weight."""
    step: float
    """The part of the value that rests on one image."""
    evidence: Evidence

    @classmethod
    def of_mean(cls, values: Numbers, weights: Numbers, evidence: Evidence) -> "Influences":
        """Return the weighted mean of one value for each image."""
        total = float(weights.sum())
        value = float(values @ weights / total)
        return cls(value, weights * (values - value) / total, 1 / total, evidence)

    def estimate(self) -> Estimate:
        """Return the estimate of the value itself."""
        steps = self.step * abs(self.value), self.step * (1 - self.value)
        return self._estimate(self.value, self.by_image, *steps, lowest=-1 if self.value < 0 else 0)

    def drop_to(self, after: "Influences") -> Estimate:
        """Return the estimate of this value minus another model's on the same images."""
        return self._estimate(self.value - after.value, self.by_image - after.by_image, self.step, self.step, lowest=-1)

    def _estimate(self, value: float, by_image: Numbers, fall: float, rise: float, *, lowest: float) -> Estimate:
        # The images of a group err together. Losses are skewed, so the largest step seen is added to the next one.
        errors = np.bincount(self.evidence.groups, by_image)
        effect = float(self.evidence.design_effects(~self.evidence.probed)[0])
        fall, rise = effect * fall - min(0, errors.min()), effect * rise + max(0, errors.max())
        return Estimate(value, float(errors @ errors), fall, rise, lowest, self.evidence)
