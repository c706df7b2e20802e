"""The tables of slices, which every task has."""

from collections.abc import Iterator
from functools import partial

from olive_image_eval.gate.result import Report, SliceFigures, SliceRecall
from olive_image_eval.report.overview import view_of
from olive_image_eval.tasks.view import Table, before_and_after, table_by_model
from olive_image_eval.text import MISSING, percent, points, span

_EMPTY = "(empty)"


def slices(report: Report) -> Iterator[Table | None]:
    """Yield the tables of each column of `--slice-by`, with the slices that lost the most first."""
    before = {(each.column, each.value): each for each in report.reference.slices} if report.reference else {}
    found = sorted(((model, each) for model in report.gated() for each in model.slices), key=lambda x: _harm(x[1]))
    title = view_of(report).slice_title
    for column in dict.fromkeys(column for column, _ in before):
        rows = [(m, _slice(before[column, each.value], each, title)) for m, each in found if each.column == column]
        heading = list(dict.fromkeys(name for _, row in rows for name in row))
        cells = [(model, [row.get(name, MISSING) for name in heading]) for model, row in rows]
        yield table_by_model(report, f"Slices by {column}", heading, cells, subject=partial(_slice_name, column))
        yield _recalls(report, column)


def _slice_name(column: str, row: list[str]) -> str:
    return f"{column}={'' if row[0] == _EMPTY else row[0]}"


def _recalls(report: Report, column: str) -> Table | None:
    """Return the recall of the classes in each slice of a column, with the largest losses first."""
    view = view_of(report)
    found = [
        (model, of_slice.value or _EMPTY, each)
        for model in report.gated()
        for of_slice in model.slices
        for each in of_slice.recalls
        if of_slice.column == column
    ]
    found.sort(key=lambda x: (not x[2].beyond_chance, x[2].recall - x[2].reference_recall, x[2].recall))

    def recall(each: SliceRecall) -> str:
        if not report.candidates:
            return percent(each.recall, 1)
        return before_and_after(each.reference_recall, each.recall) + " *" * each.beyond_chance

    rows = [
        (model, [value, view.class_name(each.label), f"{each.images:,}", recall(each)]) for model, value, each in found
    ]
    return table_by_model(
        report,
        f"Recall by {column}",
        ["Slice", "Class", "Images", "Recall"],
        rows,
        names=2,
        subject=lambda row: f"{row[1]} in {_slice_name(column, row)}",
    )


def _harm(each: SliceFigures) -> tuple[bool, float, float]:
    return not each.beyond_chance, ((each.gained or 0) - (each.lost or 0)) / max(1, each.images), each.top1 or 0


def _slice(before: SliceFigures, after: SliceFigures, measure: str) -> dict[str, str]:
    cells = {"Slice": after.value or _EMPTY, "Images": f"{after.images:,}"}
    if after.top1 is not None:
        cells[measure] = percent(after.top1, 1) if after is before else before_and_after(before.top1, after.top1)
    if after.drop:
        cells["Drop, points"] = f"{points(after.drop.estimate)} ({span(after.drop)})" + " *" * after.beyond_chance
    elif after.lost is not None:
        cells["Changed"] = f"{after.lost:,} ({percent(after.lost / max(1, after.images), 1)})"
    return cells
