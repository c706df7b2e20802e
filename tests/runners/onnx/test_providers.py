import json
import pickle

import onnxruntime
import pytest

from olive_image_eval.errors import EvalError
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.onnx.providers import in_float32, reference_target
from olive_image_eval.runners.onnx.session import provider_lock, wheel_providers
from olive_image_eval.runners.onnx.session_options import build_session_options
from olive_image_eval.workflow.targets import TARGETS
from tests.providers.running import open_runner, target
from tests.runners.onnx import models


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
        ("tensorrt-rtx", "NvTensorRTRTX", "gpu"),
        ("migraphx", "MIGraphX", "gpu"),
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
        open_runner(models.conv_net(tmp_path / "m.onnx"), target(**options))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("written", "taken"), [("1", "True"), (1, "True"), (True, "True"), ("0", "False"), ("FALSE", "False")]
)
def test_tensorrts_switches_are_spelled_its_way_and_its_numbers_stay(written, taken):
    given = {"trt_fp16_enable": written, "trt_dump_subgraphs": written, "trt_dla_core": "1", "device_id": "0"}
    expected = given | {"trt_fp16_enable": taken, "trt_dump_subgraphs": taken}
    assert target(provider="tensorrt", provider_options=given).provider_options == expected


def test_cuda_behind_tensorrt_is_on_the_same_gpu_and_exact_for_a_reference():
    candidate = target(provider="tensorrt", provider_options={"device_id": 1, "trt_fp16_enable": 1})
    assert wheel_providers(candidate)[1] == ("CUDAExecutionProvider", {"device_id": "1"})
    (_, tensorrt), (_, cuda) = wheel_providers(in_float32(candidate))
    assert (tensorrt["trt_fp16_enable"], cuda) == ("False", {"device_id": "1", "use_tf32": "0"})


@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_init_puts_the_reference_on_the_candidates_gpu_without_tf32(name):
    written = TARGETS[name].evaluator_options | {"provider": name, "provider_options": {"device_id": 2}}
    found = reference_target(RuntimeOptions.parse(written))
    assert (found.provider, found.provider_options) == ("CUDAExecutionProvider", {"use_tf32": "0", "device_id": "2"})


def test_float32_on_openvino_keeps_the_users_other_settings():
    mine = {"load_config": json.dumps({"GPU": {"NUM_STREAMS": "2", "INFERENCE_PRECISION_HINT": "f16"}})}
    found = in_float32(target(provider="openvino", device="gpu", provider_options=mine)).provider_options
    assert json.loads(found["load_config"]) == {"GPU": {"NUM_STREAMS": "2", "INFERENCE_PRECISION_HINT": "f32"}}
    assert found["precision"] == "FP32"
    with pytest.raises(EvalError, match="load_config must be JSON"):
        in_float32(target(provider="openvino", provider_options={"load_config": "settings.json"}))


def test_directml_and_webgpu_each_have_one_lock():
    directml, webgpu = "DmlExecutionProvider", "WebGpuExecutionProvider"
    assert provider_lock(directml) is provider_lock(directml) is not provider_lock(webgpu) is provider_lock(webgpu)


def test_session_options_reach_onnx_runtime():
    given = {"graph_optimization_level": "ORT_ENABLE_BASIC", "enable_mem_pattern": "False", "session.x": "1"}
    options = build_session_options(given, threads=3)
    assert options.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    assert (options.enable_mem_pattern, options.intra_op_num_threads) == (False, 3)
    assert options.get_session_config_entry("session.x") == "1"
