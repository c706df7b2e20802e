"""A new task needs one line in the table of tasks, and no other change to the package."""

import base64
import io
import json
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from olive_image_eval import compare, rejudge
from olive_image_eval.data.source import Entry, Source
from olive_image_eval.data.targets import Boxes
from olive_image_eval.store.records_file import read_records
from olive_image_eval.tasks import TASKS

IMAGES = 120
CORNERS = np.array([[x, y, x + 8, y + 6] for x in range(4, 28, 2) for y in range(2, 12)], np.float32)
# A picture of 40x20 is halved and then padded by 3, so the models answer in other coordinates than the labels have.
PREPROCESS = "decode|resize((10, 20), 'nearest')|pad(3)|value_range(0, 255)"


class Squares(Source):
    """The background of picture n has the colour n."""

    def __init__(self):
        super().__init__("squares", [Entry(f"{at}.png", (at % 2,)) for at in range(IMAGES)], ["even", "odd"])

    def read(self, positions):
        return (np.full((20, 40, 3), at, np.uint8) for at in positions)

    def boxes(self, position):
        return Boxes(CORNERS[position][None], np.array([position % 2], np.int32))


def finder(path, misses):
    """It finds the square unless the picture is among `misses`, and a false one too in every third picture."""
    boxes = np.stack([CORNERS / 2 + 3, np.tile([0, 0, 1, 1], (IMAGES, 1))], axis=1)
    scores = np.column_stack([~np.isin(np.arange(IMAGES), misses), np.arange(IMAGES) % 3 == 0])
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["colour"], axes=[1, 2, 3], keepdims=0),
        helper.make_node("Round", ["colour"], ["whole"]),
        helper.make_node("Cast", ["whole"], ["row"], to=TensorProto.INT64),
        *(helper.make_node("Gather", [f"all_{name}", "row"], [name]) for name in ("boxes", "scores")),
    ]
    graph = helper.make_graph(
        nodes,
        "finder",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 16, 26])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("boxes", "scores")],
        [
            numpy_helper.from_array(np.float32(table), name)
            for name, table in (("all_boxes", boxes), ("all_scores", scores))
        ],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


@pytest.fixture
def judged(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "square", "tests.tasks.toy:Square")
    monkeypatch.delenv("CI")
    models = finder(tmp_path / "float.onnx", []), finder(tmp_path / "int8.onnx", range(12))

    def judge(out, reference=models[0], **options):
        quick = {"task": "square", "preprocess": PREPROCESS, "no_latency": True, "max_drop": "2%"}
        return compare(reference, models[1], data=Squares(), out=tmp_path / out, **quick | options)

    return judge


def figures(report):
    return report.verdict, report.reference.overlap, report.candidates[0].drop


def test_its_boxes_are_mapped_back_and_judged(judged, tmp_path):
    report = judged("out", csv=True)
    assert (report.verdict, report.reference.overlap) == ("fail", pytest.approx(1))
    assert report.candidates[0].drop.estimate == pytest.approx(0.1)
    stored = json.loads((tmp_path / "out/report.json").read_text())["candidates"][0]
    assert (stored["overlap"], "top1" in stored) == (pytest.approx(0.9), False)
    assert (tmp_path / "out/predictions.csv").read_text("utf-8-sig").splitlines()[1] == '"0.png","float",0,"even",2'


def test_its_records_survive_the_cache_the_file_parts_and_a_baseline(judged, tmp_path):
    first, cached = judged("first"), judged("cached")
    assert [model.cached for model in cached.run.models] == [IMAGES, IMAGES]
    assert [len(boxes) for boxes in read_records(tmp_path / "cached").predictions[1]["boxes"][9:14]] == [1, 0, 0, 2, 1]
    for part in range(2):
        judged(f"part{part}", num_parts=2, part_index=part, no_cache=True)
    merged = rejudge([tmp_path / "part0", tmp_path / "part1"], out=tmp_path / "merged")
    against_stored = judged("again", reference=tmp_path / "first", baseline_model="float")
    assert figures(first) == figures(cached) == figures(merged) == figures(against_stored)
    assert rejudge(tmp_path / "first", max_drop="25%").verdict == "pass"


def test_its_page_has_its_metrics_its_words_and_its_drawings(judged, tmp_path):
    judged("out")
    page = (tmp_path / "out/report.html").read_text()
    assert all(text in page for text in ("Mean IoU", "IoU drop, points", "0 squares found"))
    pictures = [Image.open(io.BytesIO(base64.b64decode(each))) for each in re.findall(r'base64,([^"]+)" alt', page)]
    assert len(pictures) == 12
    assert all(np.asarray(each)[..., 0].max() > 200 for each in pictures)
