"""The figures of each model, side by side. A task fills the fields that suit it, and only those are shown."""

from dataclasses import dataclass

from olive_image_eval.gate.intervals import Interval
from olive_image_eval.gate.latency import Speedup
from olive_image_eval.gate.result import CandidateResult, ModelResult, Report
from olive_image_eval.report.overview import all_models, task_name
from olive_image_eval.report.text import percent, points, quantity, span

_DETAILS = {"Top-5 drop, points", "Mean score shift", "Calibration error", "Tied answers", "NaN or infinite scores"}
_HEADLINE = {"Top-1", "AUC", "mAP", "F1", "Mean cosine", "Neighbour overlap", "Lost / gained", "Agreement"}
_HEADLINE |= {"Speed-up", "Cross-device speed-up", "Size"}
_DROP_OF = {"multilabel": "mAP drop", "embedding": "Accuracy drop"}


@dataclass(frozen=True)
class Cell:
    value: str
    spread: str = ""

    def __str__(self) -> str:
        return f"{self.value} ({self.spread})" if self.spread else self.value


@dataclass(frozen=True)
class Row:
    title: str
    cells: list[Cell | None]
    """One for each model, the reference first."""


def side_by_side(report: Report, *, detailed: bool = False) -> list[Row]:
    """The measures that at least one model has."""
    # Two accuracies' own ranges overlap even where the paired drop is certain, so a short comparison omits them.
    ranges = detailed or not report.candidates
    task = task_name(report)
    columns = [_measures(model, task, ranges=ranges) for model in all_models(report)]
    rows = [Row(title, [column.get(title) for column in columns]) for title in (columns[-1] if columns else [])]
    return [row for row in rows if any(row.cells) and (detailed or row.title not in _DETAILS)]


def headline(report: Report) -> list[Row]:
    """The few figures that stand beside the verdict of a single candidate."""
    rows = side_by_side(report) if len(report.candidates) == 1 else []
    return [row for row in rows if row.title in _HEADLINE and row.cells[1]]


def main_measure(report: Report) -> tuple[str, list[Interval | None]]:
    """What the charts set against latency and size: its title, and its value for each model."""
    models = all_models(report)
    labelled = {
        "Top-1 accuracy": [model.top1_interval for model in models],
        "Mean average precision": [model.map_interval for model in models],
        "Neighbour accuracy": [model.neighbour_accuracy_interval for model in models],
    }
    if title := next((title for title, values in labelled.items() if any(values)), None):
        return title, labelled[title]
    reference: list[Interval | None] = [exactly(1)] if models else []
    if any(model.neighbour_overlap_interval for model in report.candidates):
        return "Neighbour overlap", reference + [model.neighbour_overlap_interval for model in report.candidates]
    shares = [None if model.agreement is None else exactly(model.agreement) for model in report.candidates]
    return "Agreement with the reference", reference + shares


def exactly(value: float) -> Interval:
    return Interval(estimate=value, low=value, high=value)


def _measures(model: ModelResult, task: str, *, ranges: bool) -> dict[str, Cell | None]:
    changes = _changes(model, task, ranges=ranges) if isinstance(model, CandidateResult) else {}
    return _accuracies(model, ranges=ranges) | changes | _details(model) | _costs(model)


def _accuracies(model: ModelResult, *, ranges: bool) -> dict[str, Cell | None]:
    return {
        "Top-1": _share(model.top1_interval, ranges=ranges),
        "Top-5": _share(model.top5_interval, ranges=ranges),
        "Precision": _plain_share(model.precision),
        "Recall": _plain_share(model.recall),
        "AUC": _share(model.auc_interval, ranges=ranges) or _plain_share(model.auc),
        "mAP": _share(model.map_interval, ranges=ranges),
        "F1": _share(model.f1_interval, ranges=ranges),
        "Neighbour accuracy": _share(model.neighbour_accuracy_interval, ranges=ranges),
    }


def _changes(model: CandidateResult, task: str, *, ranges: bool) -> dict[str, Cell | None]:
    crossed, cosine, shift = model.crossed, model.cosine, model.changes.score_shift if model.changes else None
    mean = model.cosine_interval if ranges else None
    drop, counts = _drop(model.drop), None if model.lost is None else Cell(f"{model.lost:,} / {model.gained:,}")
    # While labels are missing, the estimate is no single figure.
    if drop and counts and len(set(bounds := model.drop_bounds or [])) > 1:
        drop, counts = Cell(" to ".join(map(points, bounds)), drop.spread), Cell(counts.value, "so far")
    return {
        f"{_DROP_OF.get(task, 'Top-1 drop')}, points": drop,
        "Top-5 drop, points": _drop(model.top5_drop),
        "AUC drop, points": _drop(model.auc_drop),
        "F1 drop, points": _drop(model.f1_drop),
        "Lost / gained": counts,
        "Crossed up / down": Cell(f"{crossed.up:,} / {crossed.down:,}") if crossed else None,
        "Agreement": _plain_share(model.agreement),
        "Mean cosine": Cell(f"{cosine.mean:z.4f}", f"{mean.low:z.4f} to {mean.high:z.4f}" if mean else "")
        if cosine
        else None,
        "Cosine, p1 / min": Cell(f"{cosine.p1:z.4f} / {cosine.min:z.4f}") if cosine else None,
        "Neighbour overlap": _share(model.neighbour_overlap_interval, ranges=ranges),
        "Mean score shift": Cell(f"{shift.mean:.3f}", f"largest {shift.largest:.3f}") if shift else None,
    }


def _details(model: ModelResult) -> dict[str, Cell | None]:
    return {
        "Calibration error": _plain_share(model.calibration_error),
        "Tied answers": Cell(f"{model.ties:,}") if model.ties else None,
        "NaN or infinite scores": Cell(f"{model.non_finite:,}") if model.non_finite else None,
    }


def _costs(model: ModelResult) -> dict[str, Cell | None]:
    speedup = model.speedup if isinstance(model, CandidateResult) else None
    return {
        "Median latency": Cell(f"{quantity(model.latency.median_ms)} ms") if model.latency else None,
        "Speed-up": _speedup(speedup, cross_device=False),
        "Cross-device speed-up": _speedup(speedup, cross_device=True),
        "Size": None if model.size_mb is None else Cell(f"{quantity(model.size_mb)} MB"),
    }


def _plain_share(share: float | None) -> Cell | None:
    return None if share is None else Cell(percent(share))


def _share(interval: Interval | None, *, ranges: bool) -> Cell | None:
    return Cell(percent(interval.estimate), span(interval) if ranges else "") if interval else None


def _drop(interval: Interval | None) -> Cell | None:
    return Cell(points(interval.estimate), span(interval)) if interval else None


def _speedup(speedup: Speedup | None, *, cross_device: bool) -> Cell | None:
    if speedup is None or speedup.cross_device != cross_device:
        return None
    return Cell(f"{speedup.estimate:.2f}x", f"{speedup.low:.2f} to {speedup.high:.2f}")
