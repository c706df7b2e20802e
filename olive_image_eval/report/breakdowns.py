"""The small tables that every format shows alike: classes, slices, predictions and trials, each worst or best first."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from olive_image_eval.facts import TuneTrial
from olive_image_eval.gate.figures import LabelFigures
from olive_image_eval.gate.result import CandidateResult, ModelResult, Report, SliceFigures
from olive_image_eval.report.overview import task_name
from olive_image_eval.report.text import MISSING, percent, points, quantity, span

FEW = 3
_SLICE_MEASURES = {"multilabel": "F1 per image", "embedding": "Neighbour accuracy"}
_BEYOND_CHANCE = "A star marks a loss beyond chance."


@dataclass(frozen=True)
class Breakdown:
    title: str
    heading: list[str]
    rows: list[list[str]]
    names: int = 1
    """The first so many columns hold users' names."""
    note: str = ""

    def note_for(self, shown: int) -> str:
        more = f"{len(self.rows) - shown:,} more are in report.json." if len(self.rows) > shown else ""
        return f"{self.note} {more}".strip()


def brief(report: Report) -> list[Breakdown]:
    """For the terminal and Markdown. Beside a doubt about the set-up, these figures would mislead."""
    tables = [worst_classes(report), labels(report, FEW), *slices(report), predictions(report)]
    return [table for table in [*(tables if report.verdict != "error" else []), trials(report)] if table]


def in_full(report: Report) -> list[Breakdown]:
    """For the page, which has sections of its own for classes and trials."""
    return [table for table in [labels(report), *slices(report), predictions(report)] if table]


def class_name(report: Report, label: int) -> str:
    names = report.run.labels.class_names if report.run else []
    return names[label] if 0 <= label < len(names) else str(label)


def _by_model(
    report: Report, title: str, heading: list[str], rows: list[tuple[ModelResult, list[str]]]
) -> Breakdown | None:
    """With a column for the model only where there are several."""
    if not rows:
        return None
    note = _BEYOND_CHANCE if any(cell.endswith("*") for _, row in rows for cell in row[1:]) else ""
    if len(report.candidates) < 2:
        return Breakdown(title, heading, [row for _, row in rows], note=note)
    named = [[row[0], model.name, *row[1:]] for model, row in rows]
    return Breakdown(title, [heading[0], "Model", *heading[1:]], named, 2, note)


def _shift(before: float | None, after: float | None) -> str:
    return f"{percent(before, 1)} -> {percent(after, 1)}"


def worst_classes(report: Report) -> Breakdown | None:
    """Those that lost most, with the candidates taking turns; for a single model, those of the lowest recall."""
    if not report.reference:
        return None
    if not report.candidates:
        worst = sorted(report.reference.classes, key=lambda each: (each.recall, -each.images))[:FEW]
        rows = [
            [class_name(report, each.label), f"{each.images:,}", percent(each.recall, 1), percent(each.precision, 1)]
            for each in worst
            if each.recall < 1
        ]
        return Breakdown("Worst classes", ["Class", "Images", "Recall", "Precision"], rows) if rows else None
    before = {each.label: each for each in report.reference.classes}

    def losing(model: CandidateResult) -> Iterator[tuple[ModelResult, list[str]]]:
        after = {each.label: each for each in model.classes}
        for change in model.changes.classes[:FEW] if model.changes else ():
            if change.lost > change.gained and change.label in after:
                old, new = before[change.label], after[change.label]
                recall = _shift(old.recall, new.recall) + " *" * change.beyond_chance
                name = class_name(report, change.label)
                yield model, [name, f"{new.images:,}", recall, _shift(old.precision, new.precision)]

    turns = [row for turn in zip_longest(*map(losing, report.candidates)) for row in turn if row]
    heading = ["Class", "Images", "Recall", "Precision"]
    return _by_model(report, "Worst classes", heading, turns[: max(FEW, len(report.candidates))])


def labels(report: Report, most: int | None = None) -> Breakdown | None:
    """Those of a multi-label model, by their loss of F1. Of the `most` worst, only those that lost are shown."""
    before = {each.label: each for each in report.reference.labels} if report.reference else {}

    def loss(model: ModelResult, each: LabelFigures) -> float:
        return (1 if model is report.reference else before[each.label].f1) - each.f1

    def row(model: ModelResult, each: LabelFigures) -> list[str]:
        measures = ["f1", "recall", "precision", "average_precision"][: len(heading) - 2]
        pairs = ((getattr(before[each.label], name), getattr(each, name)) for name in measures)
        cells = [percent(new, 1) if model is report.reference else _shift(old, new) for old, new in pairs]
        return [class_name(report, each.label), f"{each.images:,}", *cells]

    heading = ["Label", "Images", "F1", "Recall", *([] if most else ["Precision", "Average precision"])]
    found = sorted(((model, each) for model in report.gated() for each in model.labels), key=lambda x: -loss(*x))
    rows = [(model, row(model, each)) for model, each in found[:most] if not most or loss(model, each) > 0]
    return _by_model(report, "Worst labels" if most else "Labels", heading, rows)


def slices(report: Report) -> list[Breakdown]:
    """A table for each column that was sliced by."""
    before = {(each.column, each.value): each for each in report.reference.slices} if report.reference else {}
    found = sorted(((model, each) for model in report.gated() for each in model.slices), key=lambda x: _harm(x[1]))
    measure, tables = _SLICE_MEASURES.get(task_name(report), "Top-1"), []
    for column in dict.fromkeys(column for column, _ in before):
        rows = [(m, _slice(before[column, each.value], each, measure)) for m, each in found if each.column == column]
        heading = list(rows[0][1]) if rows else []
        tables.append(_by_model(report, f"Slices by {column}", heading, [(m, list(r.values())) for m, r in rows]))
    return [table for table in tables if table]


def _harm(each: SliceFigures) -> tuple[bool, float, float]:
    return not each.beyond_chance, ((each.gained or 0) - (each.lost or 0)) / max(1, each.images), each.top1 or 0


def _slice(before: SliceFigures, after: SliceFigures, measure: str) -> dict[str, str]:
    cells = {"Slice": after.value or "(empty)", "Images": f"{after.images:,}"}
    if after.top1 is not None:
        cells[measure] = percent(after.top1, 1) if after is before else _shift(before.top1, after.top1)
    if after.drop:
        cells["Drop, points"] = f"{points(after.drop.estimate)} ({span(after.drop)})" + " *" * after.beyond_chance
    elif after.lost is not None:
        cells["Changed"] = f"{after.lost:,} ({percent(after.lost / max(1, after.images), 1)})"
    return cells


def predictions(report: Report) -> Breakdown | None:
    """What a single model says of images that have no label."""
    answers = report.reference.answers if report.reference and not report.candidates else {}
    rows = [
        [class_name(report, label), f"{images:,}", percent(images / report.samples.evaluated, 1)]
        for label, images in answers.items()
    ]
    return Breakdown("Predictions", ["Class", "Images", "Share"], rows) if rows else None


def trials(report: Report) -> Breakdown | None:
    """The one that `tune` picked, then those that it judged, then the rest."""
    if not report.trials:
        return None
    ordered = ordered_trials(report)

    def bracketed(trial: TuneTrial, figure: str) -> str:
        return figure if trial.judged else f"({figure})"

    columns = {
        "Trial": [each.name for each in ordered],
        "Drop": [MISSING if each.drop is None else bracketed(each, points(each.drop)) for each in ordered],
        "Agreement": [
            MISSING if each.agreement is None else bracketed(each, percent(each.agreement, 1)) for each in ordered
        ],
        "ms": [MISSING if each.latency_ms is None else quantity(each.latency_ms) for each in ordered],
        "MB": [MISSING if each.size_mb is None else quantity(each.size_mb) for each in ordered],
        "Outcome": [each.outcome for each in ordered],
    }
    shown = {title: cells for title, cells in columns.items() if title == "Trial" or set(cells) != {MISSING}}
    note = "Drops are in points. " * ("Drop" in shown) + "Figures in brackets are from the calibration images."
    return Breakdown("Trials", list(shown), [list(row) for row in zip(*shown.values(), strict=True)], note=note)


def ordered_trials(report: Report) -> list[TuneTrial]:
    return sorted(report.trials, key=lambda trial: (trial.name != report.picked, not trial.judged))
