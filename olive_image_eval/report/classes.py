"""The page's table of classes, which is cut short so that the page stays small."""

from dataclasses import dataclass

from olive_image_eval.gate.result import ClassChange, ClassFigures, Report

CLASSES_LISTED = 1000
CLASS_CELLS = 10_000


@dataclass(frozen=True)
class ClassRow:
    """One class, with the number of its images and each model's figures."""

    label: int
    images: int
    cells: list[tuple[ClassFigures | None, ClassChange | None]]
    """A pair for each model, the reference first. A class that only an early stop's probes saw has no figures."""


@dataclass(frozen=True)
class ClassTable:
    """The rows to show, and how many classes were judged, changed, and lost more than chance explains."""

    rows: list[ClassRow]
    judged: int
    changed: int
    beyond_chance: int


def class_table(report: Report) -> ClassTable | None:
    """Return the classes that changed, by net loss, and then the others, by recall. It is None without classes."""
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
    rows = [
        ClassRow(label, count, [(a.get(label), b.get(label)) for a, b in zip(figures, by_label, strict=True)])
        for label, count in list(images.items())[: min(CLASSES_LISTED, CLASS_CELLS // len(figures))]
    ]
    return ClassTable(rows, len(images), changed, len({change.label for change in changes if change.beyond_chance}))
