"""The workflows of `init --target`, run as users run them. `scripts/check_providers.py` includes the slow ones."""

import json
import platform
import shutil
import sys

import onnx
import pytest
from PIL import Image

from olive_image_eval.runners.onnx.providers import CPU, QNN
from olive_image_eval.workflow.targets import TARGETS
from tests.providers.environments import Environment, install, read_report
from tests.runners.onnx import models

HERE = Environment()
OPENVINO = TARGETS["openvino"].provider
NOT_AN_ERROR = (0, 3, 4)

on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="these wheels are checked on x86-64 Linux"
)


def needs_the_simulator():
    pytest.importorskip("onnxruntime_qnn", reason="needs the qnn extra")


def retarget(folder, device, provider):
    """Keeps the passes, and judges their model elsewhere."""
    path = folder / "workflow.json"
    workflow = json.loads(path.read_text(encoding="utf-8"))
    (system,) = workflow["systems"].values()
    system["accelerators"] = [{"device": device, "execution_providers": [provider]}]
    for evaluator in workflow["evaluators"].values():
        evaluator.pop("provider_options", None)
    path.write_text(json.dumps(workflow), encoding="utf-8")


def run_demo(environment, target, folder, *, on=None, expect=0):
    environment.run(f"olive-image-eval init demo --target {target} --out", folder)
    if on:
        retarget(folder, *on)
    environment.run("olive run --config workflow.json", cwd=folder, expect=expect)
    return read_report(folder)


def assert_ran_on_the_simulator(report):
    (candidate,) = report["candidates"]
    placement = candidate["placement"]
    assert (placement["provider"], placement["device"], placement["simulated"]) == (QNN, "npu", True)
    assert placement["nodes"][QNN] > 10
    assert placement["fallback_ops"] == {"QuantizeLinear": 1, "DequantizeLinear": 1}
    assert candidate["latency"] is None and candidate["speedup"] is None
    assert list(report["reference"]["placement"]["nodes"]) == [CPU]


def compare(environment, folder, flags, expect):
    (folder / "images").mkdir(parents=True)
    for shade in range(4):
        Image.new("RGB", (224, 224), (60 * shade, 0, 0)).save(folder / "images" / f"{shade}.png")
    model = models.conv_net(folder / "model.onnx", size=224)
    command = f"olive-image-eval compare --data images --out out --min-agreement 1 --rule point {flags}"
    printed = environment.run(command, model, model, cwd=folder, expect=expect)
    return printed, read_report(folder)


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
    HERE.run("olive run --config workflow.json", cwd=tmp_path, expect=NOT_AN_ERROR)
    report = read_report(tmp_path)
    assert_ran_on_the_simulator(report)
    assert report["samples"]["evaluated"] == 6 and report["candidates"][0]["agreement"] >= 5 / 6


@pytest.mark.slow
@on_x86_linux
def test_openvino_runs_on_its_cpu_device_and_refuses_an_absent_npu(tmp_path):
    environment = install(tmp_path / "env", TARGETS["openvino"].install)
    (candidate,) = run_demo(environment, "openvino", tmp_path / "demo", on=("cpu", OPENVINO))["candidates"]
    assert list(candidate["placement"]["nodes"]) == [OPENVINO] and candidate["top1"] > 0.9
    assert candidate["latency"]["provider"] == OPENVINO and not candidate["speedup"]["cross_device"]
    if "npu" not in environment.run("olive-image-eval doctor").partition("openvino")[2].splitlines()[0]:
        printed, report = compare(environment, tmp_path / "npu", "--provider openvino --device npu", expect=2)
        assert "Intel device" in printed and report["verdict"] == "error"
        assert run_demo(environment, "openvino", tmp_path / "npu-demo", expect=2)["verdict"] == "error"


@pytest.mark.slow
@on_x86_linux
@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="needs a machine without an NVIDIA GPU")
def test_the_gpu_wheel_without_a_gpu_is_an_error_and_a_second_wheel_a_clash(tmp_path):
    environment = install(tmp_path / "env", TARGETS["cuda"].install)
    for provider in ("cuda", "tensorrt"):
        printed, report = compare(environment, tmp_path / provider, f"--provider {provider}", expect=2)
        assert "nvidia-smi" in printed and report["verdict"] == "error" and not report["candidates"]
    assert run_demo(environment, "cuda", tmp_path / "demo", expect=2)["verdict"] == "error"
    assert "overwrite" not in environment.run("olive-image-eval doctor")
    environment.run("pip install onnxruntime")
    assert "pip uninstall -y onnxruntime onnxruntime-gpu" in environment.run("olive-image-eval doctor", expect=2)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cuda", "tensorrt"])
def test_the_models_for_nvidia_are_right_on_the_cpu(tmp_path, target):
    report = run_demo(HERE, target, tmp_path, on=("cpu", CPU))
    assert report["candidates"][0]["agreement"] > 0.98
    assert report["candidates"][0]["size_mb"] < 0.6 * report["reference"]["size_mb"]
    graph = onnx.load(tmp_path / "output" / "model.onnx").graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zero_points = [constants[node.input[2]] for node in graph.node if node.op_type == "DequantizeLinear"]
    assert bool(zero_points) == (target == "tensorrt")
    assert all(each.dtype == "int8" and not each.any() for each in zero_points)


@pytest.mark.slow
@on_x86_linux
def test_quark_quantizes_a_model_that_is_judged_on_the_cpu(tmp_path):
    environment = install(tmp_path / "env", TARGETS["vitisai"].install)
    report = run_demo(environment, "vitisai", tmp_path / "demo", on=("cpu", CPU), expect=NOT_AN_ERROR)
    assert report["run"]["models"][1]["quantized"] and report["candidates"][0]["top1"] > 0.9
