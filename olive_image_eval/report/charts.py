"""The geometry of the charts. Positions are percentages, so that a chart fits any width and its text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Numbers
from olive_image_eval.gate.metric import UNITS, Check
from olive_image_eval.gate.result import Report

HISTOGRAM_BINS = 80
MEDIANS_SHOWN = 2
"""The latency axis ends at this multiple of the median at the latest, so that stalled runs do not flatten the
histogram. They are counted in its last bin."""

POINTS, PERCENT = (100, ""), (100, "%")
_NARROWEST_VALUES = 1e-4


@dataclass(frozen=True)
class Axis:
    """A linear axis from `low` to `high`. Its labels are the values multiplied by `scale`, followed by `unit`."""

    low: float
    high: float
    scale: float
    unit: str

    @classmethod
    def around(cls, values: list[float], scale: float, unit: str, *, margin: float = 0.12) -> "Axis":
        """Return an axis that holds the values with a margin on both sides. For positive values it stays above 0."""
        low, high = min(values), max(values)
        room = (high - low or abs(high) or 1) * margin
        return cls(low - room if low < 0 else max(0, low - room), high + room, scale, unit)

    def share(self, value: float) -> float:
        """Return where a value lies on the axis, from 0 at its low end to 1 at its high end."""
        return (value - self.low) / (self.high - self.low)

    def x(self, value: float) -> str:
        """Return the SVG position of a value on a horizontal axis."""
        return f"{self.share(value):.2%}"

    def y(self, value: float) -> str:
        """Return the SVG position of a value on a vertical axis."""
        return f"{1 - self.share(value):.2%}"

    def label(self, value: float) -> str:
        """Return a value as the axis labels it."""
        return f"{value * self.scale:z,.6g}{self.unit}"

    @property
    def ticks(self) -> list[float]:
        """The two to five round values that get a label."""
        least = (self.high - self.low) / 4.9
        power = 10.0 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
        return [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


SHARES = Axis(0, 1, *PERCENT)


def check_axis(check: Check) -> Axis | None:
    """Return the axis on which a check's interval is drawn against its limit, or None if it has no interval."""
    if check.low is None or check.high is None or check.low == check.high:
        return None
    is_drop, (scale, _, suffix) = check.unit == "points", UNITS[check.unit]
    return Axis.around(
        [check.low, check.high, check.limit, *[0.0] * is_drop], *(POINTS if is_drop else (scale, suffix))
    )


def path(points: Sequence[tuple[float, float]]) -> str:
    """Return an SVG path through the points, in a box of 1 by 1."""
    return "M" + "L".join(f"{x:.4f} {1 - y:.4f}" for x, y in points)


@dataclass(frozen=True)
class Histograms:
    """A histogram for each model, all on one axis."""

    axis: Axis
    outlines: dict[int, str]
    """For the number of each model, an SVG path in a box of 1 by 1."""
    beyond: int
    """The number of timed runs that were slower than the axis shows."""
    medians: dict[int, float] = field(default_factory=dict)
    """For latencies, the median of the runs that each histogram draws."""


def value_histograms(values: dict[int, Numbers]) -> Histograms:
    """Return a histogram for each model, of values that reach up to 1. Heights go by the square root of the count."""
    width = max(_NARROWEST_VALUES, 1 - min(float(each.min()) for each in values.values()))
    axis = Axis(1 - 1.05 * width, 1, 1, "")
    counts = {number: np.histogram(each, HISTOGRAM_BINS, (axis.low, axis.high))[0] for number, each in values.items()}
    return Histograms(axis, {number: _outline(np.sqrt(each)) for number, each in counts.items()}, beyond=0)


def latency_histograms(report: Report) -> Histograms | None:
    """Return a histogram of each model's single latencies, or None if no model was timed."""
    models = report.run.models if report.run else []
    runs = {number: np.concatenate(model.timing.blocks_ms) for number, model in enumerate(models) if model.timing}
    if not runs:
        return None
    fastest = min(times.min() for times in runs.values())
    slowest = max(min(times.max(), MEDIANS_SHOWN * np.median(times)) for times in runs.values())
    axis = Axis.around([float(fastest), float(slowest)], 1, " ms", margin=0.06)
    counts = {
        number: np.histogram(np.minimum(times, axis.high), HISTOGRAM_BINS, (axis.low, axis.high))[0]
        for number, times in runs.items()
    }
    outlines = {number: _outline(each) for number, each in counts.items()}
    beyond = sum(int((times > axis.high).sum()) for times in runs.values())
    return Histograms(axis, outlines, beyond, {number: float(np.median(times)) for number, times in runs.items()})


def _outline(counts: NDArray[Any]) -> str:
    """Return the outline of a histogram, as an SVG path in a box of 1 by 1."""
    heights = (counts / counts.max()).tolist()
    steps = "".join(f"V{1 - height:.3f}H{(n + 1) / len(heights):.4f}" for n, height in enumerate(heights))
    return f"M0 1{steps}V1Z"
