"""Latency and speed-up with intervals, from raw timings.

The unit of evidence is the block, not the run: runs of one block share a session and a moment, so they agree with each
other far better than with a repeat of the measurement. The intervals are Student's, on the logarithms of block medians.
"""

import math
import statistics

import numpy as np

from olive_image_eval.facts import Facts, Timing

# Two-sided 99% points of Student's t, from 1 degree of freedom. Timing noise has heavier tails than Student's model,
# and a gate that flakes gets switched off, so the level is higher than that of the accuracy test.
_T_99 = (63.657, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169)
_PERCENTILES = (90, 95, 99, 99.9)
_RUNS_BEYOND_PERCENTILE = 10


class Latency(Facts):
    """The time that one inference takes, which is the time for one batch."""

    provider: str
    batch_size: int
    threads: int
    runs: int
    startup_ms: float
    median_ms: float
    """The geometric mean of the rounds' medians."""
    low_ms: float
    high_ms: float
    """With `low_ms`, the 99% interval of the median."""
    images_per_second: float
    percentiles_ms: dict[str, float]
    """Percentiles such as "p90". One is listed only if at least ten runs were slower."""


class Speedup(Facts):
    """The reference's time per image over the candidate's, with its 99% interval."""

    estimate: float
    low: float
    high: float
    cross_device: bool


def summarize_latency(timing: Timing) -> Latency:
    """Return the median latency with its interval, and the percentiles that the runs support."""
    runs = np.concatenate(timing.blocks_ms)
    # Not the median of all runs: a fast spell yields more runs, and would outvote the other blocks.
    median = math.exp(statistics.fmean(_log_medians(timing)))
    margin = _margin(_log_medians(timing))
    supported = [p for p in _PERCENTILES if round(len(runs) * (100 - p) / 100, 6) >= _RUNS_BEYOND_PERCENTILE]
    return Latency(
        provider=timing.provider,
        batch_size=timing.batch_size,
        threads=timing.threads,
        runs=len(runs),
        startup_ms=timing.startup_ms,
        median_ms=median,
        low_ms=median / margin,
        high_ms=median * margin,
        images_per_second=1000 * timing.batch_size / median,
        percentiles_ms={f"p{p}": float(np.percentile(runs, p)) for p in supported},
    )


def speedup(reference: Timing, candidate: Timing) -> Speedup:
    """Return the candidate's speed-up, from timings that were taken in the same rounds."""
    ratios = [slow - fast for slow, fast in zip(_log_medians(reference), _log_medians(candidate), strict=True)]
    estimate = math.exp(statistics.fmean(ratios)) * candidate.batch_size / reference.batch_size
    margin = _margin(ratios)
    return Speedup(
        estimate=estimate,
        low=estimate / margin,
        high=estimate * margin,
        cross_device=(reference.provider, reference.device) != (candidate.provider, candidate.device),
    )


def timed_together(*timings: Timing | None) -> bool:
    """Return whether the models took turns in the same rounds, here or on a device, so that their speeds compare."""
    if any(each is None or (each.elsewhere and not each.measurement) for each in timings):
        return False
    return len({each.measurement for each in timings if each}) == 1


def speedup_over(reference: Timing | None, candidate: Timing | None) -> Speedup | None:
    """Return the candidate's speed-up, or None unless the two models were timed together."""
    return speedup(reference, candidate) if reference and candidate and timed_together(reference, candidate) else None


def is_slower(timing: Timing | None, other: Timing | None) -> bool:
    """Return whether the first model is slower beyond the noise. It is false unless the two were timed together."""
    faster = speedup_over(timing, other)
    return faster is not None and faster.low > 1


def _log_medians(timing: Timing) -> list[float]:
    return [math.log(statistics.median(block)) for block in timing.blocks_ms]


def _margin(logs: list[float]) -> float:
    """Return the factor by which the interval reaches to either side. It needs at least two blocks."""
    t = _T_99[min(len(logs) - 1, len(_T_99)) - 1]
    return math.exp(t * statistics.stdev(logs) / math.sqrt(len(logs)))
