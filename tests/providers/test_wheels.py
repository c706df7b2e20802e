"""Contracts with the wheels of ONNX Runtime that cannot live beside ours, each in an environment of its own."""

import re
import shutil
from pathlib import Path

import pytest

from olive_image_eval.facts import CPU
from olive_image_eval.runners.onnx.provider_table import OPENVINO, PROVIDERS, TENSORRT, table_row
from olive_image_eval.workflow.targets import TARGETS
from tests.providers.environments import compare, install, on_x86_linux, run_demo
from tests.runners.onnx import models

pytestmark = [pytest.mark.slow, on_x86_linux]
without_a_gpu = pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="needs a machine without a GPU")

# Olive takes the system for Windows, and finds the wheel's libraries under their names there.
AS_ON_WINDOWS = """
import pathlib, types, onnxruntime
from olive.common import ort_inference

own = pathlib.Path(onnxruntime.__file__).parent / "capi"
for library in own.glob("libonnxruntime_providers_*.so"):
    link = own / f"{library.stem[3:]}.dll"
    link.unlink(missing_ok=True)
    link.symlink_to(library)
ort_inference.platform = types.SimpleNamespace(system=lambda: "Windows")
import olive_image_eval.plugin
"""
OPEN = """
from olive_image_eval.options.runtime import LatencyOptions, RuntimeOptions
from olive_image_eval.runners.onnx import providers
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.timing import time_models
from olive_image_eval.runners.onnx.model_file import inspect_model
from tests.providers.running import IMAGES, open_runner, target
"""


def install_lines(target, quantizer=""):
    provider = next(each for each in PROVIDERS if each.name == TARGETS[target].provider)
    return [f"pip install . {quantizer}".strip(), *provider.install]


@pytest.fixture(scope="module")
def nvidia(tmp_path_factory):
    return install(tmp_path_factory.mktemp("nvidia"), install_lines("cuda"))


@pytest.fixture(scope="module")
def intel(tmp_path_factory):
    return install(tmp_path_factory.mktemp("intel"), install_lines("openvino"))


@pytest.fixture
def model(tmp_path):
    return str(models.conv_net(tmp_path / "m.onnx", 1))


def test_tensorrt_takes_every_switch_as_we_spell_it(nvidia, model):
    (binding,) = nvidia.packages.glob("onnxruntime/capi/onnxruntime_pybind11_state*")
    refusals = re.findall(rb"The value for the key '(trt_\w+)' should be 'True' or 'False'", binding.read_bytes())
    keys = {each.decode() for each in re.findall(rb"\0(trt_\w+)(?=\0)", binding.read_bytes())}
    switches = {each.decode() for each in refusals}
    assert len(switches) >= 20
    assert {key for key in keys | switches if re.fullmatch(table_row("trt").switches, key)} == switches
    # The options are parsed before TensorRT's libraries are looked for.
    script = f"""{OPEN}
import onnxruntime as ort
from olive_image_eval.runners.onnx.session import wheel_providers

def refused(names, options):
    try:
        session = ort.capi._pybind_state.InferenceSession(ort.SessionOptions(), {model!r}, True, False)
        session.initialize_session(names, options, set())
    except Exception as error:
        return "[TensorRT]" in str(error)
    return False

written = dict.fromkeys({sorted(switches)}, "1")
ours = target(provider="tensorrt", provider_options=written)
sessions = [[({TENSORRT!r}, written)], wheel_providers(ours), wheel_providers(providers.in_float32(ours))]
answer = [refused(*map(list, zip(*each))) for each in sessions]
"""
    assert nvidia.answer(script) == [True, False, False]


@without_a_gpu
def test_the_gpu_wheel_without_a_gpu_is_an_error(nvidia, tmp_path):
    for provider in ("cuda", "tensorrt"):
        printed, report = compare(nvidia, tmp_path / provider, f"--provider {provider}", expect=2)
        assert "nvidia-smi" in printed and report["verdict"] == "error" and not report["candidates"]
    assert run_demo(nvidia, "cuda", tmp_path / "demo", expect=2)["verdict"] == "error"


def test_olive_starts_as_on_windows_with_the_gpu_wheel_once_the_cure_is_followed(nvidia):
    (tensorrt,) = nvidia.packages.glob("onnxruntime/capi/libonnxruntime_providers_tensorrt.so")
    assert b"CreateEpFactories" not in tensorrt.read_bytes()
    script = f"""{AS_ON_WINDOWS}
import shutil
if not shutil.which("nvidia-smi"):
    (own / "onnxruntime_providers_cuda.dll").unlink()  # It links to the driver.

def stops():
    try:
        ort_inference.maybe_register_ep_libraries({{}})
    except Exception as error:
        return str(error)

answer = [stops()]
(own / "onnxruntime_providers_tensorrt.dll").unlink()
answer.append(stops())
"""
    before, after = nvidia.answer(script)
    assert "tensorrt" in before.lower() and after is None


def test_a_second_wheel_is_a_clash(tmp_path):
    environment = install(tmp_path, install_lines("openvino"))
    assert "overwrite" not in environment.run("olive-image-eval doctor")
    environment.run("pip install onnxruntime")
    assert "pip uninstall -y onnxruntime onnxruntime-openvino" in environment.run("olive-image-eval doctor", expect=2)


def test_openvino_runs_on_its_cpu_device_and_refuses_an_absent_npu(intel, tmp_path):
    (candidate,) = run_demo(intel, "openvino", tmp_path / "demo", on=("cpu", OPENVINO))["candidates"]
    assert list(candidate["placement"]["nodes"]) == [OPENVINO] and candidate["top1"] > 0.9
    assert candidate["placement"]["hardware"] == {"onnxruntime-openvino": "1.24.1"}
    assert candidate["latency"]["provider"] == OPENVINO and not candidate["speedup"]["cross_device"]
    if "npu" not in intel.run("olive-image-eval doctor").partition("openvino")[2].splitlines()[0]:
        printed, report = compare(intel, tmp_path / "npu", "--provider openvino --device npu", expect=2)
        assert "Intel device" in printed and report["verdict"] == "error"


def test_openvino_takes_its_device_after_olive_has_registered_it_as_on_windows(intel, model):
    script = f"""{AS_ON_WINDOWS}{OPEN}
ort_inference.maybe_register_ep_libraries({{}})
assert {OPENVINO!r} in ort_inference.get_ort_available_providers()
where = providers.reference_target(RuntimeOptions(reference_provider="openvino"))
answer = list(open_runner({model!r}, where).opened.placement.nodes)
"""
    assert intel.answer(script) == [OPENVINO]


def test_plugins_are_found_under_onnx_runtime_1_24(tmp_path, model):
    wheels = "pip install onnxruntime==1.24.4 onnxruntime-qnn onnxruntime-ep-openvino"
    environment = install(tmp_path / "env", [wheels])
    script = f"""{OPEN}
from olive_image_eval.runners.onnx.doctor import check_providers

answer = {{check.name: check.works for check in check_providers()}}
if answer["openvino"]:
    file, where = inspect_model({model!r}), target(provider="openvino")
    brief = LatencyOptions(latency_seconds=1e-6)
    timed = time_models([OnnxModel(file), OnnxModel(file, where)], [IMAGES] * 2, brief, 1)
    answer["timed"] = [each.provider for each in timed]
    answer["hardware"] = open_runner(file.path, where).opened.placement.hardware
"""
    answer = environment.answer(script)
    assert answer["qnn"]
    # That plugin offers devices only on Intel's CPUs.
    if "GenuineIntel" in Path("/proc/cpuinfo").read_text():
        assert answer["timed"] == [OPENVINO, OPENVINO]
        assert answer["hardware"].keys() == {"name", "plugin", "onnxruntime-ep-openvino"}


@without_a_gpu
@pytest.mark.parametrize(("name", "missing"), [("migraphx", "ROCm"), ("tensorrt-rtx", "driver")])
def test_other_gpus_wheels_install_and_say_what_they_lack(tmp_path, name, missing):
    environment = install(tmp_path / "env", install_lines(name))
    printed, report = compare(environment, tmp_path / "run", f"--provider {name}", expect=2)
    assert missing in printed and report["verdict"] == "error"


def assert_recipe_passes(environment, test):
    assert "1 passed" in environment.run(f"python -m pytest -q tests/workflow/test_recipe_runs.py -k {test}")


def test_quark_quantizes_a_model_that_is_judged_on_the_cpu(tmp_path):
    environment = install(tmp_path / "env", install_lines("vitisai", "amd-quark"))
    report = run_demo(environment, "vitisai", tmp_path / "demo", on=("cpu", CPU), expect=(0, 3, 4))
    assert report["run"]["models"][1]["quantized"] and report["candidates"][0]["top1"] > 0.9
    assert_recipe_passes(environment, "quark")


def test_a_recipe_with_intels_quantizer_reaches_a_verdict(tmp_path):
    """With openvino 2025.4.1, the provider's own version, in the process, the provider does not start."""
    environment = install(tmp_path, [*install_lines("openvino"), "pip install nncf openvino>=2026"])
    assert_recipe_passes(environment, "openvinos")
