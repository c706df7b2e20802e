"""Per-image results as CSV, for a spreadsheet."""

import csv
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

from olive_image_eval.records import Records, is_labelled
from olive_image_eval.report.answers import Answer, answers_of
from olive_image_eval.tasks import task_of
from olive_image_eval.tasks.answers.ranking import TOP_K, agrees, is_lost, is_right
from olive_image_eval.tasks.embedding import Embedding
from olive_image_eval.tasks.multilabel import Multilabel

_OF_IMAGE = ("id", "model", "label", "label_name")
_OF_ANSWER = ("predicted", "predicted_name", "probability")
COLUMNS = (*_OF_IMAGE, *_OF_ANSWER, "top1_right", "top5_right", "change")

Cells = list[object]


def write_csv(records: Records, file: TextIO) -> None:
    """A row for each image and model. Open the file as `utf-8-sig`, without which Excel garbles names."""
    task = task_of(records.facts)
    columns: tuple[str, ...]
    if isinstance(task, Embedding):
        columns, cells = (*_OF_IMAGE, "cosine"), _of_embeddings
    elif isinstance(task, Multilabel):
        columns, cells = (*_OF_IMAGE, *_OF_ANSWER, "all_right", "change"), _of_label_sets
    else:
        columns, cells = COLUMNS, _of_classes
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    names = [as_text(model.name) for model in records.facts.models]
    of_models = zip(*(cells(records, model) for model in range(len(names))), strict=True)
    for image, labels, rows in zip(records.ids, _true_classes(records), of_models, strict=True):
        true = _classes(records, labels if isinstance(task, Multilabel) else labels[:1])
        writer.writerows([as_text(image), name, *true, *row] for name, row in zip(names, rows, strict=True))


def _true_classes(records: Records) -> Iterator[list[int]]:
    return ([label for label in labels if label >= 0] for labels in records.labels.tolist())


def _answers(records: Records, model: int) -> Iterator[Answer]:
    return answers_of(records, model, np.arange(len(records.ids)))


def _joined(values: Sequence[object]) -> object:
    """A single number stays a number."""
    return " | ".join(map(str, values)) if len(values) > 1 else next(iter(values), None)


def _classes(records: Records, labels: list[int]) -> Cells:
    names = records.facts.labels.class_names
    return [_joined(labels), as_text(" | ".join(names[label] for label in labels if label < len(names)))]


def _given(records: Records, answer: Answer) -> Cells:
    return [*_classes(records, list(answer.classes)), _joined([round(each, 6) for each in answer.classes.values()])]


def _of_embeddings(records: Records, model: int) -> Iterator[Cells]:
    return ([None if answer.cosine is None else round(answer.cosine, 6)] for answer in _answers(records, model))


def _of_label_sets(records: Records, model: int) -> Iterator[Cells]:
    labelled = is_labelled(records.labels).tolist()
    pairs = zip(_answers(records, 0), _answers(records, model), strict=True)
    for (before, after), labels, has_labels in zip(pairs, _true_classes(records), labelled, strict=True):
        was, now = (has_labels and each.finite and set(each.classes) == set(labels) for each in (before, after))
        same = after.finite and set(before.classes) == set(after.classes)
        change = "lost" if was > now else "gained" if now > was else "same" if same else "changed"
        yield [*_given(records, after), int(now) if has_labels else None, change if model else ""]


def _of_classes(records: Records, model: int) -> Iterator[Cells]:
    labelled, changes = is_labelled(records.labels), _changes(records, model)
    top1, top5 = (is_right(records.predictions[model], records.labels, k) for k in (1, TOP_K))
    for row, answer in enumerate(_answers(records, model)):
        right = [int(top1[row]), int(top5[row])] if labelled[row] else [None] * 2
        yield [*_given(records, answer), *right, changes[row]]


def _changes(records: Records, model: int) -> list[str]:
    if model == 0:
        return [""] * len(records.ids)
    before, after, labels = records.predictions[0], records.predictions[model], records.labels
    labelled = is_labelled(labels)
    kinds = {
        "lost": is_lost(before, after, labels) & labelled,
        "gained": is_lost(after, before, labels) & labelled,
        "changed": ~agrees(before, after),
    }
    return list(np.select(list(kinds.values()), list(kinds), "same").tolist())


def as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula or text.startswith(("\t", "\r", "\n")) else text
