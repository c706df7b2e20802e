import csv
import io
from collections import Counter

import numpy as np
import pytest

from olive_image_eval.report.table import write_csv
from tests.report.runs import HOSTILE, build, shape


def rows(records):
    file = io.StringIO(newline="")
    write_csv(records, file)
    file.seek(0)
    return list(csv.DictReader(file))


def test_a_row_for_each_image_and_model():
    records = build([(14, 7)])
    table = rows(records)
    label = int(records.labels[0, 0])
    assert float(table[1].pop("probability")) == pytest.approx(records.predictions[1]["probabilities"][0, 0], abs=1e-6)
    assert table[1] == {
        "id": "photos/00000.jpg",
        "model": "int8",
        "label": str(label),
        "label_name": f"class {label}",
        "predicted": str((label + 1) % 20),
        "predicted_name": f"class {(label + 1) % 20}",
        "top1_right": "0",
        "top5_right": "0",
        "change": "lost",
    }
    assert Counter(row["change"] for row in table) == {"": 500, "same": 479, "lost": 14, "gained": 7}
    assert Counter(row["model"] for row in table if row["top1_right"] == "1") == {"float": 400, "int8": 393}


def test_without_labels_answers_only_change():
    table = rows(shape("no labels")[1])
    assert {row["label"] + row["label_name"] + row["top1_right"] for row in table} == {""}
    assert Counter(row["change"] for row in table) == {"": 500, "same": 479, "changed": 21}


def test_scores_that_are_not_finite_give_no_answer():
    row = rows(shape("not finite")[1])[1]
    assert (row["predicted"], row["predicted_name"], row["top1_right"], row["change"]) == ("", "", "0", "lost")


@pytest.mark.parametrize(("name", "count"), [("predict", 500), ("empty part", 0), ("several", 3500)])
def test_other_shapes(name, count):
    assert len(rows(shape(name)[1])) == count


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", " =1", "\t1", "\r1", "\uff1d1"])
def test_no_cell_is_a_formula(text):
    row = rows(build(images=10, text=text, changes=[]))[0]
    assert all(row[column].startswith(f"'{text}") for column in ("id", "model", "label_name", "predicted_name"))


@pytest.mark.parametrize("text", [text for text in HOSTILE if not text.startswith(("=", "@"))])
def test_other_names_come_back_exactly(text):
    records = build(images=10, text=text, changes=[])
    assert [row["id"] for row in rows(records)] == records.ids


def test_a_multilabel_row_holds_whole_sets():
    records = shape("multilabel")[1]
    table = rows(records)[1::2]
    given = [{int(label) for label in row["predicted"].split(" | ") if label} for row in table]
    assert given == [set(np.flatnonzero(answers).tolist()) for answers in records.predictions[1]["answers"]]
    true = [{int(label) for label in row["label"].split(" | ")} for row in table]
    assert true == [set(labels) - {-1} for labels in records.labels.tolist()]
    assert [row["all_right"] for row in table] == [str(int(a == b)) for a, b in zip(given, true, strict=True)]
    assert sum(row["change"] == "same" for row in table) / 500 == shape("multilabel")[0].candidates[0].agreement


def test_an_embedding_row_holds_the_cosine():
    report, records = shape("embedding")
    table = rows(records)
    assert {row["cosine"] for row in table[::2]} == {""}
    found = [float(row["cosine"]) for row in table[1::2]]
    assert np.mean(found) == pytest.approx(report.candidates[0].cosine.mean, abs=1e-5)
