"""Where accuracy went: the rows of the class table and the cards of the gallery, both bounded in number."""

from base64 import b64encode
from dataclasses import dataclass

import numpy as np

from olive_image_eval.judge.result import ClassChange, Report
from olive_image_eval.records import NO_CLASS, Records
from olive_image_eval.tasks.answers.ranking import is_lost

CLASSES_LISTED = 1000
CLASS_CELLS = 10_000
IMAGES_SHOWN = 120


@dataclass(frozen=True)
class ClassRow:
    label: int
    images: int
    reference_right: int
    changes: list[ClassChange | None]
    """By candidate."""


@dataclass(frozen=True)
class ClassTable:
    rows: list[ClassRow]
    changed: int
    beyond_chance: int


def class_table(report: Report) -> ClassTable | None:
    """The classes in which any candidate lost or gained an image, worst first."""
    by_candidate = [{change.label: change for change in model.changes.classes} for model in report.candidates]
    changes = [change for model in report.candidates for change in model.changes.classes]
    if not changes:
        return None
    changes.sort(key=lambda change: (not change.beyond_chance, change.gained - change.lost))
    classes = {change.label: change for change in changes}
    rows = [
        ClassRow(label, change.images, change.reference_right, [each.get(label) for each in by_candidate])
        for label, change in list(classes.items())[: min(CLASSES_LISTED, CLASS_CELLS // len(by_candidate))]
    ]
    return ClassTable(rows, len(classes), len({change.label for change in changes if change.beyond_chance}))


@dataclass(frozen=True)
class Answer:
    label: int | None
    probability: float
    lost: bool


@dataclass(frozen=True)
class Card:
    id: str
    labels: list[int]
    answers: list[Answer]
    """By model, the reference first."""
    jpeg_base64: str


@dataclass(frozen=True)
class Gallery:
    cards: list[Card]
    lost: int


def gallery(records: Records) -> Gallery | None:
    """First the images with a thumbnail; then those that most candidates lost, and the reference was surest of."""
    reference = records.predictions[0]
    if len(records.predictions) == 1:
        return None
    lost = np.array([is_lost(reference, candidate, records.labels) for candidate in records.predictions[1:]])
    rows = np.flatnonzero(lost.any(axis=0))
    if not len(rows):
        return None
    unpictured = [records.ids[row] not in records.thumbnails for row in rows]
    order = np.lexsort((-reference["probabilities"][rows, 0], -lost[:, rows].sum(axis=0), unpictured))
    cards = [_card(records, row, [False, *lost[:, row].tolist()]) for row in rows[order[:IMAGES_SHOWN]].tolist()]
    return Gallery(cards, len(rows))


def _card(records: Records, row: int, lost: list[bool]) -> Card:
    best = [(int(model["top_k"][row, 0]), float(model["probabilities"][row, 0])) for model in records.predictions]
    return Card(
        id=records.ids[row],
        labels=[label for label in records.labels[row].tolist() if label != NO_CLASS],
        answers=[
            Answer(None if label == NO_CLASS else label, probability, was_lost)
            for (label, probability), was_lost in zip(best, lost, strict=True)
        ],
        jpeg_base64=b64encode(records.thumbnails.get(records.ids[row], b"")).decode(),
    )
