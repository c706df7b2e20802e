"""What every format says about a report, before any markup."""

from dataclasses import dataclass

from olive_image_eval.facts import Placement
from olive_image_eval.judge.intervals import Interval
from olive_image_eval.judge.latency import Speedup
from olive_image_eval.judge.result import CandidateResult, Check, ModelResult, Report
from olive_image_eval.report.text import counted, percent, points, quantity, span

_DETAILS = {"Top-5 drop, points", "Mean score shift", "Calibration error", "Tied answers", "NaN or infinite scores"}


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


def all_models(report: Report) -> list[ModelResult]:
    return [report.reference, *report.candidates] if report.reference else []


def checked_models(report: Report) -> list[tuple[ModelResult, list[Check]]]:
    """The checks worth showing. Beside a doubt about the set-up, a kept limit means nothing."""

    def shown(model: ModelResult) -> list[Check]:
        if model.verdict != "error":
            return model.checks
        return [check for check in model.checks if check.verdict == "error" and check.summary not in report.summary]

    if report.verdict == "error" and all(model.verdict != "error" for model in report.gated()):
        return []
    return [(model, checks) for model in all_models(report) if (checks := shown(model))]


def warnings(report: Report, most: int) -> tuple[list[str], list[str], int]:
    """The gate's own warnings, which are never left out; at most `most` of the run's; and how many more there are."""
    of_run = set(report.run.warnings if report.run else report.warnings)
    others = [warning for warning in report.warnings if warning in of_run]
    return [warning for warning in report.warnings if warning not in of_run], others[:most], len(others[most:])


def verdict_word(report: Report) -> str:
    return report.verdict or "no verdict"


def side_by_side(report: Report, *, detailed: bool = False) -> list[Row]:
    """The measures that at least one model has."""
    # Two accuracies' own ranges overlap even where the paired drop is certain, so a short comparison omits them.
    ranges = detailed or not report.candidates
    columns = [_measures(model, ranges=ranges) for model in all_models(report)]
    rows = [Row(title, [column[title] for column in columns]) for title in (columns[0] if columns else [])]
    return [row for row in rows if any(row.cells) and (detailed or row.title not in _DETAILS)]


def headline(report: Report) -> list[Row]:
    """The few figures that stand beside the verdict of a single candidate."""
    titles = ("Top-1", "Lost / gained", "Agreement", "Speed-up", "Cross-device speed-up", "Size")
    rows = side_by_side(report) if len(report.candidates) == 1 else []
    return [row for row in rows if row.title in titles and row.cells[1]]


def main_measure(report: Report) -> tuple[str, list[Interval | None]]:
    """What the charts set against latency and size: its title, and its value for each model."""
    if report.reference and report.reference.top1_interval:
        return "Top-1 accuracy", [model.top1_interval for model in all_models(report)]
    shares = [1.0 if model is report.reference else getattr(model, "agreement", None) for model in all_models(report)]
    return "Agreement with the reference", [None if share is None else exactly(share) for share in shares]


def exactly(value: float) -> Interval:
    return Interval(estimate=value, low=value, high=value)


def _measures(model: ModelResult, *, ranges: bool) -> dict[str, Cell | None]:
    paired = model if isinstance(model, CandidateResult) else None
    shift = paired and paired.changes and paired.changes.score_shift
    return {
        "Top-1": _share(model.top1_interval, ranges=ranges),
        "Top-5": _share(model.top5_interval, ranges=ranges),
        "Top-1 drop, points": _drop(paired.drop) if paired else None,
        "Top-5 drop, points": _drop(paired.top5_drop) if paired else None,
        "Lost / gained": Cell(f"{paired.lost:,} / {paired.gained:,}") if paired and paired.lost is not None else None,
        "Agreement": Cell(percent(paired.agreement)) if paired and paired.agreement is not None else None,
        "Mean score shift": Cell(f"{shift.mean:.3f}", f"largest {shift.largest:.3f}") if shift else None,
        "Calibration error": None if model.calibration_error is None else Cell(percent(model.calibration_error)),
        "Tied answers": Cell(f"{model.ties:,}") if model.ties else None,
        "NaN or infinite scores": Cell(f"{model.non_finite:,}") if model.non_finite else None,
        "Median latency": Cell(f"{quantity(model.latency.median_ms)} ms") if model.latency else None,
        "Speed-up": _speedup(paired.speedup, cross_device=False) if paired else None,
        "Cross-device speed-up": _speedup(paired.speedup, cross_device=True) if paired else None,
        "Size": None if model.size_mb is None else Cell(f"{quantity(model.size_mb)} MB"),
    }


def _share(interval: Interval | None, *, ranges: bool) -> Cell | None:
    return Cell(percent(interval.estimate), span(interval) if ranges else "") if interval else None


def _drop(interval: Interval | None) -> Cell | None:
    return Cell(points(interval.estimate), span(interval)) if interval else None


def _speedup(speedup: Speedup | None, *, cross_device: bool) -> Cell | None:
    if speedup is None or speedup.cross_device != cross_device:
        return None
    return Cell(f"{speedup.estimate:.2f}x", f"{speedup.low:.2f} to {speedup.high:.2f}")


def sample_note(report: Report) -> str:
    samples = report.samples
    parts = [counted(samples.evaluated, "image")]
    if samples.labelled < samples.evaluated:
        parts.append(f"{samples.labelled:,} with a label" if samples.labelled else "none with a label")
    if samples.skipped:
        parts.append(f"{samples.skipped:,} more skipped")
    return f"{', '.join(parts)}."


def method_note(report: Report) -> str:
    notes = []
    if report.samples.labelled or report.candidates:
        stopping = ", valid under early stopping" if report.method == "anytime" else ""
        notes.append(f"Accuracy ranges end at one-sided 95% bounds{stopping}.")
    if timed := [model.latency for model in all_models(report) if model.latency]:
        sizes = " and ".join(dict.fromkeys(str(latency.batch_size) for latency in timed))
        notes.append(f"Timed at batch size {sizes}, on {counted(timed[0].threads, 'thread')}.")
    if any(candidate.speedup for candidate in report.candidates):
        notes.append("Timing ranges are 99% intervals.")
    if report.method == "point" and report.verdict:
        notes.append("Limits were held against the estimates alone.")
    return " ".join(notes)


def provider_name(placement: Placement) -> str:
    if not placement.observed:
        return "ran elsewhere"
    name = placement.provider.removesuffix("ExecutionProvider")
    if placement.simulated:
        return f"{name} ({placement.device.upper()} simulator)"
    return name if name.lower() == placement.device else f"{name} ({placement.device.upper()})"


def placement_note(placement: Placement) -> str:
    if not placement.observed:
        return "ran elsewhere; its device and placement were not observed"
    total, placed = sum(placement.nodes.values()), placement.nodes.get(placement.provider, 0)
    share = counted(total, "node") if placed == total else f"{placed:,} of {total:,} nodes"
    fallback = ", ".join(f"{count} {operator}" for operator, count in placement.fallback_ops.items())
    parts = [f"{share} on {provider_name(placement)}", fallback and f"left to the CPU: {fallback}"]
    driver = placement.hardware.get("driver")
    hardware = ", ".join(filter(None, [placement.hardware.get("name"), driver and f"driver {driver}"]))
    return "; ".join(filter(None, [*parts, hardware]))


def time_note(report: Report) -> str:
    seconds = report.run.seconds if report.run else {}
    parts = [f"{part.removeprefix('model ')} {spent:,.1f} s" for part, spent in seconds.items()]
    return f"Time, summed over threads: {', '.join(parts)}." if parts else ""


def split_step(step: str) -> tuple[str, str]:
    """The sentence of a next step, and its command if it has one."""
    sentence, _, command = step.partition("\n")
    return sentence, command
