"""Tells how a graph is quantized, from its operators and constants."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

Scheme = Literal["static", "dynamic", "weight-only", "float16"]
MIN_QUANTIZED_SHARE = 0.05
"""A quantizer that reached a smaller share of the weights has not done its job, and its model is never published."""

_DYNAMIC_OPS = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}
_INTEGER_OPS = {"ConvInteger", "MatMulInteger", "MatMulIntegerToFloat", "QGemm", "QAttention"}
_WEIGHT_ONLY_OPS = {"MatMulNBits", "MatMulBnb4"}
_WEIGHT_SCALE_AT = {"DequantizeLinear": 1, "QLinearConv": 4, "QLinearMatMul": 4, "QGemm": 4, "MatMulNBits": 2}
_WEIGHT_ZERO_POINT_AT = {"MatMulInteger": 3, "ConvInteger": 3, "DynamicQuantizeMatMul": 3, "MatMulIntegerToFloat": 5}
_BYTES = (TensorProto.INT8, TensorProto.UINT8)
# Two products of a uint8 and a weight of at most this size still fit the 16 bits in which AVX2 adds them.
_SAFE_WEIGHT = 64

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_QUANTIZED_TYPES = {
    number for name, number in TensorProto.DataType.items() if re.match(r"U?INT(2|4|8|16)$|FLOAT[48]", name)
}
_QUANTIZERS = ("QuantizeLinear", "QuantizeDequantize")
_RESHAPING_OPS = {"Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
# The inputs that hold values, for operators whose other inputs are scales and zero points.
_VALUES_AT = {
    "ConvInteger": (0, 1),
    "MatMulInteger": (0, 1),
    "MatMulIntegerToFloat": (0, 1, 6),
    "DynamicQuantizeMatMul": (0, 1, 4),
    "DynamicQuantizeLSTM": (0, 1, 2, 3),
    "QGemm": (0, 3, 6),
    "QAttention": (0, 1, 2),
    "MatMulNBits": (0, 1, 5),
    "MatMulBnb4": (0, 1),
    "GatherBlockQuantized": (0,),
}


def scheme_of(nodes: list[NodeProto], constants: dict[str, TensorProto]) -> Scheme | None:
    """Return how the model was made smaller, or None for a float32 model."""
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
    """Return whether any weight has a scale for each channel or block."""
    places = _WEIGHT_SCALE_AT | _WEIGHT_ZERO_POINT_AT
    grids = [name for node in nodes if (at := places.get(node.op_type)) for name in node.input[at : at + 1]]
    return any(size > 1 for name in grids if name in constants for size in constants[name].dims)


def has_full_range_products(nodes: list[NodeProto], constants: dict[str, TensorProto], folder: Path) -> bool:
    """Return whether 8-bit activations meet int8 weights that use all 8 bits, which overflows on some CPUs."""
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


def quantized_share(nodes: list[NodeProto], constants: dict[str, TensorProto]) -> float | None:
    """Return the share of the graph's weights that is quantized, by element, or None if they cannot be read.

    The weights are the tensors that the layers compute with, biases included, each counted once. Scales, zero points,
    shapes and single numbers are no weights. Only types and sizes are read, so external data stays on disk.
    """
    if any(node.op_type == "EPContext" for node in nodes):
        return None
    sizes: dict[str, int] = {}
    left_in_float: set[str] = set()
    for name, size, is_quantized in _weight_uses(nodes, constants):
        sizes[name] = size
        if not is_quantized:
            left_in_float.add(name)
    total = sum(sizes.values())
    return 1 - sum(sizes[name] for name in left_in_float) / total if total else None


def _weight_uses(nodes: list[NodeProto], constants: dict[str, TensorProto]) -> Iterator[tuple[str, int, bool]]:
    """Yield, for each use of a weight, its name, its number of elements, and whether that use is quantized."""
    stored_as = {name: name for name in constants}
    for node in nodes:
        if node.op_type in _RESHAPING_OPS and node.input and node.input[0] in stored_as:
            stored_as |= dict.fromkeys(node.output, stored_as[node.input[0]])
    computed = {name for node in nodes for name in node.output}
    run_time_scales = {name for node in nodes if node.op_type == "DynamicQuantizeLinear" for name in node.output[1:2]}
    for node in nodes:
        # Dynamic quantization multiplies a weight's scales by the activation's in a plain Mul.
        if node.op_type == "Mul" and run_time_scales.intersection(node.input):
            continue
        for used in filter(stored_as.__contains__, _value_inputs(node)):
            name = stored_as[used]
            kind, size = constants[name].data_type, math.prod(constants[name].dims)
            is_integer_bias = kind == TensorProto.INT32 and re.search("DequantizeLinear|QLinear|QGemm", node.op_type)
            if size > 1 and (kind in _QUANTIZED_TYPES or is_integer_bias):
                yield name, _unpacked_size(node, constants[name]), True
            elif size > 1 and kind in _FLOATS:
                # A quantizer knows an initializer for a weight. It takes the output of a Constant or a Cast for an
                # activation, and gives it an activation's single scale, where a weight has one for each channel.
                scales = [constants[stored_as[each]] for each in node.input[1:2] if each in stored_as]
                is_deliberate = used not in computed or any(math.prod(scale.dims) > 1 for scale in scales)
                yield name, size, node.op_type.endswith(_QUANTIZERS) and is_deliberate


def _value_inputs(node: NodeProto) -> list[str]:
    """Return the inputs that the node computes with. A node that only passes a tensor on has none."""
    if node.op_type in _RESHAPING_OPS | {"Shape", "Size"}:
        return []
    if node.op_type.endswith((*_QUANTIZERS, "DequantizeLinear", "Resize", "Upsample")):
        return list(node.input[:1])
    places = (0, 3, 8) if node.op_type.startswith("QLinear") else _VALUES_AT.get(node.op_type)
    return [name for place, name in enumerate(node.input) if places is None or place in places]


def _unpacked_size(node: NodeProto, weight: TensorProto) -> int:
    """Return the number of weights in a tensor. Some operators pack several into a byte, and pad the last block."""
    numbers: dict[str, int] = {attribute.name: attribute.i for attribute in node.attribute}
    if node.op_type in _WEIGHT_ONLY_OPS:
        return numbers.get("K", 0) * numbers.get("N", 0)
    is_packed = node.op_type == "GatherBlockQuantized" and weight.data_type == TensorProto.UINT8
    return int(math.prod(weight.dims)) * (8 // (numbers.get("bits") or 4) if is_packed else 1)
