"""The one table of what is particular to each execution provider. Reading it does not load ONNX Runtime."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from olive_image_eval.facts import CPU

CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
QNN = "QNNExecutionProvider"
OPENVINO = "OpenVINOExecutionProvider"

ByDevice = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Provider:
    """One row of the table: how an execution provider is installed, configured and timed."""

    name: str
    install: tuple[str, ...] = ()
    """The commands that add it to an install for the CPU."""
    source: str = ""
    """Where to get it if pip has none, as a sentence."""
    needs: str = ""
    """What it needs of the machine, as a sentence."""
    aliases: tuple[str, ...] = ()
    """Further names that users may type, besides its own without "ExecutionProvider"."""
    devices: dict[str, str] = field(default_factory=dict)
    """The devices that it drives, the default first, each with its value of `device_option`."""
    device_option: str | None = None
    plugin_module: str | None = None
    """The Python package whose `get_library_path()` gives its plugin library."""
    wheels: str = ""
    """A pattern for the installed wheels whose libraries drive the device."""
    nvidia: bool = False
    """Its `device_id` counts the GPUs as CUDA does."""
    compiles: bool = False
    """It compiles the graph for one shape: free sizes are fixed, and a session is too slow to open twice."""
    concurrent: bool = False
    """Several threads may run its sessions at once."""
    memory: str = "cpu"
    """Where the inputs and outputs stay while a model is timed."""
    helper: str | None = None
    """A provider on the same device that takes the nodes which this one leaves."""
    switches: str = ""
    """A pattern for the provider options that it takes only as True or False."""
    float_options: ByDevice = field(default_factory=dict)
    """Provider options that keep a reference in float32."""
    float_as: dict[str, str] = field(default_factory=dict)
    """By device, the shorter type in which it computes float32 layers whatever the options."""
    timing_options: ByDevice = field(default_factory=dict)
    """Defaults of provider options while a model is timed."""
    session_options: ByDevice = field(default_factory=dict)
    """Defaults of session options."""
    own_threads: Callable[[int], dict[str, str]] | None = None
    """The provider options that size its own pool of CPU threads."""

    @property
    def how_to_get(self) -> str:
        """A sentence that says how to install it."""
        return f"Run {', then '.join(f'`{line}`' for line in self.install)}." if self.install else self.source

    @property
    def cure(self) -> str:
        """The sentences that say how to install it, and what it needs of the machine."""
        return f"{self.how_to_get} {self.needs}".strip()


def _swap_wheel(requirements: str) -> tuple[str, ...]:
    """These wheels hold their own copy of the package `onnxruntime`."""
    return "pip uninstall -y onnxruntime", f"pip install {requirements}"


def _openvino_float32(device: str) -> dict[str, str]:
    # The provider in the wheel reads the first option, the plugin the second. Left alone, a GPU computes in float16,
    # and a recent Xeon in bfloat16.
    return {"precision": "FP32", "load_config": json.dumps({device: {"INFERENCE_PRECISION_HINT": "f32"}})}


_NVIDIA_WHEEL = _swap_wheel('"onnxruntime-gpu[cuda,cudnn]"')
_CUDA_WHEELS = r"nvidia-(cublas|cuda-runtime|cudnn)(-cu\d+)?"

PROVIDERS = (
    Provider(CPU, source="Install ONNX Runtime again.", devices={"cpu": ""}, concurrent=True),
    Provider(
        CUDA,
        _NVIDIA_WHEEL,
        needs="It needs an NVIDIA GPU that `nvidia-smi` lists, and the wheel's versions of CUDA and cuDNN.",
        devices={"gpu": ""},
        wheels=_CUDA_WHEELS,
        nvidia=True,
        concurrent=True,
        memory="cuda",
        float_options={"gpu": {"use_tf32": "0"}},
    ),
    Provider(
        TENSORRT,
        _NVIDIA_WHEEL,
        needs="It needs an NVIDIA GPU that `nvidia-smi` lists, and TensorRT's libraries on the library path.",
        aliases=("trt",),
        devices={"gpu": ""},
        wheels=rf"{_CUDA_WHEELS}|tensorrt(-cu\d+)?-libs",
        nvidia=True,
        compiles=True,
        memory="cuda",
        helper=CUDA,
        switches=r"trt_(\w+_enable|detailed_build_log|dump_ep_context_model|dump_subgraphs|engine_hw_compatible|"
        r"force_sequential_engine_build|force_timing_cache|int8_use_native_calibration_table|layer_norm_fp32_fallback)",
        float_options={"gpu": {"trt_fp16_enable": "False", "trt_bf16_enable": "False", "trt_int8_enable": "False"}},
        float_as={"gpu": "TF32"},
    ),
    Provider(
        "NvTensorRTRTXExecutionProvider",
        ("pip install onnxruntime-ep-nv-tensorrt-rtx",),
        needs="It needs an NVIDIA RTX 30 GPU or a later one, which `nvidia-smi` lists.",
        aliases=("tensorrt-rtx",),
        devices={"gpu": ""},
        plugin_module="onnxruntime_ep_nv_tensorrt_rtx",
        wheels=r"onnxruntime-ep-nv-tensorrt-rtx-cu\d+",
        nvidia=True,
        compiles=True,
        float_as={"gpu": "TF32"},
    ),
    Provider(
        "MIGraphXExecutionProvider",
        _swap_wheel("onnxruntime-migraphx"),
        needs="It needs Linux, an AMD GPU, and ROCm's MIGraphX on the library path.",
        devices={"gpu": ""},
        compiles=True,
        float_options={"gpu": {f"migraphx_{kind}_enable": "0" for kind in ("fp16", "bf16", "fp8", "int8")}},
    ),
    Provider(
        QNN,
        ("pip install onnxruntime-qnn",),
        needs="It needs a Snapdragon device or, to simulate the NPU, x86-64 Linux.",
        devices={"npu": "htp", "gpu": "gpu", "cpu": "cpu"},
        device_option="backend_type",
        plugin_module="onnxruntime_qnn",
        wheels="onnxruntime-qnn",
        compiles=True,
        float_as={"npu": "float16"},
        # By default the NPU saves power, and its clock then decides the time.
        timing_options={"npu": {"htp_performance_mode": "burst"}},
    ),
    Provider(
        OPENVINO,
        # The wheel for Windows lacks OpenVINO's libraries, and loads only the version that it was built with.
        _swap_wheel("onnxruntime-openvino==1.24.1 \"openvino==2025.4.1; sys_platform=='win32'\""),
        needs="On a GPU or an NPU it needs that Intel device with its driver; --device cpu needs neither.",
        devices={"cpu": "CPU", "gpu": "GPU", "npu": "NPU"},
        device_option="device_type",
        plugin_module="onnxruntime_ep_openvino",
        wheels="(onnxruntime-(ep-)?)?openvino",
        compiles=True,
        float_options={"cpu": _openvino_float32("CPU"), "gpu": _openvino_float32("GPU")},
        float_as={"npu": "float16"},
        # Without this, a model that fails to compile for the NPU runs on OpenVINO's CPU device, under the same name.
        session_options={"npu": {"session.disable_cpu_ep_fallback": "1"}},
        own_threads=lambda count: {"load_config": json.dumps({"CPU": {"INFERENCE_NUM_THREADS": str(count)}})},
    ),
    Provider(
        "VitisAIExecutionProvider",
        source="Use the Python environment that AMD's Ryzen AI Software installs.",
        needs="It needs an AMD Ryzen AI NPU with its driver.",
        devices={"npu": ""},
        wheels="onnxruntime-vitisai|voe",
        compiles=True,
        float_as={"npu": "bfloat16"},
    ),
    Provider(
        "DmlExecutionProvider",
        _swap_wheel("onnxruntime-directml"),
        needs="It needs Windows and a DirectX 12 device.",
        aliases=("directml",),
        devices={"gpu": "gpu", "npu": "npu"},
        device_option="device_filter",
        wheels="onnxruntime-directml",
        compiles=True,
        session_options={device: {"enable_mem_pattern": "0"} for device in ("gpu", "npu")},
    ),
)


def short_name(provider: str) -> str:
    """Return a provider's name as users type it: `QNNExecutionProvider` becomes `qnn`."""
    return provider.strip().lower().removesuffix("executionprovider")


def table_row(name: str) -> Provider | None:
    """Return the row for a provider's name or alias, in any spelling, or None if the table lacks it."""
    return next((each for each in PROVIDERS if short_name(name) in (short_name(each.name), *each.aliases)), None)
