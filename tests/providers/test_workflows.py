"""The workflows of `init --target`, run as users run them. `scripts/check_providers.py` includes the slow ones."""

import onnx
import pytest

from olive_image_eval.facts import CPU
from olive_image_eval.runners.onnx.provider_table import QNN
from tests.providers.environments import Environment, on_x86_linux, read_report, run_demo

HERE = Environment()


def needs_the_simulator():
    pytest.importorskip("onnxruntime_qnn", reason="needs the qnn extra")


def assert_ran_on_the_simulator(report):
    (candidate,) = report["candidates"]
    placement = candidate["placement"]
    assert (placement["provider"], placement["device"], placement["simulated"]) == (QNN, "npu", True)
    assert placement["nodes"][QNN] > 10
    assert placement["fallback_ops"] == {"QuantizeLinear": 1, "DequantizeLinear": 1}
    assert candidate["latency"] is None and candidate["speedup"] is None
    assert list(report["reference"]["placement"]["nodes"]) == [CPU]


@pytest.mark.slow
@on_x86_linux
def test_the_demo_runs_on_the_htp_simulator(tmp_path):
    needs_the_simulator()
    report = run_demo(HERE, "qnn", tmp_path)
    assert_ran_on_the_simulator(report)
    assert report["verdict"] == "pass" and report["candidates"][0]["top1"] > 0.9


@pytest.mark.slow
@on_x86_linux
def test_resnet18_runs_on_the_htp_simulator(tmp_path, shared):
    needs_the_simulator()
    photos = shared / "imagenet-sample"
    command = "olive-image-eval init timm/resnet18.a1_in1k --target qnn --max-samples 6 --out"
    HERE.run(command, tmp_path, "--data", photos / "test", "--calibration", photos / "validation")
    HERE.run("olive run --config workflow.json", cwd=tmp_path, expect=4)
    report = read_report(tmp_path)
    assert_ran_on_the_simulator(report)
    assert report["samples"]["evaluated"] == 6 and report["candidates"][0]["agreement"] >= 5 / 6


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cuda", "tensorrt"])
def test_the_models_for_gpus_are_right_on_the_cpu(tmp_path, target):
    report = run_demo(HERE, target, tmp_path, on=("cpu", CPU))
    assert report["candidates"][0]["agreement"] > 0.98
    assert report["candidates"][0]["size_mb"] < 0.6 * report["reference"]["size_mb"]
    graph = onnx.load(tmp_path / "output" / "model.onnx").graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zero_points = [constants[node.input[2]] for node in graph.node if node.op_type == "DequantizeLinear"]
    assert bool(zero_points) == (target == "tensorrt")
    assert all(each.dtype == "int8" and not each.any() for each in zero_points)
