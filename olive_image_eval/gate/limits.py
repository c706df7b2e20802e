"""Holding an interval against a limit, and the limits that are judged from counts of right and wrong."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from typing import Literal

import numpy as np

from olive_image_eval.errors import EvalError
from olive_image_eval.gate import intervals, sequential
from olive_image_eval.gate.intervals import ALPHA, Interval, Outcomes, z_for
from olive_image_eval.gate.result import Check, Verdict
from olive_image_eval.options.limits import Limits

Method = Literal["interval", "point", "anytime"]
MOST_IMAGES_SUGGESTED = 10_000_000
_UNLUCKY = z_for(0.1)


@dataclass(frozen=True)
class Statistic:
    fixed_sample: Callable[[Outcomes, float], Interval]
    anytime: Callable[[Outcomes, float], Interval]
    margins: Callable[[float], sequential.Margins]

    def interval(self, outcomes: Outcomes, method: Method, alpha: float = ALPHA) -> Interval:
        return self.anytime(outcomes, alpha) if method == "anytime" else self.fixed_sample(outcomes, z_for(alpha))


DROP = Statistic(intervals.drop_interval, sequential.drop_interval, sequential.drop_margins)
SMALL_DROP = replace(DROP, fixed_sample=intervals.small_drop_interval)
RATIO = Statistic(intervals.ratio_interval, sequential.ratio_interval, sequential.ratio_margins)
SHARE = Statistic(intervals.share_interval, sequential.share_interval, sequential.share_margins)
EXACT_SHARE = replace(SHARE, fixed_sample=intervals.exact_share_interval)


@dataclass(frozen=True)
class Rate:
    """A kind of limit that is judged from how many images each model got right."""

    name: str
    """The option that sets it."""
    title: str
    statistic: Statistic
    counts: str
    """What counts as right, by the task's name for it."""
    needs_labels: bool = True


def method_for(limits: Limits, *, early_stop: bool) -> Method:
    if early_stop and limits.rule == "point":
        raise EvalError("--rule point needs a fixed set of images, so it cannot judge a run with --early-stop.")
    return "anytime" if early_stop else limits.rule


def decide(name: str, limit: float, interval: Interval, method: Method) -> Verdict:
    """Pass if the whole interval keeps a `max_` or `min_` limit, fail if none of it does."""
    ends = (interval.estimate,) if method == "point" else (interval.low, interval.high)
    kept = [end <= limit if name.startswith("max_") else end >= limit for end in ends]
    return "pass" if all(kept) else "inconclusive" if any(kept) else "fail"


def decide_limit(kind: Rate, limit: float, outcomes: Outcomes, method: Method, alpha: float = ALPHA) -> Verdict:
    return decide(kind.name, limit, kind.statistic.interval(outcomes, method, alpha), method)


def images_needed(kind: Rate, limit: float, outcomes: Outcomes, method: Method, alpha: float = ALPHA) -> int | None:
    """The size of a sample that gives a pass or a fail 9 times in 10, if these rates are the true ones."""
    estimate = kind.statistic.interval(outcomes, "point").estimate
    shares, margins = np.array(astuple(outcomes)) / outcomes.total, np.array(kind.statistic.margins(estimate))
    # What one standard error of luck towards the limit does to the counts, per root of an image.
    luck = np.sign(limit - estimate) * shares * margins / (np.sqrt(shares @ margins**2) or 1)
    wanted = decide(kind.name, limit, Interval(estimate=estimate, low=estimate, high=estimate), "point")

    def is_settled(total: int) -> bool:
        unlucky = np.maximum(0, shares * total + _UNLUCKY * luck * np.sqrt(total))
        return decide_limit(kind, limit, Outcomes(*unlucky.tolist()), method, alpha) == wanted

    needed = bisect_left(range(MOST_IMAGES_SUGGESTED), True, lo=max(1, int(outcomes.total)), key=is_settled)
    return needed if needed < MOST_IMAGES_SUGGESTED else None


def check_rate(kind: Rate, limit: float, outcomes: Outcomes, method: Method, alpha: float = ALPHA) -> Check:
    interval = kind.statistic.interval(outcomes, method, alpha)
    verdict = decide(kind.name, limit, interval, method)
    is_drop = kind.statistic is DROP
    unit = " points" if is_drop else "%"
    spread = "" if method == "point" else f" ({interval.low * 100:.2f} to {interval.high * 100:.2f})"
    allowed = f"{limit * 100:g}{' point' if is_drop and limit == 0.01 else unit}"
    return Check(
        name=kind.name,
        verdict=verdict,
        limit=limit,
        **interval.model_dump(),
        summary=f"{kind.title} is {interval.estimate * 100:.2f}{unit}{spread}; {against(kind.name, verdict, allowed)}.",
        images_needed=images_needed(kind, limit, outcomes, method, alpha)
        if verdict == "inconclusive" and kind.statistic is not EXACT_SHARE
        else None,
    )


def against(name: str, verdict: Verdict, allowed: str) -> str:
    """How a finding stands to its limit, in words."""
    beyond, limit = ("over", "limit") if name.startswith("max_") else ("under", "minimum")
    relation = {"pass": "that keeps", "fail": f"that is {beyond}"}.get(verdict, "that may be on either side of")
    return f"{relation} the {limit} of {allowed}"
