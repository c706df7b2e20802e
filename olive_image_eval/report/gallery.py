"""The cards of the gallery: the lost images or, for a single model without labels, its predictions."""

import io
from base64 import b64encode
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from olive_image_eval.engine.thumbnails import MOST_THUMBNAILS, as_jpeg, shared_out, worth_showing
from olive_image_eval.gate.evidence import known_labels
from olive_image_eval.gate.result import Report
from olive_image_eval.records import Records, is_labelled
from olive_image_eval.tasks import task_of
from olive_image_eval.tasks.classification.ranking import is_right
from olive_image_eval.tasks.view import Answer, View
from olive_image_eval.text import counted


@dataclass(frozen=True)
class Card:
    """One image, with its true classes and each model's answer. The lists are by model, the reference first."""

    id: str
    labels: list[str]
    main_class: int
    answers: list[Answer | None]
    lost: list[bool]
    labelled: bool
    """Without a label, a changed answer may well be the right one, so none is shown as wrong."""
    jpeg_base64: str


@dataclass(frozen=True)
class Gallery:
    """The cards that the page shows, and how many images there are to show in all."""

    title: str
    note: str
    cards: list[Card]
    lost: int
    lost_by_class: dict[int, int]
    """The number of lost images of each class that has a card."""


def gallery(report: Report, records: Records) -> Gallery | None:
    """Return the gallery of a run, or None if no image is worth showing."""
    if records.facts.new_labels and report.label_changes:
        records = _with_new_labels(records)
        unlabelled = report.label_changes.missing  # Only the changed images can be in the gallery.
        report = report.replace(samples=report.samples.replace(labelled=report.samples.evaluated - unlabelled))
    if not (rows := shared_out(records)):
        return None
    task, shown = task_of(records.facts), np.array(rows[:MOST_THUMBNAILS])
    view, lost = task.view(records.facts), worth_showing(task, records.rows(shown)) > 0
    classes = task.main_classes(records.predictions[0], records.labels).tolist()
    answers = zip(*(_answers(view, records, model, shown) for model in range(len(records.predictions))), strict=True)
    labelled = is_labelled(records.labels)
    cards = [
        Card(
            id=records.ids[row],
            labels=[view.class_name(label) for label in records.labels[row].tolist() if label >= 0],
            main_class=classes[row],
            answers=list(of_models),
            lost=[False, *by_candidate],
            labelled=bool(labelled[row]),
            jpeg_base64=b64encode(_picture(view, records, row)).decode(),
        )
        for row, of_models, by_candidate in zip(shown.tolist(), answers, lost.T.tolist(), strict=True)
    ]
    counts = Counter(classes[row] for row in rows)
    title, note = view.gallery_text(report, counted(len(rows), "image"))
    return Gallery(title, note, cards, len(rows), {card.main_class: counts[card.main_class] for card in cards})


def _with_new_labels(records: Records) -> Records:
    """Return the records with the labels of `--new-labels`, and without the images on which all models are wrong."""
    labels, ruled_out = known_labels(records)
    may_be_right = [is_labelled(labels) | ~is_right(each, ruled_out) for each in records.predictions]
    return replace(records, labels=labels).rows(np.flatnonzero(np.any(may_be_right, axis=0)))


def _answers(view: View, records: Records, model: int, rows: np.ndarray) -> list[Answer | None]:
    answered = task_of(records.facts).is_answered(records.predictions[model][rows])
    pairs = zip(view.describe(records, model, rows), answered, strict=True)
    return [answer if is_finite else Answer(text="no finite scores") for answer, is_finite in pairs]


def _picture(view: View, records: Records, row: int) -> bytes:
    jpeg = records.thumbnails.get(records.ids[row], b"")
    drawn = view.draw(Image.open(io.BytesIO(jpeg)), records, row) if jpeg else None
    return as_jpeg(drawn) if drawn else jpeg
