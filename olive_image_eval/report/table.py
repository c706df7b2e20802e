"""The results for each image as a CSV file, for a spreadsheet."""

import csv
import unicodedata
from typing import TextIO

from olive_image_eval.records import Records
from olive_image_eval.tasks import task_of


def write_csv(records: Records, file: TextIO) -> None:
    """Write a row for each image and model. Open the file as `utf-8-sig`, without which Excel garbles names."""
    view = task_of(records.facts).view(records.facts)
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(("id", "model", "label", "label_name", *view.csv_columns))
    of_models = zip(*(view.csv_cells(records, model) for model in range(len(records.predictions))), strict=True)
    for image, labels, rows in zip(records.ids, records.labels.tolist(), of_models, strict=True):
        true = view.class_cells([label for label in labels if label >= 0][: None if view.all_labels_apply else 1])
        for model, cells in zip(records.facts.models, rows, strict=True):
            writer.writerow(
                [as_text(each) if isinstance(each, str) else each for each in (image, model.name, *true, *cells)]
            )


def as_text(text: str) -> str:
    """Return a cell that a spreadsheet shows as text. A leading apostrophe keeps it from running as a formula."""
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula or text.startswith(("\t", "\r", "\n")) else text
