"""The question that is asked about each changed image, and `label.html`, the page on which people answer."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from olive_image_eval.facts import NewLabel
from olive_image_eval.gate.evidence import short_hash
from olive_image_eval.labelling.label_list import COLUMNS, LIST_FILE
from olive_image_eval.records import NO_CLASS, Records
from olive_image_eval.report.html import render_page
from olive_image_eval.report.table import as_text
from olive_image_eval.tasks.classification.ranking import CANNOT_TELL, NEITHER, distinct_names
from olive_image_eval.text import visible


@dataclass(frozen=True)
class Question:
    """One image that needs a label, with the answers that the models gave for it."""

    id: str
    answers: list[str]
    """The names of the classes. They are sorted, so that their order does not tell which model gave which."""
    sha256: str
    undecided: bool
    """It was asked before, and the answer was `cannot tell`."""

    def cells(self) -> list[str]:
        """Return the image's row of `to-label.csv`, with its label still empty."""
        return [as_text(self.id), "", as_text(" | ".join(self.answers)), self.sha256]

    def shuffled(self) -> list[str]:
        """Return the answers in an order that differs between images, and is the same whenever the page is made."""
        return sorted(self.answers, key=lambda name: hashlib.sha256(ascii((self.sha256, name)).encode()).digest())


def questions(records: Records, rows: Sequence[int]) -> list[Question]:
    """Return the question for each of these rows of the records."""
    names, asked = distinct_names(records.facts.labels.class_names), []
    for row in rows:
        answers = {int(model["top_k"][row, 0]) for model in records.predictions} - {NO_CLASS}
        image = records.ids[row].encode(errors="backslashreplace").decode()
        sha256 = short_hash(records.image_hashes[row])
        undecided = records.facts.new_labels.get(sha256) == NewLabel()
        asked.append(Question(image, sorted(names[label] for label in answers), sha256, undecided))
    return asked


def render_label_page(records: Records, rows: Sequence[int], command: str) -> str:
    """Return a self-contained page that asks about these rows. Nothing in it tells which model gave which answer.

    `command` judges the run with the saved labels, from within the folder that holds the page.
    """
    images = [
        {
            "name": visible(question.id),
            "cells": question.cells(),
            "judged": CANNOT_TELL if question.undecided else "",
            "answers": [{"text": visible(name), "cell": as_text(name)} for name in question.shuffled()],
        }
        for question in questions(records, rows)
    ]
    pictures = (b64encode(records.thumbnails.get(records.ids[row], b"")).decode() for row in rows)
    data = {"columns": COLUMNS, "file": LIST_FILE, "neither": NEITHER, "cannotTell": CANNOT_TELL, "images": images}
    # Without a "<", no name can end the element that holds the data.
    inert = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")
    return render_page(
        "label", Path(__file__).with_name("templates"), data=inert, pictures=pictures, file=LIST_FILE, command=command
    )
