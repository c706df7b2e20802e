"""Reads a .tflite file without running it: its inputs, its outputs and how it is quantized.

Its operators are translated into the outline of an ONNX graph, without the weights. So one tracer tells for both
formats which outputs are probabilities, rankings or features, and how an input is scaled.
"""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import is_heavy
from olive_image_eval.runners.litert.library import Interpreter, litert_errors, schema
from olive_image_eval.runners.onnx.model_file import ModelFile, graph_facts, refuse_lfs_pointer
from olive_image_eval.runners.onnx.quantization import Scheme
from olive_image_eval.runners.onnx.stamps import Stamps
from olive_image_eval.runners.scales import Scale

_TYPES = {number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()}
_OPERATORS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
_AS_ONNX = {
    "BATCH_MATMUL": "MatMul",
    "DEQUANTIZE": "Identity",
    "EXPAND_DIMS": "Unsqueeze",
    "FULLY_CONNECTED": "Gemm",
    "IF": "Branch",  # The tracer would look into the branches of an If, which the outline lacks.
    "LOGISTIC": "Sigmoid",
    "MEAN": "ReduceMean",
    "QUANTIZE": "Identity",
    "SUM": "ReduceSum",
    "TOPK_V2": "TopK",
}
"""The other operators that the tracer knows differ only in spelling, as ARG_MAX and ArgMax do."""
_PLAIN_TYPES = {"bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"}
_MOST_VALUES_IN_OUTLINE = 16
"""The tracer reads only small constants: shapes, axes, and a factor for each colour."""


class Flatbuffer:
    """A .tflite file in memory. Every interpreter is made from `content`, so a rewritten file changes nothing."""

    def __init__(self, path: Path) -> None:
        path = path.expanduser().absolute()
        try:
            self.content = path.read_bytes()
        except OSError as error:
            raise EvalError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
        refuse_lfs_pointer(self.content, path)
        # LiteRT checks the file's structure, which the generated reader takes on trust.
        with litert_errors(f"{path} is not a LiteRT model, or is cut short", "Copy or convert it again."):
            Interpreter(model_content=self.content)
        model = schema.ModelT.InitFromPackedBuf(self.content)
        if model.externalBuffers:
            raise EvalError(f"{path} keeps weights in other files, which is not supported. Convert it to one file.")
        graph = model.subgraphs[0]
        signature = next((each for each in model.signatureDefs or () if each.subgraphIndex == 0), None)
        self.inputs = _by_name(graph, graph.inputs, signature and signature.inputs)
        self.outputs = _by_name(graph, graph.outputs, signature and signature.outputs)
        """Like `inputs`, it has the number of each one's tensor, by name."""
        self.shapes = {name: _shape(graph.tensors[at]) for name, at in self.outputs.items()}
        """The declared shape of each output, with None for a free size."""
        self.operator_count = len(graph.operators or ())
        facts, weights = graph_facts(self._outline(model), path), list(_weights(model))
        sizes = [(math.prod(_shape(each)), _scale(each) is not None) for each in weights]
        quantized, total = sum(size for size, is_quantized in sizes if is_quantized), sum(size for size, _ in sizes)
        facts = replace(
            facts,
            inputs=tuple(replace(each, scale=_scale(graph.tensors[self.inputs[each.name]])) for each in facts.inputs),
            outputs={
                name: replace(each, scale=_scale(graph.tensors[self.outputs[name]]))
                for name, each in facts.outputs.items()
            },
            scheme=_scheme(model, weights),
            quantized_share=quantized / total if total else None,
            per_channel=any(len(scale.step) > 1 for scale in map(_scale, weights) if scale),
        )
        sha256 = hashlib.sha256(self.content).hexdigest()
        self.file = ModelFile(
            **vars(facts), path=path, files=(path,), sha256=sha256, size_bytes=len(self.content), stamps=Stamps()
        )

    def _outline(self, model: Any) -> ModelProto:
        graph, nodes = model.subgraphs[0], []
        values = {at: value for at, each in enumerate(graph.tensors) if (value := _value(model, each)) is not None}
        for operator in graph.operators or ():
            kind, reads, writes = _operator(model, operator), _numbers(operator.inputs), _numbers(operator.outputs)
            if kind == "Identity" and reads[0] in values:  # It turns a float16 or int8 constant into float32.
                values[writes[0]] = values[reads[0]]
            else:
                nodes.append(helper.make_node(kind, [f"#{at}" for at in reads], [f"#{at}" for at in writes]))
        nodes += [helper.make_node("Identity", [name], [f"#{at}"]) for name, at in self.inputs.items()]
        nodes += [helper.make_node("Identity", [f"#{at}"], [name]) for name, at in self.outputs.items()]
        inputs, outputs = (
            [_declared(name, graph.tensors[at]) for name, at in each.items()] for each in (self.inputs, self.outputs)
        )
        constants = [numpy_helper.from_array(value, f"#{at}") for at, value in values.items()]
        return helper.make_model(helper.make_graph(nodes, "outline", inputs, outputs, constants))


def _by_name(graph: Any, numbers: Any, in_signature: Any) -> dict[str, int]:
    """Name the inputs or outputs as the signature does. A converter makes up the tensors' own names and order."""
    tensors = _numbers(numbers)
    pairs = [(each.name, each.tensorIndex) for each in in_signature or ()]
    if sorted(at for _, at in pairs) != sorted(tensors):
        pairs = [(graph.tensors[at].name, at) for at in tensors]
    named: dict[str, int] = {}
    for given, at in pairs:
        name = (given or b"").decode(errors="replace")
        named[name if name and name not in named else f"{name or 'tensor'}_{at}"] = at
    return named


def _numbers(vector: Any) -> list[int]:
    return [] if vector is None else [int(each) for each in vector]


def _operator(model: Any, operator: Any) -> str:
    code = model.operatorCodes[operator.opcodeIndex]
    # Older files have only the deprecated field, which cannot hold a number above 127.
    name = _OPERATORS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "CUSTOM")
    return _AS_ONNX.get(name) or name.title().replace("_", "")


def _shape(tensor: Any) -> list[Any]:
    return [None if size < 0 else size for size in _numbers(tensor.shapeSignature) or _numbers(tensor.shape)]


def _declared(name: str, tensor: Any) -> ValueInfoProto:
    kind = _TYPES[tensor.type]
    number = helper.np_dtype_to_tensor_dtype(np.dtype(kind)) if kind in _PLAIN_TYPES else None
    other = TensorProto.STRING if kind == "string" else TensorProto.UNDEFINED
    return helper.make_tensor_value_info(name, number or other, _shape(tensor))


def _scale(tensor: Any) -> Scale | None:
    given = tensor.quantization
    if given is None or given.scale is None or "float" in _TYPES[tensor.type] or not np.any(given.scale):
        return None
    return Scale(tuple(map(float, given.scale)), tuple(_numbers(given.zeroPoint) or [0]), given.quantizedDimension)


def _is_constant(model: Any, tensor: Any) -> bool:
    buffer = model.buffers[tensor.buffer]
    return bool(buffer.size or (buffer.data is not None and len(buffer.data)))


def _value(model: Any, tensor: Any) -> NDArray[Any] | None:
    """Return the real numbers of a small constant, or None for any other tensor."""
    data, kind, shape = model.buffers[tensor.buffer].data, _TYPES[tensor.type], _numbers(tensor.shape)
    if data is None or kind not in _PLAIN_TYPES or math.prod(shape) > _MOST_VALUES_IN_OUTLINE:
        return None
    if len(data) != math.prod(shape) * np.dtype(kind).itemsize:
        return None
    value, scale = np.frombuffer(bytes(data), kind).reshape(shape), _scale(tensor)
    return scale.real(value.reshape(shape or [1])) if scale else value


def _weights(model: Any) -> Iterator[Any]:
    """Yield the constants that the layers compute with. Shapes, axes and single numbers are no weights."""
    for tensor in (each for graph in model.subgraphs for each in graph.tensors or ()):
        holds_values = _scale(tensor) or "float" in _TYPES[tensor.type]
        if holds_values and _is_constant(model, tensor) and math.prod(_numbers(tensor.shape)) > 1:
            yield tensor


def _scheme(model: Any, weights: list[Any]) -> Scheme | None:
    """Tell the schemes apart by what the operators read. An integer input that is only dequantized is none of them."""
    found: set[Scheme] = set()
    for graph in model.subgraphs:
        for operator in graph.operators or ():
            kind, reads = _operator(model, operator), [graph.tensors[at] for at in _numbers(operator.inputs) if at >= 0]
            if is_heavy(kind) and any(map(_scale, reads)):
                found.add("static" if _scale(graph.tensors[operator.outputs[0]]) else "dynamic")
    if found:
        return "dynamic" if "dynamic" in found else "static"
    if any(map(_scale, weights)):
        return "weight-only"
    return "float16" if any(_TYPES[each.type] == "float16" for each in weights) else None
