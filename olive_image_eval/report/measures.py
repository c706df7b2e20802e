"""The figures of each model side by side, made from its metrics."""

from dataclasses import dataclass

from olive_image_eval.gate.intervals import Interval
from olive_image_eval.gate.metric import Metric
from olive_image_eval.gate.result import CandidateResult, ModelResult, Report
from olive_image_eval.report.overview import view_of
from olive_image_eval.tasks.view import View
from olive_image_eval.text import percent, points, quantity, span


@dataclass(frozen=True)
class Cell:
    """One model's value of a figure, with its interval or a remark."""

    value: str
    spread: str = ""
    shown: str = "summary"
    """As `Metric.shown`."""

    def __str__(self) -> str:
        return f"{self.value} ({self.spread})" if self.spread else self.value


@dataclass(frozen=True)
class MeasureRow:
    """One figure, with a cell for each model, the reference first."""

    title: str
    cells: list[Cell | None]


def side_by_side(report: Report, *, detailed: bool = False) -> list[MeasureRow]:
    """Return a row for each figure that at least one model has."""
    if not report.reference:
        return []
    # Two accuracies' own ranges overlap even where the paired drop is certain, so a short comparison omits them.
    columns = [_cells(model, view_of(report), ranges=detailed or not report.candidates) for model in report.models()]
    cells = {title: cell for column in reversed(columns) for title, cell in column.items()}
    titles = [title for title, cell in cells.items() if detailed or cell.shown != "detail"]
    return [MeasureRow(title, [column.get(title) for column in columns]) for title in titles]


def headline(report: Report) -> list[MeasureRow]:
    """Return the few figures that stand beside the verdict of a single candidate."""
    rows = side_by_side(report) if len(report.candidates) == 1 else []
    return [row for row in rows if row.cells[1] and row.cells[1].shown == "headline"]


def main_measure(report: Report) -> tuple[str, list[Interval | None]]:
    """Return the title of the metric that charts set against latency and size, and each model's value of it."""
    for name in view_of(report).main_metrics if report.reference else ():
        found = [model.metrics.get(name) for model in report.models()]
        if metric := next(filter(None, found), None):
            # A metric that the reference lacks compares with the reference, which is exactly like itself.
            values = [each.interval if each else None for each in found]
            return metric.full_title or metric.title, [values[0] or exactly(1), *values[1:]]
    return "", [None] * len(report.models())


def exactly(value: float) -> Interval:
    """Return an interval that holds only this value."""
    return Interval(estimate=value, low=value, high=value)


def _cells(model: ModelResult, view: View, *, ranges: bool) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    costs = {"latency_ms", "speedup", "size_mb", "quantized_share"}
    for metric in (each for each in model.metrics.values() if each.name not in costs):
        cells[metric.title + ", points" * (metric.unit == "points")] = _cell(metric, ranges=ranges)
        if metric.name == "drop" and isinstance(model, CandidateResult) and model.lost is not None:
            # While labels are missing, the estimate is no single figure.
            is_open = len(set(bounds := model.drop_bounds or [])) > 1
            if is_open:
                cells[f"{metric.title}, points"] = Cell(" to ".join(map(points, bounds)), span(metric.interval))
            cells["Lost / gained"] = Cell(f"{model.lost:,} / {model.gained:,}", "so far" * is_open, "headline")
    for remark in view.remarks(model):
        cells[remark.title] = Cell(remark.text, remark.spread, "summary" if remark.in_brief else "detail")
    if model.non_finite:
        cells["NaN or infinite scores"] = Cell(f"{model.non_finite:,}", shown="detail")
    return cells | {each.title: _cell(each, ranges=False) for each in model.metrics.values() if each.name in costs}


def _cell(metric: Metric, *, ranges: bool) -> Cell:
    found, has_range = metric.interval, metric.low is not None
    match metric.unit:
        case "share":
            value, spread = percent(found.estimate), span(found) * (ranges and has_range)
        case "points":
            value, spread = points(found.estimate), span(found) * has_range
        case "number":
            value, spread = f"{found.estimate:z.4f}", f"{found.low:z.4f} to {found.high:z.4f}" * (ranges and has_range)
        case "times":
            value, spread = f"{found.estimate:.2f}x", f"{found.low:.2f} to {found.high:.2f}"
        case _:
            value, spread = f"{quantity(found.estimate)} {metric.unit}", ""
    return Cell(value, spread, metric.shown)
