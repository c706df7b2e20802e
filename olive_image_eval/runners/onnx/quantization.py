"""How a graph is quantized, told from its operators and constants."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

Scheme = Literal["static", "dynamic", "weight-only", "float16"]

_DYNAMIC_OPS = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}
_INTEGER_OPS = {"ConvInteger", "MatMulInteger", "MatMulIntegerToFloat", "QGemm", "QAttention"}
_WEIGHT_ONLY_OPS = {"MatMulNBits", "MatMulBnb4"}
_WEIGHT_SCALE_AT = {"DequantizeLinear": 1, "QLinearConv": 4, "QLinearMatMul": 4, "QGemm": 4, "MatMulNBits": 2}
_WEIGHT_ZERO_POINT_AT = {"MatMulInteger": 3, "ConvInteger": 3, "DynamicQuantizeMatMul": 3, "MatMulIntegerToFloat": 5}
_BYTES = (TensorProto.INT8, TensorProto.UINT8)
# Two products of a uint8 and a weight of at most this size still fit the 16 bits in which AVX2 adds them.
_SAFE_WEIGHT = 64


def scheme_of(nodes: list[NodeProto], constants: dict[str, TensorProto]) -> Scheme | None:
    """None for a float32 model."""
    if not _is_quantized(nodes, constants):
        return "float16" if any(each.data_type == TensorProto.FLOAT16 for each in constants.values()) else None
    if any(node.op_type in _DYNAMIC_OPS for node in nodes):
        return "dynamic"
    has_ranges = any(node.op_type.startswith(("QuantizeLinear", "QLinear", "QGemm")) for node in nodes)
    return "static" if has_ranges else "weight-only"


def _is_quantized(nodes: list[NodeProto], constants: dict[str, TensorProto]) -> bool:
    return any(
        node.op_type in _DYNAMIC_OPS | _INTEGER_OPS | _WEIGHT_ONLY_OPS
        or node.op_type.startswith("QLinear")
        or node.op_type.endswith("QuantizeLinear")
        # A lone DequantizeLinear on the input only turns pixels into floats.
        or (node.op_type.endswith("DequantizeLinear") and node.input[0] in constants)
        for node in nodes
    )


def has_scales_per_channel(nodes: list[NodeProto], constants: dict[str, TensorProto]) -> bool:
    places = _WEIGHT_SCALE_AT | _WEIGHT_ZERO_POINT_AT
    grids = [name for node in nodes if (at := places.get(node.op_type)) for name in node.input[at : at + 1]]
    return any(size > 1 for name in grids if name in constants for size in constants[name].dims)


def has_full_range_products(nodes: list[NodeProto], constants: dict[str, TensorProto], folder: Path) -> bool:
    if not any(_has_byte_activations(node, constants) for node in nodes):
        return False
    # A weight that is quantized only when the model loads has a scale that was chosen to fill the range.
    if any(_quantizes_weight_to_int8(node, constants) for node in nodes):
        return True
    weights = (tensor for tensor in constants.values() if tensor.data_type == TensorProto.INT8 and len(tensor.dims) > 1)
    arrays = (_int8_values(tensor, folder) for tensor in weights)
    return any(array.max(initial=0) > _SAFE_WEIGHT or array.min(initial=0) < -_SAFE_WEIGHT for array in arrays)


def _int8_values(tensor: TensorProto, folder: Path) -> NDArray[np.int8]:
    if uses_external_data(tensor):
        stored = ExternalDataInfo(tensor)
        return np.fromfile(folder / stored.location, np.int8, math.prod(tensor.dims), offset=stored.offset or 0)
    return (
        np.frombuffer(tensor.raw_data, np.int8) if tensor.HasField("raw_data") else np.array(tensor.int32_data, np.int8)
    )


def _has_byte_activations(node: NodeProto, constants: dict[str, TensorProto]) -> bool:
    if node.op_type == "QuantizeLinear":
        return node.input[0] not in constants and _quantized_type(node, constants) in _BYTES
    return node.op_type in _DYNAMIC_OPS | _INTEGER_OPS or node.op_type.startswith("QLinear")


def _quantizes_weight_to_int8(node: NodeProto, constants: dict[str, TensorProto]) -> bool:
    weight = constants.get(node.input[0]) if node.op_type == "QuantizeLinear" else None
    return weight is not None and len(weight.dims) > 1 and _quantized_type(node, constants) == TensorProto.INT8


def _quantized_type(node: NodeProto, constants: dict[str, TensorProto]) -> int:
    zero_point = constants.get(node.input[2]) if len(node.input) > 2 else None
    return TensorProto.UINT8 if zero_point is None else zero_point.data_type
