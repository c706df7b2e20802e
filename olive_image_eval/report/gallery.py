"""The cards of the gallery: lost images or, for a single model without labels, its predictions."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass

from olive_image_eval.evaluation.thumbnails import MOST_THUMBNAILS, shared_out, shown_under, worth_showing
from olive_image_eval.records import NO_CLASS, Records
from olive_image_eval.tasks import task_of


@dataclass(frozen=True)
class Answer:
    label: int | None
    probability: float
    lost: bool


@dataclass(frozen=True)
class Card:
    id: str
    labels: list[int]
    shown_under: int
    answers: list[Answer]
    """By model, the reference first."""
    jpeg_base64: str


@dataclass(frozen=True)
class Gallery:
    cards: list[Card]
    lost: int
    lost_by_class: dict[int, int]
    """For the classes that have a card."""


def gallery(records: Records) -> Gallery | None:
    if not (rows := shared_out(records)):
        return None
    lost = worth_showing(task_of(records.facts), records.predictions, records.labels) > 0
    classes = shown_under(records.predictions[0], records.labels).tolist()
    cards = [_card(records, row, classes[row], [False, *lost[:, row].tolist()]) for row in rows[:MOST_THUMBNAILS]]
    counts = Counter(classes[row] for row in rows)
    return Gallery(cards, len(rows), {card.shown_under: counts[card.shown_under] for card in cards})


def _card(records: Records, row: int, under: int, lost: list[bool]) -> Card:
    best = [(int(model["top_k"][row, 0]), float(model["probabilities"][row, 0])) for model in records.predictions]
    return Card(
        id=records.ids[row],
        labels=[label for label in records.labels[row].tolist() if label != NO_CLASS],
        shown_under=under,
        answers=[
            Answer(None if label == NO_CLASS else label, probability, was_lost)
            for (label, probability), was_lost in zip(best, lost, strict=False)
        ],
        jpeg_base64=b64encode(records.thumbnails.get(records.ids[row], b"")).decode(),
    )
