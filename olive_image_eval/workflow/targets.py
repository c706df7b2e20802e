"""What `init --target` writes for each kind of hardware.

`--help` lists the targets, so the functions here import NumPy and ONNX Runtime only when they are called.
"""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.options.limits import Limits

# Olive would take a name such as "calibration" for the folder of that name, and then refuse it.
CALIBRATION = "calibration_data_config"
EXACT_PRODUCTS = {"session.x64quantprecision": "1"}
"""The session option with which an x86 CPU without VNNI multiplies 8-bit numbers exactly. Others ignore it."""
AVERAGED_RANGES = {"CalibMovingAverage": True, "OpTypesToExcludeOutputQuantization": ["Gemm"]}
"""The extremes of a few images would leave mobile networks too coarse a grid, so each image's extremes are averaged.
That would clip the best scores, so those stay in float, which the CPU's integer Gemm can write."""


@dataclass(frozen=True)
class WorkflowTarget:
    """A kind of hardware: its Olive accelerator, the passes that suit it, and what its gate needs."""

    device: str
    provider: str
    passes: dict[str, dict[str, Any]]
    """The Olive passes that follow the conversion to float ONNX."""
    evaluator_options: dict[str, Any] = field(default_factory=dict)
    transformer_passes: dict[str, dict[str, Any]] | None = None
    """The passes that replace `passes` for a model with attention."""
    is_this_machine: Callable[[], bool] = lambda: True
    """Returns false where this machine can compute the target's answers, but is another kind of device."""

    @property
    def needs_calibration(self) -> bool:
        """Whether any of the passes takes calibration images."""
        return any("data_config" in settings for settings in self.passes.values())


def _static_qdq(**settings: Any) -> dict[str, dict[str, Any]]:
    common = {"type": "OnnxStaticQuantization", "data_config": CALIBRATION, "quant_format": "QDQ"}
    return {"quantize": common | settings}


def _float16(provider: str, **evaluator_options: Any) -> WorkflowTarget:
    passes = {"float16": {"type": "OnnxFloatToFloat16", "keep_io_types": True}}
    return WorkflowTarget("gpu", provider, passes, evaluator_options)


def _unsigned_activations(**settings: Any) -> dict[str, dict[str, Any]]:
    # Olive 0.13 silently ignores reduce_range unless prepare_qdq_config is off.
    return _static_qdq(
        activation_type="uint8", precision="int8", per_channel=True, prepare_qdq_config=False, **settings
    )


def _cpu(*, reduce_range: bool) -> WorkflowTarget:
    static = _unsigned_activations(reduce_range=reduce_range, extra_options=AVERAGED_RANGES)
    # A transformer's activations have outliers that no fixed range fits, so their range is taken per image.
    weights = {"precision": "int8", "per_channel": True, "reduce_range": reduce_range}
    dynamic = {"type": "OnnxDynamicQuantization", **weights, "op_types_to_quantize": ["MatMul", "Gemm"]}
    return WorkflowTarget("cpu", "CPUExecutionProvider", static, transformer_passes={"quantize": dynamic})


def _cpu_with_exact_products(is_this_machine: Callable[[], bool]) -> WorkflowTarget:
    exact = {"session_options": EXACT_PRODUCTS}
    return replace(_cpu(reduce_range=False), evaluator_options=exact, is_this_machine=is_this_machine)


def _is_arm() -> bool:
    return platform.machine().lower().startswith(("arm", "aarch"))


def _has_vnni() -> bool:
    from olive_image_eval.runners.onnx.saturation import int8_saturates

    return platform.machine().lower() in ("x86_64", "amd64") and not int8_saturates()


# A GPU also runs the reference wherever it can keep float32, since the CPU would take most of the run's time.
TARGETS: dict[str, WorkflowTarget] = {
    # 7-bit weights do not saturate on CPUs without VNNI, and a scale per channel makes up for the lost bit.
    "cpu": _cpu(reduce_range=True),
    "vnni": _cpu_with_exact_products(_has_vnni),
    "arm": _cpu_with_exact_products(_is_arm),
    # The CUDA provider has no int8 convolution.
    "cuda": _float16("CUDAExecutionProvider", reference_provider="cuda"),
    "tensorrt": WorkflowTarget(
        device="gpu",
        provider="TensorrtExecutionProvider",
        # TensorRT takes only signed, symmetric int8, and keeps biases in float.
        passes=_static_qdq(
            activation_type="int8",
            precision="int8",
            per_channel=True,
            activation_symmetric=True,
            weight_symmetric=True,
            op_types_to_quantize=["Conv", "Gemm", "MatMul", "Add"],
            extra_options={"QuantizeBias": False, "OpTypesToExcludeOutputQuantization": ["Conv", "Gemm", "MatMul"]},
        ),
        evaluator_options={
            "provider_options": {"trt_int8_enable": "True", "trt_fp16_enable": "True"},
            # No option of TensorRT's provider turns TF32 off.
            "reference_provider": "cuda",
        },
    ),
    # It has TF32 too, and its install has no CUDA provider, so the reference stays on the CPU.
    "tensorrt-rtx": _float16("NvTensorRTRTXExecutionProvider"),
    "directml": _float16("DmlExecutionProvider", reference_provider="directml"),
    "migraphx": _float16("MIGraphXExecutionProvider", reference_provider="migraphx"),
    "qnn": WorkflowTarget(
        device="npu",
        provider="QNNExecutionProvider",
        passes={
            # From this opset on, quantizing fuses Erf, which the NPU lacks, into Gelu. QNNPreprocess would do that
            # too, but crashes on any model with metadata.
            "opset": {"type": "OnnxOpVersionConversion", "target_opset": 21},
            # A scale per channel keeps far more of the float model's answers, and the NPU takes it for signed weights.
            **_static_qdq(activation_type="uint16", precision="int8", per_channel=True),
        },
    ),
    "openvino": WorkflowTarget(
        device="npu",
        provider="OpenVINOExecutionProvider",
        passes=_unsigned_activations(reduce_range=True),
    ),
    "vitisai": WorkflowTarget(
        device="npu",
        provider="VitisAIExecutionProvider",
        # XINT8: symmetric int8 with scales that are powers of two, as the Ryzen AI NPU computes.
        passes={
            "quantize": {
                "type": "QuarkQuantization",
                "data_config": CALIBRATION,
                "global_config": {
                    "activation": {"data_type": "Int8", "scale_type": "PowerOf2", "calibration_method": "MinMSE"},
                    "weight": {"data_type": "Int8", "scale_type": "PowerOf2", "calibration_method": "MinMSE"},
                },
                "extra_options": {"EnableNPUCnn": True, "ForceQuantizeNoInputCheck": True},
            }
        },
    ),
}


def find_target(name: str, limits: Limits) -> WorkflowTarget:
    """Return the target of this name. Refuse a limit on speed if this machine's speed says nothing of the target's."""
    from olive_image_eval.gate.preconditions import TIMING_LIMITS, refuse

    if name.lower() not in TARGETS:
        raise EvalError(f"--target {name} is none of {', '.join(TARGETS)}.{suggest(name, TARGETS)}")
    target = TARGETS[name.lower()]
    if not target.is_this_machine():
        obstacle = (
            f"this machine is not of the kind that --target {name} names. Leave the limit out, and time the model"
        )
        refuse(limits, TIMING_LIMITS, f"{obstacle} on the device with the kit that `export` writes")
    return target
