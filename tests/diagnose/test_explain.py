import json
import shlex

import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType
from PIL import Image

from olive_image_eval import EvalError, compare, explain, rejudge
from olive_image_eval.runners.onnx.saturation import int8_saturates
from tests.diagnose.models import DIGITS, cnn, plant, plant_by_seed, quantized, training_set, transformer
from tests.report.runs import command_of

FEW = {**DIGITS, "max_samples": 60, "probe_images": 8, "rule": "point"}


@pytest.mark.heavy
@pytest.mark.parametrize("build", [cnn, pytest.param(transformer, marks=pytest.mark.slow)])
def test_a_planted_scale_ranks_first(build, tmp_path):
    reference = build(tmp_path / "float.onnx")
    good = quantized(reference)
    found = 0
    for seed in range(10):
        name, part = plant_by_seed(good, tmp_path / "bad.onnx", seed)
        worst = explain(reference, tmp_path / "bad.onnx", **FEW).layers[0]
        blamed = "weights" if (worst.weight_damage or 0) > (worst.activation_damage or 0) else "activations"
        found += (worst.name, blamed) == (name.removesuffix("/MatMulAddFusion"), part)
    assert found >= 9


def test_one_fault_hides_no_other_and_shifts_no_blame_downstream(healthy, tmp_path):
    reference, good = healthy
    bad = plant(good, tmp_path / "bad.onnx", {"conv1": ("weights", 1 / 100), "conv4": ("weights", 1 / 100)})
    layers = explain(reference, bad, **FEW).layers
    assert {layer.name for layer in layers[:2]} == {"conv1", "conv4"}
    assert layers[1].damage > 0.2
    assert layers[2].damage < 0.01
    assert sum(layer.damage for layer in layers) == pytest.approx(1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (("weights", 3), "their scale is wrong"),
        (("activations", 1 / 8), "exceeds the calibrated range"),
        (("activations", 40), "far wider than the data"),
    ],
)
def test_a_wrong_scale_is_recognised(healthy, tmp_path, fault, cause):
    worst = explain(healthy[0], plant(healthy[1], tmp_path / "bad.onnx", {"conv4": fault}), **FEW).layers[0]
    assert worst.name == "conv4"  # Not the MaxPool after it, which shares the scale.
    assert [cause in each for each in worst.causes] == [True]
    assert (worst.clipped > 0.01) == ("exceeds" in cause)


def test_unequal_channels_are_recognised(unequal):
    worst = explain(*unequal, **FEW).layers[0]
    assert worst.name == "conv2"
    assert worst.weight_damage > 0.9
    assert "`per_channel`" in worst.causes[0]


def test_calibration_on_dark_images_shows_as_clipping(healthy):
    worst = explain(healthy[0], quantized(healthy[0], "dark.onnx", brightness=0.2), **FEW).layers[0]
    assert worst.clipped > 0.05
    assert "exceeds the calibrated range" in worst.causes[0]


def test_saturation_is_blamed_only_where_it_happens(healthy):
    full_range = quantized(healthy[0], "full.onnx", reduce_range=False)

    def is_blamed(candidate, **options):
        layers = explain(healthy[0], candidate, **FEW, **options).layers
        return any("VNNI" in cause for cause in layers[0].causes)

    assert is_blamed(full_range) == int8_saturates()
    assert not is_blamed(full_range, session_options={"session.x64quantprecision": "1"})
    assert not is_blamed(healthy[1])


@pytest.mark.parametrize(
    "settings",
    [
        {"activation_type": QuantType.QInt8, "extra_options": {"ActivationSymmetric": True}},
        {"activation_type": QuantType.QUInt16, "weight_type": QuantType.QUInt8, "per_channel": False},
        {"extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True, "QuantizeBias": False}},
        {"extra_options": {"UseQDQContribOps": True}, "use_external_data_format": True},
        {"op_types_to_quantize": ["Conv"], "nodes_to_exclude": ["conv2"]},
        {"prepare": False},
    ],
)
def test_other_styles_of_qdq(tmp_path, settings):
    reference = cnn(tmp_path / "float.onnx")
    bad = plant(quantized(reference, **settings), tmp_path / "bad.onnx", {"conv3": ("activations", 1 / 20)})
    assert explain(reference, bad, **FEW).layers[0].name == "conv3"


def test_a_fixed_batch(tmp_path):
    reference = cnn(tmp_path / "float.onnx", unequal=100, batch=4)
    assert explain(reference, quantized(reference, per_channel=False), **FEW).layers[0].name == "conv2"


def test_nodes_without_names_go_by_their_output(tmp_path):
    reference = transformer(tmp_path / "float.onnx")
    bad = plant(quantized(reference, prepare=False), tmp_path / "bad.onnx", {"second.key": ("weights", 8)})
    for path in (reference, bad):
        model = onnx.load(path)
        for node in model.graph.node:
            node.name = ""
        onnx.save(model, path)
    assert explain(reference, bad, **FEW).layers[0].name == "second.key_out"


def test_what_cannot_be_explained_is_refused_before_any_image_is_read(healthy, tmp_path):
    reference, good = healthy
    refused = [
        (reference, reference, "not a QDQ model: nothing in it is quantized"),
        (reference, quantized(reference, "ops.onnx", quant_format=QuantFormat.QOperator), "not a QDQ.*QLinearConv"),
        (good, reference, "Give the float model first"),
        (transformer(tmp_path / "other.onnx"), good, "does not match.*no Conv.*'conv1'"),
        (cnn(tmp_path / "retrained.onnx", seed=1), good, "does not match.*hold other values"),
    ]
    for first, second, reason in refused:
        with pytest.raises(EvalError, match=reason):
            explain(first, second, data=tmp_path / "absent")


def test_a_float_layer_with_other_weights_is_a_mismatch(tmp_path):
    reference = cnn(tmp_path / "float.onnx")
    path = quantized(reference, nodes_to_exclude=["conv4"])
    assert explain(reference, path, **FEW).layers
    model = onnx.load(path)
    name = next(node for node in model.graph.node if node.name == "conv4").input[1]
    weights = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    weights.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(weights), name))
    onnx.save(model, path)
    with pytest.raises(EvalError, match="float weights of 'conv4'"):
        explain(reference, path, **FEW)


def test_the_command_that_a_failing_gate_prints_explains_it(unequal, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offered = command_of(compare(*unequal, **DIGITS, no_latency=True), "explain_failure")
    result = command(*shlex.split(offered)[1:])
    assert result.exit_code == 0
    assert "conv2" in result.stdout


def test_the_folder_keeps_the_gates_verdict_and_the_layers(unequal, command, tmp_path):
    assert command("explain", *unequal, **DIGITS, out=tmp_path).exit_code == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["verdict"], report["exit_code"], report["layers"][0]["name"]) == ("fail", 3, "conv2")
    assert rejudge(tmp_path).layers[0].name == "conv2"
    assert command("explain", *unequal, **DIGITS, max_drop="1%").exit_code == 3


def test_without_labels_there_is_no_verdict(unequal, command, tmp_path):
    (tmp_path / "images").mkdir()
    for number, pixels in enumerate(training_set()[0][:20]):
        Image.fromarray((pixels[0] * 255).astype("uint8")).save(tmp_path / "images" / f"{number}.png")
    options = {"data": tmp_path / "images", "preprocess": DIGITS["preprocess"], "out": tmp_path / "out"}
    assert command("explain", *unequal, **options).exit_code == 0
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert (report["verdict"], report["candidates"][0]["verdict"], report["limits"]) == (None, None, {})
    assert report["run"]["limits"] == {}
    assert report["layers"][0]["name"] == "conv2"
    assert command("explain", *unequal, **options, min_agreement="100%").exit_code == 3
