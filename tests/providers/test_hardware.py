"""Real GPUs and NPUs: `pytest -m cuda` or `pytest -m npu`. They make their own models, and need no network.

A test skips only where the machine has no such device or its provider is not installed. With both, a provider that
does not start, or answers wrongly, fails.
"""

import platform
import shutil

import numpy as np
import pytest

from olive_image_eval.facts import HEAVY_OPERATORS
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.onnx.doctor import try_target
from olive_image_eval.runners.onnx.hardware import describe_hardware, system_devices
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.plugins import available_providers
from olive_image_eval.runners.onnx.provider_table import QNN
from olive_image_eval.runners.onnx.providers import (
    Target,
    find_provider,
    reference_target,
    register_plugin_providers,
)
from olive_image_eval.workflow.targets import TARGETS
from tests.providers.environments import Environment, read_report
from tests.providers.running import open_runner, scores, target
from tests.runners.onnx import models

MARKS = {
    "cuda": [pytest.mark.cuda, pytest.mark.gpu],
    "tensorrt": [pytest.mark.cuda, pytest.mark.gpu],
    "tensorrt-rtx": [pytest.mark.cuda, pytest.mark.gpu],
    "directml": [pytest.mark.gpu],
    "migraphx": [pytest.mark.gpu],
    "qnn": [pytest.mark.npu],
    "openvino": [pytest.mark.npu],
    "vitisai": [pytest.mark.npu],
}


def on_hardware(names):
    return pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS[name]) for name in names])


def require(name):
    """Decided without running a model, so that no fault of ours or of the provider's can pass for an absent device."""
    wanted = TARGETS[name]
    register_plugin_providers()
    if wanted.provider not in available_providers():
        pytest.skip(f"{name} is not installed")
    if find_provider(name).nvidia:
        present = shutil.which("nvidia-smi")
    elif wanted.provider == QNN:
        present = platform.machine().lower() in ("arm64", "aarch64")
    else:
        present = system_devices(wanted.device)["name"]
    if not present:
        pytest.skip(f"this machine has no {wanted.device} for {name}")
    if name == "tensorrt":
        # The wheel lists it whether or not its libraries are installed.
        ort.preload_dlls()
        if "tensorrt" not in describe_hardware(target(provider=name), "gpu"):
            pytest.skip("TensorRT's libraries are not on the library path")
    return wanted


@on_hardware(MARKS)
def test_a_tiny_model_is_answered_rightly_by_a_device_with_a_name(name):
    wanted = require(name)
    placement = try_target(target(provider=name, device=wanted.device, **wanted.evaluator_options))
    assert (placement.device, placement.simulated) == (wanted.device, False)
    assert placement.hardware["name"]


@on_hardware(name for name in MARKS if "reference_provider" in TARGETS[name].evaluator_options)
def test_the_reference_on_the_gpu_is_true_float32(tmp_path, name):
    options = RuntimeOptions(provider=name, **require(name).evaluator_options)
    model = models.conv_net(tmp_path / "m.onnx", width=256)
    exact = scores(open_runner(model, Target()))
    # TF32 and float16 keep 10 bits, which errs by about 1e-3 of the largest score.
    np.testing.assert_allclose(
        scores(open_runner(model, reference_target(options))), exact, atol=2e-5 * abs(exact).max()
    )


@on_hardware(MARKS)
def test_the_demo_is_judged_and_timed_on_the_device(tmp_path, name):
    wanted = require(name)
    Environment().run(f"olive-image-eval init demo --target {name} --out", tmp_path)
    Environment().run("olive run --config workflow.json", cwd=tmp_path)
    (candidate,) = read_report(tmp_path)["candidates"]
    placement = candidate["placement"]
    assert (placement["device"], placement["simulated"]) == (wanted.device, False)
    assert placement["nodes"][wanted.provider] > 0
    assert not any(heavy in op for op in placement["fallback_ops"] for heavy in HEAVY_OPERATORS)
    assert candidate["agreement"] > 0.95
    assert candidate["latency"]["provider"] == wanted.provider
    assert wanted.device == "npu" or not candidate["speedup"]["cross_device"]
