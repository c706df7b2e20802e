"""The one table of what is particular to each execution provider, and the targets that options resolve to."""

import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from olive_image_eval.errors import EvalError
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.plugins import register_plugin

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
QNN = "QNNExecutionProvider"
_SUFFIX = "ExecutionProvider"
HEAVY_OPERATORS = ("Conv", "Gemm", "MatMul")
"""Matched as parts of a name, to cover their fused and integer forms, such as QLinearConv and MatMulNBits."""


@dataclass(frozen=True)
class Provider:
    name: str
    install: str
    """How to get it, as a sentence."""
    needs: str = ""
    """What it needs of the machine, as a sentence."""
    aliases: tuple[str, ...] = ()
    """Besides its name without "ExecutionProvider", in any case."""
    devices: dict[str, str] = field(default_factory=dict)
    """The devices that it drives, the default first, each with its value of `device_option`."""
    device_option: str | None = None
    plugin_module: str | None = None
    """The Python package whose `get_library_path()` gives its plugin library."""
    compiles: bool = False
    """It compiles the graph for one shape: free sizes are fixed, and a session is too slow to open twice."""
    concurrent: bool = False
    """Several threads may run one session at once."""
    memory: str = "cpu"
    """Where the inputs and outputs stay while a model is timed."""
    helper: str | None = None
    """A provider on the same device that takes the nodes which this one leaves."""
    float_options: dict[str, str] = field(default_factory=dict)
    """Provider options that keep a reference in full float32."""
    session_options: dict[str, dict[str, str]] = field(default_factory=dict)
    """Defaults, by device."""
    own_threads: Callable[[int], dict[str, str]] | None = None
    """The provider options that size its own pool of CPU threads."""

    @property
    def cure(self) -> str:
        return f"{self.install} {self.needs}".strip()


def _swap_wheel(wheel: str) -> str:
    return f"Run `pip uninstall -y onnxruntime`, then `pip install {wheel}`."


_NVIDIA_WHEEL = _swap_wheel('"onnxruntime-gpu[cuda,cudnn]"')

PROVIDERS = (
    Provider(CPU, "Install ONNX Runtime again.", devices={"cpu": ""}, concurrent=True),
    Provider(
        CUDA,
        _NVIDIA_WHEEL,
        "It needs an NVIDIA GPU that `nvidia-smi` lists, and the wheel's versions of CUDA and cuDNN.",
        devices={"gpu": ""},
        concurrent=True,
        memory="cuda",
        float_options={"use_tf32": "0"},
    ),
    Provider(
        "TensorrtExecutionProvider",
        _NVIDIA_WHEEL,
        "It needs an NVIDIA GPU that `nvidia-smi` lists, and TensorRT's libraries on the library path.",
        aliases=("trt",),
        devices={"gpu": ""},
        compiles=True,
        memory="cuda",
        helper=CUDA,
        float_options={"trt_fp16_enable": "0", "trt_int8_enable": "0"},
    ),
    Provider(
        QNN,
        "Run `pip install onnxruntime-qnn`.",
        "It needs a Snapdragon device or, to simulate the NPU, x86-64 Linux.",
        devices={"npu": "htp", "gpu": "gpu", "cpu": "cpu"},
        device_option="backend_type",
        plugin_module="onnxruntime_qnn",
        compiles=True,
    ),
    Provider(
        "OpenVINOExecutionProvider",
        _swap_wheel("onnxruntime-openvino"),
        "On a GPU or an NPU it needs that Intel device with its driver; --device cpu needs neither.",
        devices={"cpu": "CPU", "gpu": "GPU", "npu": "NPU"},
        device_option="device_type",
        plugin_module="onnxruntime_ep_openvino",
        compiles=True,
        # Without this, a model that fails to compile for the NPU runs on OpenVINO's CPU device, under the same name.
        session_options={"npu": {"session.disable_cpu_ep_fallback": "1"}},
        own_threads=lambda count: {"load_config": json.dumps({"CPU": {"INFERENCE_NUM_THREADS": str(count)}})},
    ),
    Provider(
        "VitisAIExecutionProvider",
        "Use the Python environment that AMD's Ryzen AI Software installs.",
        "It needs an AMD Ryzen AI NPU with its driver.",
        devices={"npu": ""},
        compiles=True,
    ),
    Provider(
        "DmlExecutionProvider",
        _swap_wheel("onnxruntime-directml"),
        "It needs Windows and a DirectX 12 device.",
        aliases=("directml",),
        devices={"gpu": "gpu", "npu": "npu"},
        device_option="device_filter",
        compiles=True,
        session_options={device: {"enable_mem_pattern": "0"} for device in ("gpu", "npu")},
    ),
)


@dataclass(frozen=True)
class Target:
    """Where a model is asked to run."""

    provider: str = CPU
    device: str | None = "cpu"
    """None for a provider outside the table, when no device was asked for."""
    provider_options: dict[str, str] = field(default_factory=dict)
    session_options: dict[str, str] = field(default_factory=dict)
    library: str | None = None
    """The provider's plugin library, where the user named one."""


def short_name(provider: str) -> str:
    return provider.strip().lower().removesuffix(_SUFFIX.lower())


def find_provider(name: str) -> Provider:
    """The table's row, or a cautious one for any other provider."""
    for provider in PROVIDERS:
        if short_name(name) in (short_name(provider.name), *provider.aliases):
            return provider
    known = {short_name(each): each for each in ort.get_all_providers() + ort.get_available_providers()}
    cure = "Install an ONNX Runtime wheel that has it, or name its plugin library with --provider-library."
    return Provider(known.get(short_name(name), name), cure, compiles=True)


def candidate_target(options: RuntimeOptions) -> Target:
    provider = find_provider(options.provider)
    target = _target(provider, options.device, options.provider_options)
    library = options.provider_library and str(Path(options.provider_library).expanduser().absolute())
    return replace(target, session_options=target.session_options | options.session_options, library=library)


def reference_target(options: RuntimeOptions) -> Target:
    provider = find_provider(options.reference_provider)
    target = _target(provider, None, provider.float_options | options.reference_provider_options)
    candidate = candidate_target(options)
    return replace(target, library=candidate.library) if candidate.provider == target.provider else target


def _target(provider: Provider, device: str | None, options: dict[str, str]) -> Target:
    chosen = _device_in_options(provider, options)
    if device and chosen and device != chosen:
        raise EvalError(f"The device is {device}, but the options of {provider.name} choose the {chosen}. Drop one.")
    device = device or chosen or next(iter(provider.devices), None)
    if provider.devices and device not in provider.devices:
        able = ", ".join(short_name(each.name) for each in PROVIDERS if device in each.devices)
        raise EvalError(f"{provider.name} does not run on the {device}. Drop --device, or set --provider to: {able}.")
    if provider.device_option and device and not chosen:
        options = {provider.device_option: provider.devices[device], **options}
    return Target(provider.name, device, dict(options), dict(provider.session_options.get(device or "", {})))


def _device_in_options(provider: Provider, options: dict[str, str]) -> str | None:
    value = options.get(provider.device_option or "")
    if provider.name == QNN and "backend_path" in options:
        value = re.sub(r".*Qnn(\w+)\.\w+", r"\1", options["backend_path"])
    if value is None:
        return None
    for device, name in provider.devices.items():
        if re.fullmatch(rf"{name}(\.\d+)?", value, re.IGNORECASE):
            return device
    # Such as OpenVINO's AUTO, which may settle on the CPU without a word.
    raise EvalError(
        f"{value!r} does not name one device of {provider.name}, so nothing would prove where the model ran. "
        f"Set {provider.device_option} to one of: {', '.join(provider.devices.values())}."
    )


def register_plugin_providers() -> None:
    """Make the installed plugin providers known to ONNX Runtime. A broken one is reported when it is asked for."""
    for provider in PROVIDERS:
        with contextlib.suppress(EvalError):
            register_plugin(provider.name, provider.plugin_module)
