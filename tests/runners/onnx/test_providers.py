import pickle

import onnxruntime
import pytest
from olive_image_eval.runners.onnx.classifier import Classifier

from olive_image_eval.errors import EvalError
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import candidate_target, reference_target
from olive_image_eval.runners.onnx.session_options import build_session_options
from tests.runners.onnx import models


def target(**options):
    return candidate_target(RuntimeOptions.parse(options))


@pytest.mark.parametrize(
    ("name", "provider", "device"),
    [
        ("CPU", "CPU", "cpu"),
        ("cudaexecutionprovider", "CUDA", "gpu"),
        ("TensorRT", "Tensorrt", "gpu"),
        ("trt", "Tensorrt", "gpu"),
        ("QNNExecutionProvider", "QNN", "npu"),
        ("openvino", "OpenVINO", "cpu"),
        ("VitisAI", "VitisAI", "npu"),
        ("DirectML", "Dml", "gpu"),
        ("coreml", "CoreML", None),
    ],
)
def test_names(name, provider, device):
    found = pickle.loads(pickle.dumps(target(provider=name)))
    assert (found.provider, found.device) == (f"{provider}ExecutionProvider", device)


@pytest.mark.parametrize(
    ("provider", "device", "given", "expected"),
    [
        ("qnn", None, {}, ("npu", {"backend_type": "htp"})),
        ("qnn", None, {"backend_path": r"C:\qnn\QnnGpu.dll"}, ("gpu", {"backend_path": r"C:\qnn\QnnGpu.dll"})),
        ("qnn", "npu", {"backend_path": "libQnnHtp.so"}, ("npu", {"backend_path": "libQnnHtp.so"})),
        ("openvino", "NPU", {}, ("npu", {"device_type": "NPU"})),
        ("openvino", None, {"device_type": "GPU.1"}, ("gpu", {"device_type": "GPU.1"})),
        ("cuda", None, {"device_id": 1, "use_tf32": False}, ("gpu", {"device_id": "1", "use_tf32": "0"})),
    ],
)
def test_the_device_and_the_options_agree(provider, device, given, expected):
    found = target(provider=provider, device=device, provider_options=given)
    assert (found.device, found.provider_options) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "npu"}, "does not run on the npu.*qnn"),
        ({"device": "tpu"}, "--device.*cpu, gpu or npu"),
        ({"provider": "openvino", "device": "npu", "provider_options": {"device_type": "CPU"}}, "Drop one"),
        ({"provider": "openvino", "provider_options": {"device_type": "AUTO:NPU,CPU"}}, "prove where"),
    ],
)
def test_a_device_that_would_not_be_used_is_refused(options, message):
    with pytest.raises(EvalError, match=message):
        target(**options)


def test_openvino_may_not_move_from_the_npu_to_its_cpu_device():
    assert target(provider="openvino", device="npu").session_options == {"session.disable_cpu_ep_fallback": "1"}


def test_the_reference_keeps_to_its_own_options():
    options = RuntimeOptions(provider="qnn", device="npu", session_options={"a.b": "1"}, reference_provider="cuda")
    found = reference_target(options)
    assert (found.device, found.provider_options, found.session_options) == ("gpu", {"use_tf32": "0"}, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider": "cdua"}, "Did you mean 'cuda'"),
        ({"provider": "npu"}, "a device, not a provider.*qnn"),
        ({"provider": "rknpu"}, "RknpuExecutionProvider is not available.*--provider-library"),
        ({"provider": "mine", "provider_library": "absent.so"}, r"absent\.so is not a file"),
        ({"provider": "mine", "provider_library": __file__}, "did not load"),
        ({"provider": "cpu", "provider_library": __file__}, "another CPUExecutionProvider"),
        ({"session_options": {"enable_mem_patern": "0"}}, "Did you mean 'enable_mem_pattern'"),
        ({"session_options": {"graph_optimization_level": "most"}}, "basic, extended, all"),
        ({"session_options": {"intra_op_num_threads": 2}}, "--threads"),
    ],
)
def test_a_session_that_cannot_be_had_is_an_error(tmp_path, options, message, capfd):
    with pytest.raises(EvalError, match=message):
        Classifier(inspect_model(models.conv_net(tmp_path / "m.onnx")), target(**options), models.images(1)[0])
    assert capfd.readouterr() == ("", "")


def test_session_options_reach_onnx_runtime():
    given = {"graph_optimization_level": "ORT_ENABLE_BASIC", "enable_mem_pattern": "False", "session.x": "1"}
    options = build_session_options(given, threads=3)
    assert options.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    assert (options.enable_mem_pattern, options.intra_op_num_threads) == (False, 3)
    assert options.get_session_config_entry("session.x") == "1"
