"""Metrics that follow from how many images each model got right, such as accuracy and its drop.

Only these have an interval that stays valid under early stopping.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from olive_image_eval.gate import intervals, sequential
from olive_image_eval.gate.intervals import ALPHA, Interval, Outcomes, z_for
from olive_image_eval.gate.metric import Method, Metric, Verdict, decide

MOST_IMAGES_SUGGESTED = 10_000_000
UNLUCKY = z_for(0.1)
"""The bad luck, in standard errors, that one sample in ten exceeds. A suggested number of images allows for it."""


@dataclass(frozen=True)
class Statistic:
    """A function of paired counts, with its interval for a fixed sample and its interval for early stopping."""

    fixed_sample: Callable[[Outcomes, float], Interval]
    anytime: Callable[[Outcomes, float], Interval]
    margins: Callable[[float], sequential.Margins]

    def interval(self, outcomes: Outcomes, method: Method, alpha: float = ALPHA) -> Interval:
        """Return the interval that the method calls for, with the risk `alpha` at each end."""
        return self.anytime(outcomes, alpha) if method == "anytime" else self.fixed_sample(outcomes, z_for(alpha))


DROP = Statistic(intervals.drop_interval, sequential.drop_interval, sequential.drop_margins)
SMALL_DROP = replace(DROP, fixed_sample=intervals.small_drop_interval)
RATIO = Statistic(intervals.ratio_interval, sequential.ratio_interval, sequential.ratio_margins)
SHARE = Statistic(intervals.share_interval, sequential.share_interval, sequential.share_margins)
EXACT_SHARE = replace(SHARE, fixed_sample=intervals.exact_share_interval)


@dataclass(frozen=True, eq=False)
class Rate:
    """A metric together with the statistic that computes it from counts."""

    metric: Metric
    statistic: Statistic
    counts: str
    """The name under which the task's `Judge.outcomes` gives the counts."""
    needs_labels: bool = True

    def measure(self, outcomes: Outcomes, method: Method, alpha: float = ALPHA) -> Metric:
        """Return the metric with its value and interval for these counts."""
        interval = self.statistic.interval(outcomes, method, alpha)
        return self.metric.measured(interval, lambda limit: self.images_needed(limit, outcomes, method, alpha))

    def decide(self, limit: float, outcomes: Outcomes, method: Method, alpha: float = ALPHA) -> Verdict:
        """Return the verdict that these counts give on a limit."""
        interval = self.statistic.interval(outcomes, method, alpha)
        return decide(interval, limit, method, higher_is_better=self.metric.higher_is_better)

    def images_needed(self, limit: float, outcomes: Outcomes, method: Method, alpha: float = ALPHA) -> int | None:
        """Return the size of a sample that gives a pass or a fail 9 times in 10, if these rates are the true ones."""
        estimate = self.statistic.interval(outcomes, "point").estimate
        shares, margins = np.array(outcomes.counts) / outcomes.total, np.array(self.statistic.margins(estimate))
        # One standard error of luck towards the limit moves the counts by this much, times the root of their total.
        luck = np.sign(limit - estimate) * shares * margins / (np.sqrt(shares @ margins**2) or 1)
        wanted = self.decide(limit, outcomes, "point")

        def is_settled(total: int) -> bool:
            unlucky = np.maximum(0, shares * total + UNLUCKY * luck * np.sqrt(total))
            return self.decide(limit, Outcomes(*unlucky.tolist()), method, alpha) == wanted

        needed = fewest_that_settle(is_settled, max(1, int(outcomes.total)))
        return needed and round(needed * outcomes.design_effect)


def fewest_that_settle(is_settled: Callable[[int], bool], least: int) -> int | None:
    """Return the smallest number of images from `least` on that settles a limit, or None if it is out of reach."""
    needed = bisect_left(range(MOST_IMAGES_SUGGESTED), True, lo=least, key=is_settled)
    return needed if needed < MOST_IMAGES_SUGGESTED else None
