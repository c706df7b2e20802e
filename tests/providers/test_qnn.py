"""Qualcomm's provider, on the NPU or its simulator, whichever this machine has."""

import platform
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import TensorProto, helper

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import CPU
from olive_image_eval.options.runtime import LatencyOptions, RuntimeOptions
from olive_image_eval.runners.onnx import session
from olive_image_eval.runners.onnx.doctor import check_providers
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.provider_table import QNN
from olive_image_eval.runners.onnx.providers import Target, reference_target
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.onnx.stopwatch import OnnxStopwatch, check_reference_timing
from olive_image_eval.runners.timing import time_models
from tests.providers.running import IMAGES, open_runner, scores, target
from tests.runners.onnx import models

onnxruntime_qnn = pytest.importorskip("onnxruntime_qnn", reason="needs the qnn extra")

SIMULATED = platform.machine() == "x86_64"


def on_qnn(path, batch_size=None, **options):
    return open_runner(path, target(provider="qnn", **options), batch_size)


@pytest.fixture
def int8(tmp_path):
    return models.quantized(models.conv_net(tmp_path / "float.onnx"), reduce_range=True)


def with_a_matmul_for_the_cpu(path):
    """The NPU has no tensors of so many axes."""
    nodes = [
        helper.make_node("Relu", ["x"], ["positive"]),
        helper.make_node("Reshape", ["positive", "shape"], ["deep"]),
        helper.make_node("MatMul", ["deep", "deep"], ["product"]),
        helper.make_node("Flatten", ["product"], ["y"]),
    ]
    inputs, outputs = [("x", TensorProto.FLOAT, [1, 3, 8, 8])], [("y", TensorProto.FLOAT, None)]
    return models.save(path, nodes, inputs, outputs, {"shape": np.array([1, 3, 2, 2, 2, 2, 2, 2], np.int64)})


def test_a_model_with_a_free_batch_runs_there_and_agrees_with_the_cpu(int8):
    npu = on_qnn(int8, batch_size=2)
    assert (npu.opened.placement.device, npu.opened.placement.simulated) == ("npu", SIMULATED)
    assert npu.opened.placement.nodes[QNN] > npu.opened.placement.nodes[CPU] == 2
    assert npu.opened.placement.fallback_ops == {"QuantizeLinear": 1, "DequantizeLinear": 1}
    cpu = open_runner(int8, Target())
    np.testing.assert_allclose(scores(npu), scores(cpu), atol=0.5)


def test_an_operator_that_fell_back_is_named(tmp_path):
    assert on_qnn(with_a_matmul_for_the_cpu(tmp_path / "m.onnx")).opened.placement.fallback_ops["MatMul"] == 1


def test_fallback_can_be_forbidden(tmp_path):
    with pytest.raises(EvalError, match="leaves nodes to the CPU"):
        on_qnn(with_a_matmul_for_the_cpu(tmp_path / "m.onnx"), session_options={"session.disable_cpu_ep_fallback": 1})


def test_nothing_is_printed():
    script = "from olive_image_eval.runners.onnx.doctor import check_providers; check_providers()"
    # The library speaks once per process.
    assert subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT) == b""


def test_no_node_is_an_error(tmp_path):
    with pytest.raises(EvalError, match=r"took no node.*DynamicToFixedShape"):
        on_qnn(models.quantized(models.conv_net(tmp_path / "m.onnx", None)))


@pytest.mark.skipif(not SIMULATED, reason="needs a machine without an Adreno GPU")
def test_an_absent_device_is_an_error(int8):
    with pytest.raises(EvalError, match="device is absent"):
        on_qnn(int8, device="gpu")


@pytest.mark.parametrize("embedded", [0, 1])
def test_a_precompiled_model_loads_with_its_binary(int8, embedded):
    compiled = int8.with_name("compiled.onnx")
    settings = {"ep.context_enable": 1, "ep.context_file_path": compiled, "ep.context_embed_mode": embedded}
    expected = scores(on_qnn(int8, session_options=settings))
    assert len(inspect_model(compiled).files) == 2 - embedded
    np.testing.assert_array_equal(scores(on_qnn(compiled)), expected)
    with pytest.raises(EvalError, match="compiled for QNN"):
        open_runner(compiled, Target())


def test_the_reference_is_timed_there_only_if_it_runs_there(int8):
    npu, brief = target(provider="qnn"), LatencyOptions(latency_seconds=1e-6)
    for reference, provider in ((int8, QNN), (with_a_matmul_for_the_cpu(int8.with_name("m.onnx")), CPU)):
        pair = [OnnxModel(inspect_model(reference)), OnnxModel(inspect_model(int8), npu)]
        timings = time_models(pair, [IMAGES] * 2, brief, 1)
        assert [each.provider for each in timings] == [provider, QNN]
        assert any(check_reference_timing(timings[0])) == (provider == QNN)


def test_it_is_timed_at_full_clock_unless_the_user_says_otherwise(int8):
    def mode(**options):
        watch = OnnxStopwatch(inspect_model(int8), target(provider="qnn", provider_options=options), IMAGES, 1, 1)
        return watch.session.placement.provider_options["htp_performance_mode"]

    assert (mode(), mode(htp_performance_mode="balanced")) == ("burst", "balanced")


def test_a_reference_there_is_said_not_to_be_float32(tmp_path):
    model = inspect_model(models.conv_net(tmp_path / "m.onnx", 1))
    opened = session.open_session(model, reference_target(RuntimeOptions(reference_provider="qnn")), {}, 1)
    assert [each.code for each in opened.findings] == ["reference_not_float32"]
    assert session.open_session(model, target(provider="qnn"), {}, 1).findings == ()


@pytest.mark.parametrize(("machine", "simulated"), [("AMD64", True), ("ARM64", False)])
def test_x64_python_3_11_on_a_snapdragon_only_simulates(int8, monkeypatch, machine, simulated):
    """It calls the machine AMD64, where 3.12 says ARM64. Both see the NPU."""
    monkeypatch.setattr(session, "platform", SimpleNamespace(machine=lambda: machine))
    monkeypatch.setattr(session, "device_kind", lambda device: "npu")
    opened = session.open_session(inspect_model(int8), target(provider="qnn"), {"batch": 1}, 1)
    assert (opened.placement.simulated, len(opened.findings)) == (simulated, simulated)


def test_its_libraries_are_recorded_and_all_its_sessions_share_a_lock(int8):
    first, second = (session.open_session(inspect_model(int8), target(provider="qnn"), {"batch": 1}, 1) for _ in "ab")
    assert first.placement.hardware["onnxruntime-qnn"] == onnxruntime_qnn.__version__
    assert first.lock is second.lock


def test_a_plugin_outside_the_table_is_loaded_from_its_library(int8):
    script = """if True:
        import sys
        from olive_image_eval.options.runtime import RuntimeOptions
        from olive_image_eval.runners.onnx import model_file, providers, session

        htp = {"backend_type": "htp"}
        options = RuntimeOptions(provider="Mine", provider_library=sys.argv[1], provider_options=htp)
        model, target = model_file.inspect_model(sys.argv[2]), providers.candidate_target(options)
        print(*session.open_session(model, target, {"batch": 1}, 1).placement.nodes)
    """
    # In a process of its own, since a library stays registered.
    command = [sys.executable, "-c", script, onnxruntime_qnn.get_library_path(), int8]
    assert "Mine" in subprocess.check_output(command, text=True).split()


def test_the_doctor_finds_it():
    (check,) = (check for check in check_providers() if check.name == "qnn")
    assert (check.works, check.simulated) == (True, SIMULATED)
