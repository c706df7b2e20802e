"""What a graph says of its inputs and outputs, seen through the nodes that only change a tensor's form."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from olive_image_eval.facts import HEAVY_OPERATORS, Output
from olive_image_eval.runners.scales import Scale

_MOVES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Dropout", "If"}
_FORMS = _MOVES | {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "ZipMap"}
_WEIGHTED = (*HEAVY_OPERATORS, "Einsum", "Attention", "LinearClassifier", "LinearRegressor")
_RANKING = {"TopK", "ArgMax", "ArgMin"}
# After these, a place means a class again, or nothing of the ranking is left.
_UNRANKING = ("Reduce", "OneHot", "Scatter", "Equal", "Greater", "Less")
_ACTIVATIONS: dict[str, Literal["softmax", "sigmoid"]] = {"Softmax": "softmax", "Sigmoid": "sigmoid"}
# Which input of an integer operator is the scale of its result. The zero point follows it.
_RESULT_SCALE = {"QuantizeLinear": 1, "QLinearConcat": 0, "QGemm": 7}
_RESULT_SCALE |= {f"QLinear{name}": 6 for name in ("Conv", "MatMul", "Add", "Mul")}
_RESULT_SCALE |= {
    f"QLinear{name}": 3 for name in ("Softmax", "Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")
}


@dataclass(frozen=True)
class GraphOutput:
    """What the graph tells of one output. `Output` describes the first three fields."""

    activation: Literal["softmax", "sigmoid"] | None = None
    ranked: bool = False
    feeds: tuple[str, ...] = ()
    is_maximum: bool = False
    """It is the largest value along one axis, which is a pick among the classes if no other axis is left."""
    scale: Scale | None = None
    map_keys: tuple[str | int, ...] | None = None
    """For a ZipMap, its classes in the order of the scores."""

    def of(self, name: str, shape: tuple[int, ...] | None, dtype: str) -> Output:
        """Return the whole `Output`, given the shape and type that running the model showed."""
        is_picked = self.is_maximum and math.prod(shape or ()) == 1
        return Output(name, shape, dtype, self.activation, self.ranked or is_picked, self.feeds)


class GraphTracer:
    """Follows tensors through a graph, to tell what its inputs and outputs are."""

    def __init__(self, graph: GraphProto, constants: dict[str, TensorProto], folder: Path) -> None:
        self._constants, self._folder = constants, folder
        self._outputs = [value.name for value in graph.output]
        self._makers: dict[str, NodeProto] = {}
        self._users: dict[str, list[NodeProto]] = defaultdict(list)
        for node in _flattened(graph):
            self._makers |= dict.fromkeys(filter(None, node.output), node)
            for name in _data(node):
                self._users[name].append(node)
        self._varying = {value.name for value in graph.input} - set(constants)
        waiting = list(self._varying)
        while waiting:
            results = {name for node in self._users.get(waiting.pop(), ()) for name in node.output} - self._varying
            self._varying |= results
            waiting += results

    def outputs(self) -> dict[str, GraphOutput]:
        """Return what the graph tells of each of its outputs, by name."""
        ranked = {name for name in self._outputs if self._is_ranked(name)}
        heads = {name: self._head(name) for name in self._outputs}
        trunks = {name: self._trunk(heads[name]) for name in self._outputs} if len(heads) > 1 else {}
        described = {}
        for name, head in heads.items():
            last, maker = self._maker(name, _FORMS), self._maker(name, _MOVES)
            activation = _ACTIVATIONS.get(last.op_type.removeprefix("QLinear"))
            # Where the graph ranks other scores than these, it has said which ones are its answer.
            feeds = tuple(
                other
                for other, trunk in trunks.items()
                if other != name and (head & trunk or (other in ranked and not head & heads[other]))
            )
            largest = self._maker(name, _FORMS | {"Sigmoid", "Exp"})
            described[name] = GraphOutput(
                activation,
                name in ranked,
                feeds,
                is_maximum=largest.op_type == "ReduceMax" and len(self._axes(largest)) < 2,
                scale=self._scale(maker, _RESULT_SCALE[maker.op_type]) if maker.op_type in _RESULT_SCALE else None,
                map_keys=_map_keys(maker) if maker.op_type == "ZipMap" else None,
            )
        return described

    def input_scale(self, name: str) -> Scale | None:
        """Return the scale of an integer input that the graph dequantizes, or hands to an integer operator."""
        name, user = self._user(name, _MOVES | {"Pad", "MaxPool"})
        if user.op_type.startswith(("DequantizeLinear", "QLinear", "QGemm")) and user.op_type != "QLinearConcat":
            return self._scale(user, list(user.input).index(name) + 1)
        return None

    def input_factor(self, name: str) -> float:
        """Return the number by which the graph first multiplies an input, as Keras' Rescaling does."""
        _, user = self._user(name, _FORMS | {"Add", "Sub"})
        values = (
            [each for each in map(self._value, user.input[:2]) if each is not None]
            if user.op_type in ("Mul", "Div")
            else []
        )
        factor = float(values[0].mean()) if values else 1.0
        return 1 / factor if user.op_type == "Div" and factor else factor

    def input_reshape(self, name: str) -> tuple[int, ...] | None:
        """Return the shape that the graph gives an input before it uses it, if it reshapes it."""
        _, user = self._user(
            name, {"Identity", "Cast", "QuantizeLinear", "DequantizeLinear", "Mul", "Div", "Add", "Sub"}
        )
        shape = self._value(user.input[1]) if user.op_type == "Reshape" and len(user.input) > 1 else None
        return None if shape is None else tuple(shape.tolist())

    def _maker(self, name: str, through: set[str]) -> NodeProto:
        """The node that makes the tensor, passing over some kinds. An empty node stands for none."""
        for _ in self._makers:  # Bounded, because a damaged graph may hold a cycle.
            node = self._makers.get(name, NodeProto())
            if node.op_type not in through or not node.input:
                return node
            name = node.input[0]
        return NodeProto()

    def _user(self, name: str, through: set[str]) -> tuple[str, NodeProto]:
        """The first node that uses the tensor, passing over some kinds, and the name by which it does."""
        for _ in self._makers:
            node = next(iter(self._users.get(name, ())), NodeProto())
            if node.op_type not in through or not node.output:
                return name, node
            name = node.output[0]
        return name, NodeProto()

    def _upstream(self, names: set[str], stops: Callable[[NodeProto], bool]) -> set[str]:
        """These tensors and those that they are computed from, as far back as the results of the nodes that stop it."""
        found, waiting = set(names), list(names)
        while waiting:
            node = self._makers.get(waiting.pop())
            if node is not None and not stops(node):
                waiting += set(_data(node)) - found
                found.update(_data(node))
        return found

    def _head(self, name: str) -> set[str]:
        """The output, and what it is computed from after the last weights. Constants are no part of it."""
        return self._upstream({name}, _is_weighted) & self._varying

    def _trunk(self, head: set[str]) -> set[str]:
        last_layers = [self._makers[name] for name in head if name in self._makers and _is_weighted(self._makers[name])]
        return self._upstream({name for node in last_layers for name in _data(node)}, lambda _: False)

    def _is_ranked(self, name: str) -> bool:
        tensors = self._upstream({name}, lambda node: _is_weighted(node) or node.op_type.startswith(_UNRANKING))
        return any(self._makers[each].op_type in _RANKING for each in tensors if each in self._makers)

    def _value(self, name: str) -> NDArray[Any] | None:
        if name not in self._constants:
            return None
        # A copy, because reading external data writes it into the tensor.
        return numpy_helper.to_array(
            TensorProto.FromString(self._constants[name].SerializeToString()), str(self._folder)
        )

    def _axes(self, node: NodeProto) -> list[int]:
        given = self._value(node.input[1]) if len(node.input) > 1 else None
        return list(_attribute(node, "axes", [])) if given is None else given.ravel().tolist()

    def _scale(self, node: NodeProto, place: int) -> Scale | None:
        step_name, zero_name = [*node.input[place : place + 2], "", ""][:2]
        step, zero = self._value(step_name), self._value(zero_name) if zero_name else np.zeros(1)
        if step is None or zero is None or not all(math.isfinite(each) and each > 0 for each in step.ravel().tolist()):
            return None
        return Scale(tuple(step.ravel().tolist()), tuple(map(int, zero.ravel())), _attribute(node, "axis", 1))


def _flattened(graph: GraphProto) -> Iterator[NodeProto]:
    """With the nodes of branches and loops. A node that holds graphs is made from their outputs."""
    for node in graph.node:
        inner = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        for each in inner:
            yield from _flattened(each)
        if node.op_type == "If":
            for place, name in enumerate(node.output):
                yield helper.make_node(
                    "If", [value.name for each in inner for value in each.output[place : place + 1]], [name]
                )
        elif inner:
            yield helper.make_node(
                node.op_type, [*node.input, *(value.name for each in inner for value in each.output)], node.output
            )
        else:
            yield node


def _data(node: NodeProto) -> list[str]:
    """The inputs whose values reach the result, as opposed to its shape or its scale."""
    if node.op_type in ("Shape", "Size"):
        return []
    return list(filter(None, node.input[:1] if node.op_type in _FORMS - {"If"} else node.input))


def _is_weighted(node: NodeProto) -> bool:
    return any(part in node.op_type for part in _WEIGHTED)


def _attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def _map_keys(node: NodeProto) -> tuple[str | int, ...]:
    names = [name.decode(errors="replace") for name in _attribute(node, "classlabels_strings", [])]
    return tuple(names or _attribute(node, "classlabels_int64s", []))
