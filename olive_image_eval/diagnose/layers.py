"""Splits a quantized model into layers, each with the weights and the activations that it rounds.

A layer owns its weights. In a static model it also owns the rounding of its output, and every repetition of that
rounding. In a dynamic model it owns the rounding of its input.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from olive_image_eval.diagnose.graph import (
    DEQUANTIZE,
    DYNAMIC_QUANTIZE,
    UNPACKED,
    Arrays,
    CpuSession,
    IndexedGraph,
    Route,
)
from olive_image_eval.diagnose.matching import Matching, MismatchError, NodePair, match
from olive_image_eval.diagnose.opaque import opaque_operators
from olive_image_eval.diagnose.preparation import float_forms, node_name, origin_of, without_gemm
from olive_image_eval.diagnose.qdq_form import as_qdq
from olive_image_eval.errors import EvalError
from olive_image_eval.runners.onnx.model_file import ModelFile

_QUANTIZE_AGAIN = 'Quantize it with OnnxDynamicQuantization, or OnnxStaticQuantization and "quant_format": "QDQ".'
LARGEST_GRAPH = 2 * 10**9
_VALUES_COMPARED = 100_000
_ALIKE = 0.9
"""The least cosine between a weight tensor and its rounded copy. The weights of two separate trainings have a cosine of
about 0."""


@dataclass(frozen=True)
class Weight:
    """A quantized constant of a node, with its `exact` values from the float model and its `rounded` ones."""

    pair: NodePair
    at: int
    """Its index among the node's inputs."""
    route: Route
    exact: NDArray[Any]
    rounded: NDArray[Any]


@dataclass(frozen=True)
class Activation:
    """A computed tensor that the quantized model rounds."""

    tensor: str
    """Its name in the float graph."""
    unclipped: str
    """The name of the same tensor before any Relu or Clip that the quantizer dropped."""
    route: Route

    @property
    def name(self) -> str:
        """The name of the rounded tensor in the quantized graph."""
        return str(self.route.steps[-1].output[0])


@dataclass(eq=False)
class QuantizedLayer:
    """A node of the reference, with all weights and activations whose rounding counts as its doing."""

    name: str
    op_type: str
    weights: list[Weight] = field(default_factory=list)
    activations: list[Activation] = field(default_factory=list)


@dataclass(frozen=True)
class LayeredModel:
    """The layers of a quantized model, and the matching of its graph with the float one."""

    matching: Matching
    layers: list[QuantizedLayer]


def split_into_layers(
    reference: ModelFile, candidate: ModelFile, forms: Callable[[IndexedGraph], Iterable[IndexedGraph]] | None = None
) -> LayeredModel:
    """Match the candidate's graph with the reference's, and return its layers, without running either model.

    It raises EvalError unless the candidate is the reference in QDQ, dynamic or weight-only form. `forms` takes the
    reference's graph, and gives the graphs that the quantizer may have been handed in its place.
    """
    if reference.quantized:
        raise EvalError(f"The reference {reference.path} is quantized. Give the float model first, then the other.")
    if reference.size_bytes >= LARGEST_GRAPH:
        raise EvalError(
            f"{reference.path} is over 2 GB, the most that one ONNX graph can hold while it is taken apart."
        )
    quantized, original = _load_qdq(candidate), IndexedGraph.load(reference.path)
    for form in forms(original) if forms else float_forms(original, is_dynamic=candidate.batch_dependent):
        try:
            return _layered(match(quantized, without_gemm(form) if candidate.batch_dependent else form), original)
        except MismatchError as error:
            reason = str(error)
    raise EvalError(
        f"The graph of {candidate.path} does not match the reference {reference.path}: {reason}. "
        "Give the float model that went into the quantizer."
    )


def _load_qdq(candidate: ModelFile) -> IndexedGraph:
    if not candidate.quantized:
        raise EvalError(f"{candidate.path} is not a QDQ model: nothing in it is quantized. {_QUANTIZE_AGAIN}")
    graph = as_qdq(IndexedGraph.load(candidate.path))
    kinds = opaque_operators(candidate) or sorted({node.op_type for node in graph.nodes if _computes_in_integers(node)})
    if kinds or not graph.steps:
        has = ", ".join(kinds) or "no QuantizeLinear and DequantizeLinear pairs in its main graph"
        raise EvalError(
            f"{candidate.path} is not a QDQ model, and cannot be read as one: it has {has}. {_QUANTIZE_AGAIN}"
        )
    return graph


def _computes_in_integers(node: NodeProto) -> bool:
    return node.op_type in (DYNAMIC_QUANTIZE, "MatMulNBits") or "Integer" in node.op_type


def _layered(matching: Matching, reference: IndexedGraph) -> LayeredModel:
    layers: dict[str, QuantizedLayer] = {}

    def layer_of(pair: NodePair) -> QuantizedLayer:
        origin = origin_of(pair.original, matching.original, reference)
        return layers.setdefault(origin.output[0], QuantizedLayer(node_name(origin), origin.op_type))

    _require_same_float_weights(matching)
    for weight in _weights(matching):
        layer_of(weight.pair).weights.append(weight)
    makers = {name: pair for pair in matching.pairs for name in pair.quantized.output}
    for route in _activation_routes(matching):
        maker, tensor = makers.get(route.source), matching.tensors[route.source]
        unclipped = maker.original.output[0] if maker and maker.dropped else tensor
        layer_of(_owner(route, makers, matching.quantized)).activations.append(Activation(tensor, unclipped, route))
    return LayeredModel(matching, list(layers.values()))


def _require_same_float_weights(matching: Matching) -> None:
    """Raise MismatchError if weights that are not quantized differ between the models.

    No probe would find that difference, so its damage would be blamed on other layers.
    """
    quantized, original = matching.quantized, matching.original
    for pair in matching.pairs:
        for ours, theirs in zip(pair.quantized.input, pair.original.input, strict=False):
            if ours in quantized.constants and theirs in original.constants:
                a, b = quantized.array(ours), original.array(theirs)
                if a.ndim > 1 and a.shape == b.shape and not np.allclose(a, b, rtol=1e-3, atol=1e-6):
                    raise MismatchError(f"the float weights of {node_name(pair.quantized)!r} hold other values")


def _weights(matching: Matching) -> list[Weight]:
    quantized = matching.quantized
    found = [
        (pair, at, route)
        for pair in matching.pairs
        for at, route in enumerate(map(quantized.route, pair.quantized.input))
        if route.steps and route.source in quantized.constants
    ]
    rounded = _dequantized([route for _, _, route in found], quantized)
    weights = [
        Weight(pair, at, route, matching.original.array(pair.original.input[at]), rounded[pair.quantized.input[at]])
        for pair, at, route in found
    ]
    alike = [_cosine(each.exact, each.rounded) > _ALIKE for each in weights if each.exact.ndim > 1 and each.exact.any()]
    if 2 * sum(alike) < len(alike):
        raise MismatchError(f"{len(alike) - sum(alike)} of its {len(alike)} weight tensors hold other values")
    return weights


def _dequantized(routes: list[Route], quantized: IndexedGraph) -> Arrays:
    known = {
        each.steps[0].output[0]: quantized.array(each.source) for each in routes if each.steps[0].op_type == UNPACKED
    }
    if not (routes := [route for route in routes if route.steps[0].op_type != UNPACKED]):
        return known
    steps = [step for route in routes for step in route.steps]
    model = quantized.extract(steps, [], [route.steps[-1].output[0] for route in routes])
    return known | CpuSession(model, {"graph_optimization_level": "disable_all"})({})


def _cosine(first: NDArray[Any], second: NDArray[Any]) -> float:
    a, b = (each.ravel()[:_VALUES_COMPARED].astype(np.float64) for each in (first, second))
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), np.finfo(np.float64).tiny))


def _activation_routes(matching: Matching) -> list[Route]:
    read = [*(name for pair in matching.pairs for name in pair.quantized.input), *matching.quantized.outputs]
    routes = map(matching.quantized.route, dict.fromkeys(read))
    return [route for route in routes if route.steps and route.source in matching.tensors]


def _owner(route: Route, makers: dict[str, NodePair], quantized: IndexedGraph) -> NodePair:
    """Return the node whose layer owns the rounding on this route.

    A MaxPool or a Reshape only repeats the rounding of its input, so the node before it is the owner. The rounding of
    the model's input belongs to its first reader.
    """
    if route.is_dynamic:
        return makers[quantized.consumers[route.steps[-1].output[0]][0].output[0]]
    if route.source not in makers:
        readers = quantized.readers(route.source) or quantized.nodes
        return makers[readers[0].output[0]]
    maker = makers[route.source]
    rounded = [each for each in map(quantized.route, maker.quantized.input) if each.steps]
    repeats = len(rounded) == 1 and rounded[0].source not in quantized.constants
    if repeats and all(map(np.array_equal, grid(rounded[0].steps[-1], quantized), grid(route.steps[0], quantized))):
        return _owner(rounded[0], makers, quantized)
    return maker


def grid(step: NodeProto, quantized: IndexedGraph) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the scale and the zero point of a Q or DQ node."""
    if len(step.input) > 2 and step.input[2]:
        return quantized.array(step.input[1]), quantized.array(step.input[2])
    is_weight = step.op_type in (DEQUANTIZE, UNPACKED) and step.input[0] in quantized.constants
    return quantized.array(step.input[1]), np.zeros((), quantized.array(step.input[0]).dtype if is_weight else np.uint8)
