"""The tables show each slice's recall, and mark the class or slice for which a model failed."""

import re

import numpy as np
import pytest

from olive_image_eval.report.html import render_html
from olive_image_eval.report.markdown import render_markdown
from olive_image_eval.report.sections import sections
from olive_image_eval.report.terminal import render_terminal
from tests.report.runs import build, judged, of_task, shape, sliced


def tables(report, *, full=False):
    return {each.title: each.body for each in sections(report, full=full) if each.kind == "table"}


def marked(report):
    return re.findall(r'([^<>]+)(?:</bdi>|</a>)? <span class="tag fail">fails', render_html(report, None))


def test_a_binary_model_shows_the_recall_of_each_slice():
    report, records = shape("blind camera")
    positive = records.labels[:100, 0] == 1
    before, after = ((each["top_k"][:100, 0] == 1)[positive].mean() for each in records.predictions)
    table = tables(report)["Recall by camera"]
    assert table.rows[0] == ["night", "class 1", str(positive.sum()), f"{before:.1%} -> {after:.1%} *"]
    assert (len(table.rows), table.at_fault, marked(report)) == (4, 1, ["night", "night"])
    assert "night (fails)" in render_terminal(report, color=False)
    assert "| `night` **fails** | `class 1` |" in render_markdown(report)


def test_every_class_and_slice_at_fault_is_marked_and_no_other():
    records = build([(0, 0)], images=2000)
    records.predictions[1]["top_k"][np.isin(records.labels[:, 0], [3, 7]), 0] = 0
    assert sorted(marked(judged(records)[0])) == ["class 3", "class 7"]
    assert marked(judged(build([]), min_recall="3=99%")[0]) == ["class 3"]
    assert marked(shape("pass")[0]) == []


def test_a_slice_without_labels_is_marked():
    report, _ = judged(sliced(build([(90, 0)], labelled=False)), slice_by="camera", min_agreement="50%")
    assert marked(report) == ["night"]


@pytest.mark.parametrize("score", [-9, 9])
def test_a_label_that_is_silent_or_always_fires_is_marked(score):
    records = of_task("multilabel", (0,))
    records.predictions[1]["scores"][:, 2], records.predictions[1]["probabilities"][:, 2] = score, score > 0
    assert marked(judged(records)[0]) == ["class 2"]


def test_an_embedding_marks_its_slice():
    records = of_task("embedding", (0,))
    records.predictions[1][:100] = records.predictions[1][100:200]
    assert marked(judged(records, slice_by="camera")[0]) == ["night"]


@pytest.mark.parametrize("changes", [[(60, 2)], []])
def test_the_worst_classes_are_not_those_of_one_image(changes):
    report, _ = judged(build(changes, classes=150))
    assert min(int(row[1]) for row in tables(report)["Worst classes"].rows) >= 5
