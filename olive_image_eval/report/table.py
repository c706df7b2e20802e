"""Per-image results as CSV, for a spreadsheet."""

import csv
import unicodedata
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from olive_image_eval.records import NO_CLASS, Records, is_labelled
from olive_image_eval.tasks.answers.ranking import TOP_K, agrees, is_lost, is_right

COLUMNS = (
    "id", "model", "label", "label_name", "predicted", "predicted_name", "probability", "top1_right", "top5_right",
    "change",
)  # fmt: skip


def write_csv(records: Records, file: TextIO) -> None:
    """A row for each image and model. Open the file as `utf-8-sig`, without which Excel garbles names."""
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    for rows in zip(*(_rows(records, model) for model in range(len(records.predictions))), strict=True):
        writer.writerows(rows)


def _rows(records: Records, model: int) -> Iterator[list[object]]:
    predictions, labels = records.predictions[model], records.labels
    names = dict(enumerate(map(as_text, records.facts.labels.class_names)))
    model_name = as_text(records.facts.models[model].name)
    labelled, changes = is_labelled(labels), _changes(records, model)
    top1, top5 = (is_right(predictions, labels, k) for k in (1, TOP_K))
    answers, probabilities = predictions["top_k"][:, 0], predictions["probabilities"][:, 0]
    for row, image in enumerate(records.ids):
        label, answer = int(labels[row, 0]), int(answers[row])
        true_class = [label, names.get(label)] if labelled[row] else [None] * 2
        given = [answer, names.get(answer), round(float(probabilities[row]), 6)] if answer != NO_CLASS else [None] * 3
        right = [int(top1[row]), int(top5[row])] if labelled[row] else [None] * 2
        yield [as_text(image), model_name, *true_class, *given, *right, changes[row]]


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
