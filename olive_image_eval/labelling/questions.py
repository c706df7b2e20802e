"""The changed images that lack a label: as a CSV to fill in, and as a page that fills it in."""

import csv
import hashlib
import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from olive_image_eval.gate.evidence import short_hash
from olive_image_eval.records import NO_CLASS, Records
from olive_image_eval.report.html import render_page
from olive_image_eval.report.table import as_text
from olive_image_eval.tasks.classification.ranking import CANNOT_TELL, NEITHER, distinct_names
from olive_image_eval.text import visible

COLUMNS = ("id", "label", "answers", "image_sha256")
FILE_NAME = "to-label.csv"


@dataclass(frozen=True)
class _Question:
    id: str
    answers: list[str]
    """Sorted, so that their order tells nothing of the models."""
    sha256: str

    def cells(self) -> list[str]:
        return [as_text(self.id), "", as_text(" | ".join(self.answers)), self.sha256]

    def shuffled(self) -> list[str]:
        """In an order that differs between images, and stays over a reload."""
        return sorted(self.answers, key=lambda name: hashlib.sha256(ascii((self.sha256, name)).encode()).digest())


def _questions(records: Records, rows: Iterable[int]) -> Iterator[_Question]:
    names = distinct_names(records.facts.labels.class_names)
    for row in rows:
        answers = {int(model["top_k"][row, 0]) for model in records.predictions} - {NO_CLASS}
        image = records.ids[row].encode(errors="backslashreplace").decode()
        yield _Question(image, sorted(names[label] for label in answers), short_hash(records.image_hashes[row]))


def write_to_label(records: Records, rows: Iterable[int], file: TextIO) -> None:
    """Open the file as `utf-8-sig`, without which Excel garbles names, and with `newline=""`."""
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    writer.writerows(question.cells() for question in _questions(records, rows))


def render_label_page(records: Records, rows: Iterable[int]) -> str:
    """One page that loads nothing. It holds no model's name, and nothing that says which answer is whose."""
    rows = list(rows)
    images = [
        {
            "name": visible(question.id),
            "cells": question.cells(),
            "answers": [{"text": visible(name), "cell": as_text(name)} for name in question.shuffled()],
        }
        for question in _questions(records, rows)
    ]
    pictures = (b64encode(records.thumbnails.get(records.ids[row], b"")).decode() for row in rows)
    data = {"columns": COLUMNS, "file": FILE_NAME, "neither": NEITHER, "cannotTell": CANNOT_TELL, "images": images}
    # Without a "<", no name can end the element that holds the data.
    inert = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")
    return render_page("label", Path(__file__).with_name("templates"), data=inert, pictures=pictures, file=FILE_NAME)
