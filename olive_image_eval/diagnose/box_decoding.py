"""Finds the nodes of a detector that must stay out of int8.

After its last convolution or normalization, a detector turns features into boxes and scores. These nodes hold few
weights, and 8 bits are too few for their values: a coordinate needs a step of under a pixel, and where boxes and scores
are joined into one tensor, every score is rounded to 0.
"""

from collections.abc import Mapping

from onnx import GraphProto, NodeProto

DENSE_OPS = ("MatMul", "Gemm")
Shapes = Mapping[str, tuple[int, ...] | None]
"""The shape of each tensor that does not depend on the image, or None where that is not known."""

_FEATURES = ("Conv", "ConvTranspose", "LayerNormalization", "BatchNormalization", "GroupNormalization")
_MOVES = ("Reshape", "Transpose", "Split", "Slice")


def decoding_nodes(graph: GraphProto, constants: Shapes) -> list[NodeProto]:
    """Return the nodes between a detector's features and its outputs, dense heads included, in the graph's order."""
    producer = {name: node for node in graph.node for name in node.output if name}
    found, waiting = set(), [each.name for each in graph.output]
    while waiting:
        name = waiting.pop()
        node = producer.get(name)
        if node and name not in constants and node.output[0] not in found and not _gives_features(node, producer):
            found.add(node.output[0])
            waiting += node.input
    return [node for node in graph.node if node.output[0] in found]


def narrowing_layers(graph: GraphProto, constants: Shapes) -> list[NodeProto]:
    """Return the dense layers with fewer outputs than inputs, such as the second one of a transformer's MLP.

    Their input has outliers, beside which 8 bits leave too few steps for the other values.
    """

    def narrows(node: NodeProto) -> bool:
        shape = constants.get(node.input[1]) or ()
        is_transposed = any(each.name == "transB" and each.i for each in node.attribute)
        return len(shape) == 2 and shape[is_transposed] > shape[not is_transposed]

    return [node for node in graph.node if node.op_type in DENSE_OPS and narrows(node)]


def computed_by(name: str, producer: Mapping[str, NodeProto]) -> str | None:
    """Return the operator that computed a tensor's values, looking through those that only rearrange them."""
    node = producer.get(name)
    return computed_by(node.input[0], producer) if node and node.op_type in _MOVES else node and node.op_type


def _gives_features(node: NodeProto, producer: Mapping[str, NodeProto]) -> bool:
    if node.op_type == "Div":  # Before opset 17, a layer normalization is spelled out.
        return computed_by(node.input[1], producer) == "Sqrt"
    # YOLO takes the expected value of a distribution over distances with a fixed convolution.
    is_expectation = node.op_type == "Conv" and computed_by(node.input[0], producer) == "Softmax"
    return node.op_type == "Shape" or (node.op_type in _FEATURES and not is_expectation)
