"""Qualcomm's provider, on the NPU or its simulator, whichever this machine has."""

import platform
import subprocess
import sys

import numpy as np
import pytest
from olive_image_eval.runners.onnx.classifier import Classifier
from onnx import TensorProto, helper

from olive_image_eval.errors import EvalError
from olive_image_eval.options.runtime import LatencyOptions, RuntimeOptions
from olive_image_eval.runners.onnx.doctor import check_providers
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import CPU, QNN, Target, candidate_target
from olive_image_eval.runners.onnx.timing import time_comparison
from tests.runners.onnx import models

onnxruntime_qnn = pytest.importorskip("onnxruntime_qnn", reason="needs the qnn extra")

IMAGES = models.images(5)
SIMULATED = platform.machine() == "x86_64"


def on_qnn(path, batch_size=None, **options):
    target = candidate_target(RuntimeOptions(provider="qnn", **options))
    return Classifier(inspect_model(path), target, IMAGES[0], batch_size=batch_size)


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
    assert (npu.placement.device, npu.placement.simulated) == ("npu", SIMULATED)
    assert npu.placement.nodes[QNN] > npu.placement.nodes[CPU] == 2
    assert npu.placement.fallback_ops == {"QuantizeLinear": 1, "DequantizeLinear": 1}
    cpu = Classifier(inspect_model(int8), Target(), IMAGES[0])
    np.testing.assert_allclose(npu.scores(IMAGES), cpu.scores(IMAGES), atol=0.5)


def test_an_operator_that_fell_back_is_named(tmp_path):
    assert on_qnn(with_a_matmul_for_the_cpu(tmp_path / "m.onnx")).placement.fallback_ops["MatMul"] == 1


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
    expected = on_qnn(int8, session_options=settings).scores(IMAGES)
    assert len(inspect_model(compiled).files) == 2 - embedded
    np.testing.assert_array_equal(on_qnn(compiled).scores(IMAGES), expected)
    with pytest.raises(EvalError, match="compiled for QNN"):
        Classifier(inspect_model(compiled), Target(), IMAGES[0])


def test_the_reference_is_timed_there_only_if_it_runs_there(int8):
    target, brief = candidate_target(RuntimeOptions(provider="qnn")), LatencyOptions(latency_seconds=1e-6)
    for reference, provider in ((int8, QNN), (with_a_matmul_for_the_cpu(int8.with_name("m.onnx")), CPU)):
        candidates = [inspect_model(int8)]
        timings = time_comparison(inspect_model(reference), Target(), candidates, target, IMAGES, brief, threads=1)
        assert [each.provider for each in timings] == [provider, QNN]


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
