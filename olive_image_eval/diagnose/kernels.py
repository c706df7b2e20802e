"""Measures the error that saturation adds to each layer.

On an x86 CPU without VNNI, sums of int8 products can overflow. The error is the output of the layer's integer kernel as
this CPU runs it, minus that of ONNX Runtime's slower kernel, which cannot overflow.
"""

import numpy as np
from onnx import TensorProto, helper

from olive_image_eval.diagnose.graph import Arrays, CpuSession
from olive_image_eval.diagnose.layers import LayeredModel, QuantizedLayer, Weight, grid
from olive_image_eval.facts import HEAVY_OPERATORS


class Kernels:
    """The integer kernels of all layers that can saturate, side by side in one model.

    Each is fed the input that it has in the float model. Unless the CPU `saturates`, there are none.
    """

    def __init__(self, layered: LayeredModel, saturates: bool) -> None:
        self._layered = layered
        self.tensors: dict[QuantizedLayer, str] = {}
        """For each layer that can saturate, the name of its output in the float graph."""
        self._inputs: dict[str, str] = {}
        self._outputs: dict[str, str] = {}
        quantized, tensors = layered.matching.quantized, layered.matching.tensors
        rounding = {each.route.source: each.route for layer in layered.layers for each in layer.activations}
        nodes = []
        for layer in layered.layers if saturates else []:
            for weight in filter(self._can_saturate, layer.weights):
                node = weight.pair.quantized
                routes = [quantized.route(name) for name in node.input]
                after = rounding[node.output[0]].steps if node.output[0] in rounding else ()
                # Each layer gets copies of its own, or it would read the one before it and not the float input.
                own = {routes[0].source: f"input/{node.output[0]}"}
                fused = [*(step for route in routes for step in route.steps), node, *after]
                for each in quantized.integer_forms.get(node.output[0], fused):
                    own |= {name: f"{node.output[0]}/{name}" for name in each.output}
                    reads, writes = ([own.get(name, name) for name in names] for names in (each.input, each.output))
                    nodes.append(helper.make_node(each.op_type, reads, writes, domain=each.domain))
                    nodes[-1].attribute.extend(each.attribute)
                self._inputs[own[routes[0].source]] = tensors[routes[0].source]
                self.tensors[layer] = self._outputs[nodes[-1].output[0]] = tensors[node.output[0]]
        if nodes:
            inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self._inputs]
            model = quantized.extract(nodes, inputs, self._outputs)
            self._real, self._exact = CpuSession(model), CpuSession(model, {"session.x64quantprecision": "1"})

    def _can_saturate(self, weight: Weight) -> bool:
        node, quantized = weight.pair.quantized, self._layered.matching.quantized
        if node.op_type not in HEAVY_OPERATORS or weight.at != 1 or weight.exact.dtype != np.float32:
            return False
        first, *others = map(quantized.route, filter(None, node.input))
        if first.is_dynamic and node.output[0] not in quantized.integer_forms:
            return False  # ConvInteger has no exact kernel to be held against.
        has_input = bool(first.steps) and first.source not in quantized.constants
        is_int8 = grid(weight.route.steps[-1], quantized)[1].dtype == np.int8
        return has_input and is_int8 and all(route.source in quantized.constants for route in others)

    def errors(self, activations: Arrays) -> Arrays:
        """Return each layer's saturation error on these float activations, by the name of its float output."""
        feed = {ours: activations[theirs] for ours, theirs in self._inputs.items()}
        real, exact = self._real(feed), self._exact(feed)
        return {theirs: real[ours] - exact[ours] for ours, theirs in self._outputs.items()}
