"""Rewrites a dynamic or weight-only graph as float operators between Q and DQ nodes, the only form that is probed."""

from dataclasses import dataclass, field

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from olive_image_eval.diagnose.graph import DEQUANTIZE, DYNAMIC_QUANTIZE, UNPACKED, CpuSession, IndexedGraph

_INTEGER_PRODUCTS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
_NBITS_BIAS_AT = 5


@dataclass
class _Rewrite:
    old: list[NodeProto]
    new: list[NodeProto]
    """The nodes that take the place of the last old node. They end in its output."""
    constants: list[TensorProto] = field(default_factory=list)


def as_qdq(graph: IndexedGraph) -> IndexedGraph:
    """Return the graph in QDQ form. Nodes that fit none of the quantizers' patterns stay as they are."""
    rewrites = [each for node in graph.model.graph.node if (each := _rewrite(node, graph))]
    if not rewrites:
        return graph
    replacement: dict[str, list[NodeProto]] = {node.output[0]: [] for each in rewrites for node in each.old}
    replacement |= {each.old[-1].output[0]: each.new for each in rewrites}
    model = ModelProto.FromString(graph.model.SerializeToString())
    del model.graph.node[:]
    model.graph.node.extend(new for node in graph.model.graph.node for new in replacement.get(node.output[0], [node]))
    model.graph.initializer.extend(constant for each in rewrites for constant in each.constants)
    rewritten = IndexedGraph(model)
    rewritten.integer_forms = {
        each.old[-1].output[0]: each.old for each in rewrites if any(n.op_type == "MatMulInteger" for n in each.old)
    }
    return rewritten


def _rewrite(node: NodeProto, graph: IndexedGraph) -> _Rewrite | None:
    if node.op_type in _INTEGER_PRODUCTS:
        return _integer_product(node, graph)
    if node.op_type == "MatMulNBits" and not any(node.input[_NBITS_BIAS_AT:]):
        return _packed_product(node, graph)
    if node.op_type == "Gather" and node.input[0] in graph.constants:
        return _integer_table(node, graph)
    return None


def _only_reader(node: NodeProto, op_type: str, graph: IndexedGraph) -> NodeProto | None:
    readers = graph.consumers[node.output[0]]
    return readers[0] if len(readers) == 1 and readers[0].op_type == op_type else None


def _other_maker(node: NodeProto, known: NodeProto, op_type: str, graph: IndexedGraph) -> NodeProto | None:
    """Return the node of this type that makes the input of `node` which does not come from `known`."""
    makers = (graph.producer.get(name) for name in node.input if name != known.output[0])
    return next((maker for maker in makers if maker and maker.op_type == op_type), None)


def _integer_product(node: NodeProto, graph: IndexedGraph) -> _Rewrite | None:
    """Rewrite a product of integers that is then cast to float and multiplied by its operands' two scales."""
    cast = _only_reader(node, "Cast", graph)
    scaled = cast and _only_reader(cast, "Mul", graph)
    scales = cast and scaled and _other_maker(scaled, cast, "Mul", graph)
    if not (cast and scaled and scales) or len(node.input) < 4:
        return None
    rewrite, operands = _Rewrite([], []), [f"{node.output[0]}/{side}" for side in ("left", "right")]
    for integers, zero_point, operand in zip(node.input[:2], node.input[2:], operands, strict=True):
        maker = graph.producer.get(integers)
        if maker and maker.op_type == DYNAMIC_QUANTIZE:
            # A copy for each product, since each can be left in float on its own.
            parts = [f"{operand}/{part}" for part in ("integers", "scale", "zero point")]
            rewrite.old.append(maker)
            rewrite.new.append(helper.make_node(DYNAMIC_QUANTIZE, maker.input, parts))
            rewrite.new.append(helper.make_node(DEQUANTIZE, parts, [operand]))
        elif integers in graph.constants and (scale := next(filter(graph.constants.get, scales.input), None)):
            axis = -1 if graph.array(scale).size > 1 else None
            rewrite.new.append(helper.make_node(DEQUANTIZE, [integers, scale, zero_point], [operand], axis=axis))
        else:
            return None
    rewrite.old += [scales, node, cast, scaled]
    biased = _only_reader(scaled, "Add", graph) if node.op_type == "ConvInteger" else None
    if biased and (bias := _other_maker(biased, scaled, "Reshape", graph)) and bias.input[0] in graph.constants:
        rewrite.old += [bias, biased]
        operands.append(bias.input[0])
    name = node.name.removesuffix("_quant")
    rewrite.new.append(helper.make_node(_INTEGER_PRODUCTS[node.op_type], operands, rewrite.old[-1].output, name))
    rewrite.new[-1].attribute.extend(node.attribute)
    return rewrite


def _integer_table(node: NodeProto, graph: IndexedGraph) -> _Rewrite | None:
    """Rewrite a Gather that takes rows from a table of integers, which are only then turned into floats."""
    if not (dequantize := _only_reader(node, DEQUANTIZE, graph)):
        return None
    table = helper.make_node(DEQUANTIZE, [node.input[0], *dequantize.input[1:]], [f"{node.output[0]}/table"])
    rows = helper.make_node("Gather", [*table.output, node.input[1]], dequantize.output, node.name)
    rows.attribute.extend(node.attribute)
    return _Rewrite([node, dequantize], [table, rows])


def _packed_product(node: NodeProto, graph: IndexedGraph) -> _Rewrite:
    """Rewrite a MatMulNBits. Multiplying the identity matrix by its weights makes ONNX Runtime unpack them."""
    exact = NodeProto.FromString(node.SerializeToString())
    del exact.attribute[:]
    exact.attribute.extend(each for each in node.attribute if each.name != "accuracy_level")
    rows, scales = next(each.i for each in node.attribute if each.name == "K"), graph.constants[node.input[2]]
    identity = np.eye(rows, dtype=helper.tensor_dtype_to_np_dtype(scales.data_type))
    model = graph.extract([exact], [helper.make_tensor_value_info(node.input[0], scales.data_type, None)], node.output)
    values, weights = f"{node.output[0]}/values", f"{node.output[0]}/weights"
    return _Rewrite(
        [node],
        [
            helper.make_node(UNPACKED, [values, node.input[2]], [weights]),
            helper.make_node("MatMul", [node.input[0], weights], node.output, node.name),
        ],
        [numpy_helper.from_array(CpuSession(model)({node.input[0]: identity})[node.output[0]], values)],
    )
