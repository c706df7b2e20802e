"""The cards of the gallery: lost images or, for a single model without labels, its predictions."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass

import numpy as np

from olive_image_eval.engine.thumbnails import MOST_THUMBNAILS, shared_out, shown_under, worth_showing
from olive_image_eval.records import Records
from olive_image_eval.report.answers import Answer, answers_of
from olive_image_eval.tasks import task_of


@dataclass(frozen=True)
class Card:
    id: str
    labels: list[int]
    shown_under: int
    answers: list[Answer]
    lost: list[bool]
    """Like `answers`, by model, the reference first."""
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
    shown = np.array(rows[:MOST_THUMBNAILS])
    predictions = [model[shown] for model in records.predictions]
    lost = worth_showing(task_of(records.facts), predictions, records.labels[shown]) > 0
    answers = zip(*(answers_of(records, model, shown) for model in range(len(predictions))), strict=True)
    classes = shown_under(records.predictions[0], records.labels).tolist()
    cards = [
        Card(
            id=records.ids[row],
            labels=[label for label in records.labels[row].tolist() if label >= 0],
            shown_under=classes[row],
            answers=list(of_models),
            lost=[False, *by_candidate],
            jpeg_base64=b64encode(records.thumbnails.get(records.ids[row], b"")).decode(),
        )
        for row, of_models, by_candidate in zip(shown.tolist(), answers, lost.T.tolist(), strict=True)
    ]
    counts = Counter(classes[row] for row in rows)
    return Gallery(cards, len(rows), {card.shown_under: counts[card.shown_under] for card in cards})
