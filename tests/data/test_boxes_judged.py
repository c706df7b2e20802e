"""The readers of boxes, as `compare` uses them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from olive_image_eval import compare
from olive_image_eval.errors import EvalError
from tests.data.box_datasets import coco, column, picture, voc, yolo

SCENES = {f"{at:02}": [("cat", 40 + at % 9, 10, 70, 35), ("dog", 0, 0, 20, 20 + at % 7)][: at % 3] for at in range(24)}
UPRIGHT = "decode(exif=True)|resize((20, 40))|value_range(0, 1)"


def model(path, **outputs):
    """It gives the same outputs for every picture."""
    arrays = {name: np.float32([values]) for name, values in outputs.items()}
    nodes = [
        helper.make_node("ReduceMin", ["x"], ["low"], keepdims=0),
        helper.make_node("Sub", ["low", "low"], ["nil"]),
    ]
    graph = helper.make_graph(
        nodes + [helper.make_node("Add", [f"all_{name}", "nil"], [name]) for name in arrays],
        "constant",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 20, 40])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, each.shape) for name, each in arrays.items()],
        [numpy_helper.from_array(each, f"all_{name}") for name, each in arrays.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


@pytest.fixture
def judged(tmp_path):
    models = [
        model(
            tmp_path / f"{left}.onnx", boxes=[[left, 5, 35, 17.4], [0, 0, 10, 11.3]], scores=[0.9, 0.6], classes=[1, 0]
        )
        for left in (21.3, 24.3)
    ]
    quick = {
        "task": "detection",
        "decoder": "boxes",
        "labels": ["dog", "cat"],
        "preprocess": UPRIGHT,
        "no_latency": True,
    }
    return lambda data, **options: compare(*models, data=data, out=tmp_path / "out", **quick | options)


def test_every_format_gives_the_same_figures(judged, tmp_path):
    figures = set()
    for writer in (coco, yolo, voc, column):
        data = writer(tmp_path / writer.__name__, SCENES)
        report = judged(data, max_samples=20, **({"box_format": "xyxy"} if writer is column else {}))
        drop = report.candidates[0].drop
        figures.add((report.reference.map, report.candidates[0].map, drop.estimate, drop.low, drop.high))
    ((before, after, *_),) = figures
    assert 0.1 < after < before < 1


def test_training_images_serve_for_calibration(judged, tmp_path):
    coco(tmp_path / "set", SCENES), coco(tmp_path / "set", {"t": SCENES["01"], "00": []}, "train2017")
    report = judged(tmp_path / "set", calibration_split="train", slice_by=["camera"], group_pattern="([0-9]+)")
    assert report.run.data.selected == len(SCENES) - 1  # The picture 00 is in both splits.


def test_a_turned_picture_needs_a_preprocessing_that_turns_it(judged, tmp_path):
    data = coco(tmp_path / "set", SCENES)
    expected = judged(data).reference.map
    picture(tmp_path / "set/val2017/01.png", (40, 80), orientation=8)
    assert judged(data).reference.map == expected
    for options in ({"ignore_exif": True}, {"preprocess": UPRIGHT.replace("(exif=True)", "")}):
        with pytest.raises(EvalError, match=r"picture 01\.png has an EXIF orientation"):
            judged(data, **options)


def test_a_classifier_refuses_boxes(tmp_path):
    models = [model(tmp_path / f"{at}.onnx", logits=[at, 0.5, 3]) for at in range(2)]
    options = {
        "data": coco(tmp_path / "set", SCENES),
        "out": tmp_path / "out",
        "preprocess": UPRIGHT,
        "no_latency": True,
    }
    with pytest.raises(EvalError, match="labels objects with boxes"):
        compare(*models, **options)
    assert compare(*models, **options, label_column="none", min_agreement="50%").reference.top1 is None
