"""Dynamic and weight-only models, and telling the kinds apart."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat

from olive_image_eval import evaluate, explain, repair
from olive_image_eval.diagnose.opaque import can_explain
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.saturation import int8_saturates
from olive_image_eval.store.records_file import read_records
from tests.diagnose.models import DIGITS, dynamic, quantized, transformer
from tests.report.runs import command_of

FEW = {**DIGITS, "max_samples": 60, "probe_images": 4, "rule": "point"}
REPAIR = {**DIGITS, "no_latency": True, "max_drop": "3%", "probe_images": 4}


@pytest.fixture(scope="module")
def ruined(tmp_path_factory):
    reference = transformer(tmp_path_factory.mktemp("dynamic") / "float.onnx", outlier=5000)
    return reference, dynamic(reference, op_types_to_quantize=["MatMul", "Gemm"])


def four_bit(source, name, **options):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(source.with_name(name)))
    return source.with_name(name)


@pytest.fixture(scope="module")
def coarse(tmp_path_factory):
    """Half of the blocks of first.down have one huge weight, on an input that is always zero."""
    return transformer(tmp_path_factory.mktemp("weights") / "float.onnx", outlier=-100, unused_weight=500)


def test_the_kind_is_told_from_the_file(healthy, ruined, coarse):
    kinds = {
        healthy[0]: (None, False, False),
        healthy[1]: ("static", True, True),
        quantized(healthy[0], "ops.onnx", quant_format=QuantFormat.QOperator): ("static", True, False),
        quantized(healthy[0], "tensor.onnx", per_channel=False): ("static", False, True),
        ruined[1]: ("dynamic", True, True),
        dynamic(ruined[0], "tensor.onnx", per_channel=False): ("dynamic", False, True),
        four_bit(coarse, "packed.onnx"): ("weight-only", True, True),
    }
    for path, expected in kinds.items():
        file = inspect_model(path)
        assert (file.scheme, file.per_channel, can_explain(file)) == expected, path


@pytest.mark.parametrize(
    "settings", [{}, {"prepare": False}, {"per_channel": False, "extra_options": {"MatMulConstBOnly": False}}]
)
def test_an_outlier_is_blamed_on_the_layer_that_reads_it(ruined, settings):
    worst = explain(ruined[0], dynamic(ruined[0], "other.onnx", **settings), **FEW).layers[0]
    assert (worst.name, worst.clipped) == ("first.down", None)
    assert worst.activation_damage > 0.9
    assert "Outliers" in worst.causes[0]


def test_a_dynamic_convolution(unequal):
    worst = explain(unequal[0], dynamic(unequal[0]), **FEW).layers[0]
    assert (worst.name, worst.weight_damage > 0.9) == ("conv2", True)


def test_saturation_of_a_dynamic_product(tmp_path):
    reference = transformer(tmp_path / "float.onnx")
    worst = explain(reference, dynamic(reference, reduce_range=False), **FEW).layers[0]
    assert any("VNNI" in cause for cause in worst.causes) == int8_saturates()


@pytest.mark.parametrize("models", ["ruined", "unequal"])
def test_the_repair_command_of_explain_runs_as_printed(models, request, command, tmp_path):
    report = explain(*request.getfixturevalue(models), **REPAIR | {"max_drop": "25%"}, min_agreement=0.9, out=tmp_path)
    assert command(*shlex.split(command_of(report, "repair_model"))[1:]).exit_code == 0
    assert json.loads((tmp_path / "repair/report.json").read_text())["limits"] == report.limits


def test_a_healthy_model_is_offered_no_repair(healthy):
    report = explain(*healthy, **REPAIR)
    assert report.verdict == "pass"
    assert not any(finding.command for finding in report.findings)


@pytest.mark.parametrize("form", [QuantFormat.QOperator, QuantFormat.QDQ])
def test_a_weight_only_repair_is_what_its_quantizer_makes(coarse, form, tmp_path):
    strict = {**REPAIR, "max_drop": "50%", "min_agreement": "85%", "rule": "point", "max_samples": 200}
    failing = four_bit(coarse, "failing.onnx", quant_format=form)
    worst = explain(coarse, failing, **FEW).layers[0]
    assert (worst.name, worst.activation_damage) == ("first.down", None)
    assert "with 8 bits" in worst.causes[0]

    assert repair(coarse, failing, **strict, out=tmp_path / "repair").verdict == "pass"
    settings = json.loads((tmp_path / "repair/quantization.json").read_text())
    assert settings == {"nodes_to_exclude": ["first.down"]}
    again = four_bit(coarse, "again.onnx", quant_format=form, **settings)
    evaluate(again, **DIGITS, max_samples=200, half="verdict", no_latency=True, out=tmp_path / "again")
    assert np.array_equal(*(read_records(tmp_path / name).predictions[-1] for name in ("repair", "again")))


@pytest.mark.heavy
def test_a_transformer_is_repaired_through_its_workflow(ruined, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("init", ruined[0], **DIGITS, max_drop="3%", out=tmp_path)
    workflow = json.loads((tmp_path / "workflow.json").read_text())
    workflow["evaluators"]["gate"]["no_latency"] = True
    (tmp_path / "workflow.json").write_text(json.dumps(workflow))
    assert workflow["passes"]["quantize"]["type"] == "OnnxDynamicQuantization"
    assert command("run", config=tmp_path / "workflow.json").exit_code == 3

    assert command("repair", config=tmp_path / "workflow.json", out=tmp_path / "repair").exit_code == 0
    assert json.loads((tmp_path / "repair/repair.json").read_text())["best"]["float_layers"] == ["first.down"]
    assert command("run", config=tmp_path / "repair/repaired_workflow.json").exit_code == 0
    ours, olives = read_records(tmp_path / "repair"), read_records(tmp_path / "output/report")
    rows = [olives.ids.index(image) for image in ours.ids]
    assert np.array_equal(olives.predictions[1][rows], ours.predictions[1])
