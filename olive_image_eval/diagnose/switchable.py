"""Builds a float model in which each rounding of the candidate can be switched on, so one session serves all probes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from olive_image_eval.diagnose.graph import DEQUANTIZE, DYNAMIC_QUANTIZE, Arrays, CpuSession
from olive_image_eval.diagnose.layers import Activation, LayeredModel, QuantizedLayer, Weight

# Its Q and DQ take 16-bit types at any opset, and the float model's may be older than the candidate's.
_CONTRIB = "com.microsoft"


class SwitchableModel:
    """The float model, with further inputs that replace its weights, round its activations, or add an error."""

    def __init__(self, layered: LayeredModel, disturbed: Iterable[str]) -> None:
        """Build the model. `disturbed` names the tensors of the float graph to which an error can be added."""
        self._matching = layered.matching
        self._original = layered.matching.original
        self._activations = {each.name: each for layer in layered.layers for each in layer.activations}
        self._weights = [weight for layer in layered.layers for weight in layer.weights]
        self._disturbed = set(disturbed)
        self._watched = list(dict.fromkeys(each.tensor for each in self._activations.values()))
        self._outputs = {
            f"rounded/{ours}" if ours in self._activations else theirs: theirs
            for ours, theirs in zip(layered.matching.quantized.outputs, self._original.outputs, strict=True)
        }
        self._all_float: Arrays = {
            **{_weight_name(weight): weight.exact for weight in self._weights},
            **{f"switch/{name}": np.array(False) for name in self._activations},
            **{f"error/{name}": np.zeros((), np.float32) for name in self._disturbed},
        }
        self._session = CpuSession(self._model())

    def outputs(self, feed: Arrays) -> Arrays:
        """Run the model, and return its outputs.

        `feed` holds the images, and what `round_weights`, `round_activations` or `disturb` returned.
        """
        values = self._session(self._all_float | feed, list(self._outputs))
        return {self._outputs[name]: value for name, value in values.items()}

    def activations(self, feed: Arrays) -> Arrays:
        """Run the model in float, and return the tensors that the candidate would round."""
        return self._session(self._all_float | feed, self._watched) if self._watched else {}

    def _model(self) -> ModelProto:
        original = self._original
        inputs = [value for value in original.model.graph.input if value.name in original.inputs]
        for name, value in self._all_float.items():
            shape = None if name.startswith("error/") else value.shape
            inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape))
        # ONNX Runtime sorts the nodes itself.
        nodes = [*self._rewired(), *map(self._switch, self._activations.values())]
        model = original.extract(nodes, inputs, [*self._outputs, *self._watched])
        model.functions.extend(original.model.functions)
        if all(opset.domain != _CONTRIB for opset in model.opset_import):
            model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
        return model

    def _rewired(self) -> list[NodeProto]:
        nodes = {node.output[0]: NodeProto.FromString(node.SerializeToString()) for node in self._original.nodes}
        for pair in self._matching.pairs:
            for at, name in enumerate(pair.quantized.input):
                if name in self._activations:
                    nodes[pair.original.output[0]].input[at] = f"rounded/{name}"
        for weight in self._weights:
            nodes[weight.pair.original.output[0]].input[weight.at] = _weight_name(weight)
        for name in self._disturbed:
            nodes[name].output[0] = f"exact/{name}"
        sums = [helper.make_node("Add", [f"exact/{name}", f"error/{name}"], [name]) for name in self._disturbed]
        return [*nodes.values(), *sums]

    def _switch(self, activation: Activation) -> NodeProto:
        name = activation.name
        steps, grids = _dynamic_steps(activation) if activation.route.is_dynamic else self._static_steps(activation)
        keep = helper.make_node("Identity", [activation.tensor], [f"kept/{name}"])
        return helper.make_node(
            "If",
            [f"switch/{name}"],
            [f"rounded/{name}"],
            then_branch=helper.make_graph(steps, "round", [], [ValueInfoProto(name=steps[-1].output[0])], grids),
            else_branch=helper.make_graph([keep], "keep", [], [ValueInfoProto(name=keep.output[0])]),
        )

    def _static_steps(self, activation: Activation) -> tuple[list[NodeProto], list[TensorProto]]:
        value = activation.unclipped
        steps: list[NodeProto] = []
        grids: list[TensorProto] = []
        for number, step in enumerate(activation.route.steps):
            prefix = f"step {number}/{activation.name}"
            constants = {f"{prefix}/{at}": each for at, each in enumerate(step.input[1:]) if each}
            for ours, theirs in constants.items():
                grids.append(TensorProto.FromString(self._matching.quantized.constants[theirs].SerializeToString()))
                grids[-1].name = ours
            steps.append(helper.make_node(step.op_type, [value, *constants], [prefix], domain=_CONTRIB))
            steps[-1].attribute.extend(each for each in step.attribute if each.name == "axis")
            value = prefix
        return steps, grids


def _dynamic_steps(activation: Activation) -> tuple[list[NodeProto], list[TensorProto]]:
    parts = [f"{part}/{activation.name}" for part in ("integers", "scale", "zero point")]
    quantize = helper.make_node(DYNAMIC_QUANTIZE, [activation.tensor], parts)
    return [quantize, helper.make_node(DEQUANTIZE, parts, [f"floats/{activation.name}"], domain=_CONTRIB)], []


def round_weights(layer: QuantizedLayer) -> Arrays:
    """Return the inputs of a `SwitchableModel` that give a layer its rounded weights."""
    return {_weight_name(weight): weight.rounded for weight in layer.weights}


def round_activations(layer: QuantizedLayer) -> Arrays:
    """Return the inputs of a `SwitchableModel` that switch on the rounding of a layer's activations."""
    return {f"switch/{activation.name}": np.array(True) for activation in layer.activations}


def disturb(tensor: str, error: NDArray[Any]) -> Arrays:
    """Return the input of a `SwitchableModel` that adds an error to a tensor."""
    return {f"error/{tensor}": error}


def _weight_name(weight: Weight) -> str:
    return f"weight {weight.at}/{weight.pair.original.output[0]}"
