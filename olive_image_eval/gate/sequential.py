"""Intervals that stay valid however often they are looked at, for early stopping.

They come from betting (Waudby-Smith and Ramdas, arXiv:2010.09686). Bet against a value on every image: if the value is
true, the wealth reaches 1/ALPHA with a chance of at most ALPHA, ever. The bets are a fixed grid, so the wealth depends
on the counts alone and a stored run can be judged again.
"""

from collections.abc import Callable
from math import exp, log, log1p

from olive_image_eval.gate import intervals
from olive_image_eval.gate.intervals import ALPHA, LARGEST_RATIO, Interval, Outcomes, boundary

STAKES = (0.05, 0.12, 0.22, 0.35, 0.55, 0.85)
"""Shares of the wealth that the worst outcome would lose. The best stake is near (distance to the limit) / (share of
images that change), which is 0.25 for a lossless model with 4% of the images changing and a limit of 1 point."""

Margins = tuple[float, float, float, float]
"""For each cell of `Outcomes`, a quantity whose mean is 0 if the value is true, and positive if the truth is higher."""


def share_margins(share: float) -> Margins:
    """Return the margins for the claim that the candidate's accuracy has this value."""
    return 1 - share, -share, 1 - share, -share


def drop_margins(drop: float) -> Margins:
    """Return the margins for the claim that the drop has this value."""
    return -drop, 1 - drop, -1 - drop, -drop


def ratio_margins(ratio: float) -> Margins:
    """Return the margins for the claim that the ratio of the accuracies has this value."""
    return 1 - ratio, -ratio, 1, 0


def share_interval(outcomes: Outcomes, alpha: float = ALPHA) -> Interval:
    """Return the anytime-valid interval for the candidate's accuracy."""
    return _interval(outcomes, outcomes.right_after / outcomes.total, 0, 1, share_margins, alpha)


def drop_interval(outcomes: Outcomes, alpha: float = ALPHA) -> Interval:
    """Return the anytime-valid interval for the drop."""
    return _interval(outcomes, (outcomes.lost - outcomes.gained) / outcomes.total, -1, 1, drop_margins, alpha)


def ratio_interval(outcomes: Outcomes, alpha: float = ALPHA) -> Interval:
    """Return the anytime-valid interval for the ratio of the accuracies."""
    return _interval(outcomes, intervals.ratio_interval(outcomes).estimate, 0, LARGEST_RATIO, ratio_margins, alpha)


def _interval(
    outcomes: Outcomes,
    estimate: float,
    lowest: float,
    highest: float,
    margins: Callable[[float], Margins],
    alpha: float,
) -> Interval:
    counts = outcomes.counts
    low = boundary(lambda value: _bet_wins(counts, list(margins(value)), alpha), estimate, lowest)
    high = boundary(lambda value: _bet_wins(counts, [-margin for margin in margins(value)], alpha), estimate, highest)
    return Interval(estimate=estimate, low=low, high=high)


def _bet_wins(counts: tuple[float, ...], margins: list[float], alpha: float) -> bool:
    worst = -min(margins)
    log_wealths = [
        sum(count * log1p(stake * margin / worst) for count, margin in zip(counts, margins, strict=True))
        for stake in STAKES
    ]
    richest = max(log_wealths)
    return richest + log(sum(exp(wealth - richest) for wealth in log_wealths) / len(STAKES)) >= -log(alpha)
