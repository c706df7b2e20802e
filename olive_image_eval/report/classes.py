"""The page's table of classes, which is cut short so that the page stays small."""

from dataclasses import dataclass

from olive_image_eval.gate.result import ClassChange, ClassFigures, Report
from olive_image_eval.report.overview import view_of
from olive_image_eval.tasks.view import at_fault

CLASSES_LISTED = 1000
CLASS_CELLS = 10_000
CLASSES_PRINTED = 30
"""On paper, classes that did not change only fill the table up to this many rows."""


@dataclass(frozen=True)
class ClassRow:
    """One class, with the number of its images and each model's figures."""

    label: int
    images: int
    cells: list[tuple[ClassFigures | None, ClassChange | None]]
    """A pair for each model, the reference first. A class that only an early stop's probes saw has no figures."""
    at_fault: bool
    """A failed check names the class."""
    is_printed: bool


@dataclass(frozen=True)
class ClassTable:
    """The rows to show, and how many classes were judged, changed, and lost more than chance explains."""

    rows: list[ClassRow]
    judged: int
    changed: int
    beyond_chance: int


def class_table(report: Report) -> ClassTable | None:
    """Return the classes that failed, then those that changed, and then the others. It is None without classes."""
    figures = [{each.label: each for each in model.classes} for model in report.models()]
    of_candidates = [model.changes.classes if model.changes else [] for model in report.candidates]
    changes = [change for each in of_candidates for change in each]
    changes.sort(key=lambda change: (not change.beyond_chance, change.gained - change.lost))
    images = {change.label: change.images for change in changes}
    changed = len(images)
    for each in sorted(report.reference.classes if report.reference else [], key=lambda each: each.recall):
        images.setdefault(each.label, each.images)
    if not images:
        return None
    by_label = [{}, *({change.label: change for change in each} for each in of_candidates)]
    view, faults = view_of(report), {name for model in report.gated() for name in at_fault(model)}
    failed = {label for label in images if view.class_name(label) in faults}
    order = sorted(images, key=lambda label: label not in failed)[: min(CLASSES_LISTED, CLASS_CELLS // len(figures))]
    printed = {*order[:CLASSES_PRINTED], *failed, *(change.label for change in changes)}
    rows = [
        ClassRow(
            label,
            images[label],
            [(a.get(label), b.get(label)) for a, b in zip(figures, by_label, strict=True)],
            label in failed,
            label in printed,
        )
        for label in order
    ]
    return ClassTable(rows, len(images), changed, len({change.label for change in changes if change.beyond_chance}))
