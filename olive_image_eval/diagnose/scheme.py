"""How an ONNX model was quantized, and whether its layers can be told apart."""

from dataclasses import dataclass
from typing import Literal

import onnx
from onnx import TensorProto

from olive_image_eval.runners.onnx.model_file import ModelFile

Kind = Literal["static", "dynamic", "weight-only", "float16"]

_FUSED_OR_PACKED = (
    "QGemm",
    "QAttention",
    "DynamicQuantizeMatMul",
    "DynamicQuantizeLSTM",
    "MatMulIntegerToFloat",
    "MatMulBnb4",
    "GatherBlockQuantized",
)
_WEIGHT_SCALE_AT = {"DequantizeLinear": 1, "QLinearConv": 4, "QLinearMatMul": 4, "QGemm": 4, "MatMulNBits": 2}
_WEIGHT_ZERO_POINT_AT = {"MatMulInteger": 3, "ConvInteger": 3, "DynamicQuantizeMatMul": 3, "MatMulIntegerToFloat": 5}


@dataclass(frozen=True)
class Scheme:
    kind: Kind | None
    """None for a float32 model."""
    per_channel: bool
    """Some weights have a scale for each channel or block."""


def kind_of(file: ModelFile) -> Kind | None:
    """From the operators alone, so None for every model that is not quantized, float16 included."""
    if not file.quantized:
        return None
    if file.batch_dependent:
        return "dynamic"
    has_ranges = any(name.startswith(("QuantizeLinear", "QLinear", "QGemm")) for name in file.operators)
    return "static" if has_ranges else "weight-only"


def scheme_of(file: ModelFile) -> Scheme:
    """Reads the graph again, without its external weights."""
    if file.path.suffix == ".ort":
        return Scheme(kind_of(file), per_channel=False)
    graph = onnx.load(file.path, format="protobuf", load_external_data=False).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    places = _WEIGHT_SCALE_AT | _WEIGHT_ZERO_POINT_AT
    grids = [name for node in graph.node if (at := places.get(node.op_type)) for name in node.input[at : at + 1]]
    is_half = any(tensor.data_type == TensorProto.FLOAT16 for tensor in constants.values())
    return Scheme(
        kind_of(file) or ("float16" if is_half else None),
        per_channel=any(size > 1 for name in grids if name in constants for size in constants[name].dims),
    )


def opaque_operators(file: ModelFile) -> list[str]:
    """Those that round and compute in one step that cannot be taken apart."""
    return sorted(name for name in file.operators if name.startswith("QLinear") or name in _FUSED_OR_PACKED)


def can_explain(file: ModelFile) -> bool:
    """Whether `explain` and `repair` take it as the candidate: QDQ, dynamic or weight-only."""
    return file.quantized and file.compiled_for is None and file.path.suffix != ".ort" and not opaque_operators(file)
