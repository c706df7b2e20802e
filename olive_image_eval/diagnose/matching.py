"""Pairs each node of a QDQ graph with its float form by its place in the graph, since names may be lost or absent."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from olive_image_eval.diagnose.graph import QUANTIZE, IndexedGraph

# A quantizer drops these where the range of the integers does their work.
_DROPPED = ("Relu", "Clip")
_Place = tuple[str, tuple[tuple[int, str], ...]]


class MismatchError(Exception):
    """The quantized graph was not made from the float one. The message says where they differ."""


@dataclass(frozen=True)
class NodePair:
    """A node of the quantized graph, and the node of the float graph that it was made from."""

    quantized: NodeProto
    original: NodeProto
    dropped: tuple[NodeProto, ...]
    """The activation functions after `original` that the quantized graph lacks."""


@dataclass
class Matching:
    """Which nodes and tensors of a quantized graph correspond to which of the float graph."""

    quantized: IndexedGraph
    original: IndexedGraph
    pairs: list[NodePair] = field(default_factory=list)
    tensors: dict[str, str] = field(default_factory=dict)
    """For each computed tensor of the quantized graph, the name of the float graph's tensor that it stands for."""


def match(quantized: IndexedGraph, original: IndexedGraph) -> Matching:
    """Pair each computing node of the quantized graph with one of the float graph, or raise MismatchError."""
    if (len(quantized.inputs), len(quantized.outputs)) != (len(original.inputs), len(original.outputs)):
        raise MismatchError("they differ in the number of inputs or outputs")
    matching = Matching(quantized, original, tensors=dict(zip(quantized.inputs, original.inputs, strict=True)))
    free: dict[_Place, list[NodeProto]] = defaultdict(list)
    for node in original.nodes:
        free[_place(node, list(node.input), original)].append(node)
    for node in quantized.nodes:
        sources = [quantized.route(name).source for name in node.input]
        reads = ["" if name in quantized.constants else matching.tensors.get(name, name) for name in sources]
        peers = free[_place(node, reads, original)]
        counterpart = _closest(node, [peer for peer in peers if _fits(node, peer, matching)], matching)
        peers.remove(counterpart)
        dropped = _dropped_after(node, counterpart, matching)
        matching.pairs.append(NodePair(node, counterpart, dropped))
        matching.tensors.update(zip(node.output, (dropped[-1] if dropped else counterpart).output, strict=False))
    for ours, theirs in zip(quantized.outputs, original.outputs, strict=True):
        if matching.tensors.get(quantized.route(ours).source) != theirs:
            raise MismatchError(f"they compute the output {theirs!r} differently")
    return matching


def _place(node: NodeProto, reads: list[str], original: IndexedGraph) -> _Place:
    """Return what identifies a node's place in the float graph: its operator, and the computed tensors it reads."""
    return node.op_type, tuple((at, name) for at, name in enumerate(reads) if name and name not in original.constants)


def _fits(node: NodeProto, peer: NodeProto, matching: Matching) -> bool:
    """Return whether two nodes have the same integer attributes, and weights of the same shapes."""
    theirs = {attribute.name: (attribute.i, list(attribute.ints)) for attribute in peer.attribute}
    if any(theirs.get(each.name, (each.i, list(each.ints))) != (each.i, list(each.ints)) for each in node.attribute):
        return False
    for at, route in enumerate(map(matching.quantized.route, node.input)):
        if route.steps and route.source in matching.quantized.constants:
            weight = matching.original.constants.get(peer.input[at]) if at < len(peer.input) else None
            if weight is None or weight.dims != matching.quantized.constants[route.source].dims:
                return False
    return True


def _closest(node: NodeProto, peers: list[NodeProto], matching: Matching) -> NodeProto:
    """Return the peer that is most like a node. There are several for a transformer's query, key and value."""
    if not peers:
        name = node.name or node.output[0]
        raise MismatchError(f"the reference has no {node.op_type} with the inputs and the shape of {name!r}")
    if len(peers) == 1:
        return peers[0]
    return max(peers, key=lambda peer: (_similarity(node, peer, matching), peer.output == node.output))


def _similarity(node: NodeProto, peer: NodeProto, matching: Matching) -> float:
    """Return how alike two nodes' constants are, plus 1 if the nodes have the same name.

    A float constant scores the share of its values that lie on the same side of the median in both nodes. An integer
    constant scores the share that are equal.
    """
    shares = [0.0]
    for ours, theirs in zip((matching.quantized.route(name).source for name in node.input), peer.input, strict=False):
        if ours in matching.quantized.constants and theirs in matching.original.constants:
            a, b = matching.quantized.array(ours).astype(float), matching.original.array(theirs)
            if a.shape == b.shape and a.size:
                # Blocks of 4-bit weights have scales of either sign, which leaves only the sizes alike.
                sides = max(_same_side(a, b), _same_side(np.abs(a), np.abs(b)))
                shares.append(sides if b.dtype.kind == "f" else float(np.mean(a == b)))
    return sum(shares) + bool(node.name and node.name == peer.name)


def _same_side(first: NDArray[Any], second: NDArray[Any]) -> float:
    return float(np.mean((first > np.median(first)) == (second > np.median(second))))


def _dropped_after(node: NodeProto, counterpart: NodeProto, matching: Matching) -> tuple[NodeProto, ...]:
    if not any(reader.op_type == QUANTIZE for reader in matching.quantized.consumers[node.output[0]]):
        return ()
    kept = {reader.op_type for reader in matching.quantized.readers(node.output[0])}
    dropped: list[NodeProto] = []
    while len(after := matching.original.consumers[counterpart.output[0]]) == 1 and after[0].op_type in _DROPPED:
        if after[0].op_type in kept or counterpart.output[0] in matching.original.outputs:
            break
        counterpart = after[0]
        dropped.append(counterpart)
    return tuple(dropped)
