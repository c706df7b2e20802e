"""The figures of each model side by side, made from its metrics."""

from collections import ChainMap
from dataclasses import dataclass

from olive_image_eval.gate.metric import Metric
from olive_image_eval.gate.result import CandidateResult, ModelResult, Report
from olive_image_eval.report.overview import view_of
from olive_image_eval.tasks.view import View
from olive_image_eval.text import percent, points, quantity, span

_COSTS = ("latency_ms", "speedup", "size_mb", "quantized_share")
"""The metrics that end the table, in this order, whichever models have them."""


@dataclass(frozen=True)
class Cell:
    """One model's value of a figure, with its interval or a remark."""

    value: str
    spread: str = ""
    shown: str = "summary"
    """Where reports show it, as in `Metric.shown`."""

    def __str__(self) -> str:
        return f"{self.value} ({self.spread})" if self.spread else self.value


@dataclass(frozen=True)
class MeasureRow:
    """One figure, with a cell for each model, the reference first."""

    title: str
    cells: list[Cell | None]


@dataclass(frozen=True)
class Comparison:
    """The side-by-side table: the names of the models, and a row for each figure that at least one of them has."""

    names: list[str]
    rows: list[MeasureRow]


def side_by_side(report: Report, *, detailed: bool = False) -> Comparison:
    """Return the figures of a report's models. Only a `detailed` table has those that are marked as details."""
    # Two accuracies' own ranges overlap even where the paired drop is certain, so a short comparison omits them.
    models, ranges = report.models(), detailed or not report.candidates
    groups = [[_of_answers(model, view_of(report), ranges=ranges) for model in models]]
    for name in _COSTS:
        metrics = (model.metrics.get(name) for model in models)
        groups.append([{each.title: cell_of(each, ranges=False)} if each else {} for each in metrics])
    rows = [
        MeasureRow(title, [column.get(title) for column in columns])
        for columns in groups
        for title, cell in ChainMap(*columns).items()
        if detailed or cell.shown != "detail"
    ]
    return Comparison([model.name for model in models], rows)


def headline(report: Report) -> list[MeasureRow]:
    """Return the few figures that stand beside the verdict of a single candidate."""
    rows = side_by_side(report).rows if len(report.candidates) == 1 else []
    return [row for row in rows if row.cells[1] and row.cells[1].shown == "headline"]


def _of_answers(model: ModelResult, view: View, *, ranges: bool) -> dict[str, Cell]:
    """Return the cells that are about a model's answers, by their titles."""
    cells: dict[str, Cell] = {}
    for metric in (each for each in model.metrics.values() if each.name not in _COSTS):
        cells[metric.title + ", points" * (metric.unit == "points")] = cell_of(metric, ranges=ranges)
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
    return cells


def cell_of(metric: Metric, *, ranges: bool) -> Cell:
    """Return a metric as tables show it. `ranges` asks for the interval of a share or a number too."""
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
