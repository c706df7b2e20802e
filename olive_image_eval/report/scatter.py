"""Scatter plots of quality against latency and size, for the models of a run and for the trials of `tune`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from olive_image_eval.gate.intervals import Interval
from olive_image_eval.gate.result import Report
from olive_image_eval.report.charts import PERCENT, POINTS, Axis
from olive_image_eval.report.overview import view_of
from olive_image_eval.report.trials import ordered_trials

HEIGHT = 210
_APART = 21
"""The pixels between the centres of two badges that just do not cover each other."""
_WIDTHS = range(260, 961, 35)
_ASIDE = sorted(
    ((across * _APART, down * _APART) for across in range(-4, 5) for down in range(-3, 4)),
    key=lambda step: (math.hypot(*step), abs(step[1]), -step[0]),
)


@dataclass(frozen=True)
class _Subject:
    key: str
    name: str
    tone: str
    quality: Interval
    latency_ms: float | None
    size_mb: float | None


@dataclass(frozen=True)
class Dot:
    """One model or trial in a plot. Its badge shows `key`, and `tone` is the CSS class that colors it."""

    key: str
    name: str
    tone: str
    x: float
    y: Interval
    aside: tuple[int, int]
    """How many pixels its badge is moved across and down, so that it covers no earlier badge."""


@dataclass(frozen=True)
class Scatter:
    """One plot, with a line across it at the `limit` if there is one."""

    title: str
    x: Axis
    y: Axis
    dots: list[Dot]
    limit: float | None
    height: int = HEIGHT


def trade_offs(report: Report) -> list[Scatter]:
    """Return the plots of the models' main metric against latency and size, where there is enough to plot."""
    title, qualities = _main_metric(report)
    subjects = [
        _Subject(
            str(number or "R"),
            model.name,
            f"m{number and (number - 1) % 5 + 1}",
            quality,
            model.latency.median_ms if model.latency else None,
            model.size_mb,
        )
        for number, (model, quality) in enumerate(zip(report.models(), qualities, strict=True))
        if quality
    ]
    worth_a_chart = len(subjects) > 2 or any(each.latency_ms for each in subjects)
    plots = _against_costs(title, subjects, PERCENT, None) if worth_a_chart else []
    return [plot for plot in plots if len(plot.dots) > 1]


def trials(report: Report) -> list[Scatter]:
    """Return the plots of the drop or changed answers against latency and size, for each trial and float."""
    # Calibration images may have no labels, and every trial that was measured belongs on the chart.
    by_drop = all(trial.drop is not None or trial.agreement is None for trial in report.trials)
    subjects = []
    if float_model := report.reference:
        latency = float_model.latency.median_ms if float_model.latency else None
        subjects.append(_Subject("R", float_model.name, "m0", _exactly(0), latency, float_model.size_mb))
    judged = {model.name: model.drop for model in report.candidates} if by_drop else {}
    for number, trial in enumerate(ordered_trials(report), 1):
        loss = trial.drop if by_drop else None if trial.agreement is None else 1 - trial.agreement
        tone = "pass" if trial.name == report.picked else "m1" if trial.judged else "m0 hollow"
        if loss is not None:
            quality = judged.get(trial.name) or _exactly(loss)
            subjects.append(_Subject(str(number), trial.name, tone, quality, trial.latency_ms, trial.size_mb))
    if not by_drop:
        return _against_costs("Changed answers", subjects, PERCENT, None)
    limits = (check.limit for model in report.candidates for check in model.checks if check.name == "max_drop")
    return _against_costs("Drop in points", subjects, POINTS, next(limits, None))


def _main_metric(report: Report) -> tuple[str, list[Interval | None]]:
    """Return the title of the metric that stands for a model's quality, and each model's value of it."""
    for name in view_of(report).main_metrics:
        found = [model.metrics.get(name) for model in report.models()]
        if metric := next(filter(None, found), None):
            # A metric that the reference lacks compares with the reference, which is exactly like itself.
            values = [each.interval if each else None for each in found]
            return metric.full_title or metric.title, [values[0] or _exactly(1), *values[1:]]
    return "", [None] * len(report.models())


def _exactly(value: float) -> Interval:
    return Interval(estimate=value, low=value, high=value)


def _against_costs(
    title: str, subjects: Sequence[_Subject], units: tuple[int, str], limit: float | None
) -> list[Scatter]:
    costs = {
        ("latency", " ms"): [(each, each.latency_ms) for each in subjects if each.latency_ms is not None],
        ("size", " MB"): [(each, each.size_mb) for each in subjects if each.size_mb is not None],
    }
    ends = [end for each in subjects for end in (each.quality.low, each.quality.high)]
    plots = []
    for (cost, unit), known in costs.items():
        if known:
            x = Axis.around([0, *(value for _, value in known)], 1, unit)
            y = Axis.around(ends if limit is None else [*ends, limit], *units)
            asides = _give_way(
                [(x.share(value), (1 - y.share(each.quality.estimate)) * HEIGHT) for each, value in known]
            )
            dots = [
                Dot(each.key, each.name, each.tone, value, each.quality, aside)
                for (each, value), aside in zip(known, asides, strict=True)
            ]
            plots.append(Scatter(f"{title} against {cost}", x, y, dots, limit))
    return plots


def _give_way(places: list[tuple[float, float]]) -> list[tuple[int, int]]:
    """Return for each badge the shortest move that keeps it off the earlier ones, at any width of the page.

    A place is given as a share of the plot's width, and pixels from its top.
    """
    taken: list[tuple[float, int, float]] = []

    def is_free(share: float, across: int, top: float) -> bool:
        inside = 0 <= share * _WIDTHS[0] + across <= _WIDTHS[0] and 0 <= top <= HEIGHT
        return inside and all(
            math.hypot((share - other) * width + across - its_across, top - its_top) > _APART - 0.5
            for other, its_across, its_top in taken
            for width in _WIDTHS
        )

    steps = []
    for share, top in places:
        across, down = next((step for step in _ASIDE if is_free(share, step[0], top + step[1])), (0, 0))
        taken.append((share, across, top + down))
        steps.append((across, down))
    return steps
