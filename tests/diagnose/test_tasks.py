"""`explain` and `repair` on outputs that are no class scores."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from olive_image_eval import EvalError, explain, repair
from tests.diagnose.models import DIGITS, cnn, quantized

UNLABELLED = {**DIGITS, "label_column": "none", "max_samples": 200, "probe_images": 4, "rule": "point"}


def ruined(folder, change=lambda graph: None):
    """Nothing but float saves conv4."""
    model = onnx.load(path := cnn(folder / "float.onnx", outlier=1000))
    change(model.graph)
    onnx.save(model, path)
    return path, quantized(path, prepare=False)


def one_score(graph):
    """Odd or even."""
    for tensor in (each for each in graph.initializer if each.name.startswith("head.")):
        signs = np.float32([[1], [-1]] * 5)
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) @ signs * 4, tensor.name))
    graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1


@pytest.mark.parametrize("task", ["binary", "multilabel", "embedding", "zero-shot"])
def test_the_layer_is_found_and_left_in_float(task, tmp_path):
    models = ruined(tmp_path, one_score) if task == "binary" else ruined(tmp_path)
    np.save(tmp_path / "texts.npy", np.eye(10, dtype=np.float32))
    options = {
        "binary": {"min_agreement": 0.9},
        "multilabel": {"min_agreement": 0.7, "threshold": 0.6},
        "embedding": {"min_cosine": 0.98},
        "zero-shot": {"min_agreement": 0.9, "text_features": tmp_path / "texts.npy"},
    }[task] | {**UNLABELLED, "task": task}
    report = explain(*models, **options)
    assert (report.verdict, report.layers[0].name) == ("fail", "conv4")
    assert report.layers[0].damage > 0.9
    assert repair(*models, **options, reserve=40, no_latency=True, out=tmp_path / "out").verdict == "pass"
    assert json.loads((tmp_path / "out/repair.json").read_text())["best"]["float_layers"] == ["conv4"]


def test_a_graph_with_texts_needs_their_tokens(tmp_path):
    models = ruined(tmp_path)
    for path in models:
        model = onnx.load(path)
        model.graph.input.append(helper.make_tensor_value_info("input_ids", TensorProto.INT64, [2, 4]))
        onnx.save(model, path)
    with pytest.raises(EvalError, match=r"zero-shot graph.*--constant-inputs"):
        explain(*models, **UNLABELLED)
    np.savez(tmp_path / "tokens.npz", input_ids=np.ones((2, 4), np.int64))
    assert explain(*models, **UNLABELLED, constant_inputs=tmp_path / "tokens.npz").layers[0].name == "conv4"
