"""Puts float weights back into a weight-only model.

Each layer of such a model is rounded on its own, so the result is what its quantizer would have made with those layers
excluded, whichever quantizer that was.
"""

from pathlib import Path

import onnx
from onnx import GraphProto, numpy_helper

from olive_image_eval.diagnose.graph import IndexedGraph
from olive_image_eval.diagnose.layers import LayeredModel
from olive_image_eval.diagnose.settings import Settings
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model


class WeightRestorer:
    """Makes the trials of a weight-only model. `repair` uses it in place of a `Quantizer`."""

    def __init__(self, candidate: ModelFile, layered: LayeredModel, folder: Path) -> None:
        self._candidate, self._layered, self._folder = candidate, layered, folder

    def quantize(self, settings: Settings, name: str) -> ModelFile:
        """Return a copy of the candidate in which the nodes of `nodes_to_exclude` have their float weights."""
        graph, excluded = IndexedGraph.load(self._candidate.path), settings.get("nodes_to_exclude") or ()
        for weight in (each for layer in self._layered.layers for each in layer.weights):
            if weight.pair.original.name in excluded:
                node = graph.producer[weight.pair.quantized.output[0]]
                if node.op_type == "MatMulNBits":
                    node.op_type, node.domain = "MatMul", ""
                    del node.input[2:], node.attribute[:]
                node.input[weight.at] = f"{node.output[0]}/float {weight.at}"
                graph.model.graph.initializer.append(numpy_helper.from_array(weight.exact, node.input[weight.at]))
        _drop_no_longer_read(graph.model.graph, was_read={*graph.consumers})
        onnx.save(graph.model, self._folder / f"{name}.onnx")
        return inspect_model(self._folder / f"{name}.onnx")

    def layers_of(self, model: ModelFile) -> LayeredModel:
        """Return the candidate's layers. The search ranks only the trial in which no layer is restored."""
        return self._layered


def _drop_no_longer_read(graph: GraphProto, was_read: set[str]) -> None:
    unread = was_read - {name for node in graph.node for name in node.input} - {value.name for value in graph.output}
    if dead := [node for node in graph.node if unread.issuperset(node.output)]:
        for node in dead:
            graph.node.remove(node)
        _drop_no_longer_read(graph, was_read)
        return
    for holder in (graph.initializer, graph.input, graph.value_info):
        for at in reversed([at for at, each in enumerate(holder) if each.name in unread]):
            del holder[at]
