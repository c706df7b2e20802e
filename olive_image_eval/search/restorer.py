"""Puts float weights back into a weight-only model.

Each layer of such a model is rounded on its own, so the result is what its quantizer would have made with those layers
excluded, whichever quantizer that was.
"""

from pathlib import Path

import onnx
from onnx import GraphProto, numpy_helper

from olive_image_eval.diagnose.graph import IndexedGraph
from olive_image_eval.diagnose.graph_needs import Passes
from olive_image_eval.diagnose.layers import LayeredModel
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.search.quantizer import MODEL, Quantizer, TrialFolder
from olive_image_eval.search.settings import QUANTIZE


class WeightRestorer(Quantizer):
    """Makes the trials of a weight-only model: copies in which the nodes of `nodes_to_exclude` have float weights."""

    def __init__(
        self,
        reference: ModelFile,
        folder: TrialFolder,
        metadata: dict[str, str | None],
        candidate: ModelFile,
        layered: LayeredModel,
    ) -> None:
        super().__init__(reference, folder, metadata)
        self._candidate, self._layered = candidate, layered

    def with_node_names(self, passes: Passes) -> Passes:
        """Return the passes as they are. The candidate was made without further ones, so it has the names it has."""
        return passes

    def layers_of(self, model: ModelFile, passes: Passes) -> LayeredModel:
        """Return the candidate's layers. The search ranks only the trial in which no layer is restored."""
        return self._layered

    def _write(self, passes: Passes, folder: Path) -> Path:
        graph, excluded = IndexedGraph.load(self._candidate.path), passes[QUANTIZE].get("nodes_to_exclude") or ()
        for weight in (each for layer in self._layered.layers for each in layer.weights):
            if weight.pair.original.name in excluded:
                node = graph.producer[weight.pair.quantized.output[0]]
                if node.op_type == "MatMulNBits":
                    node.op_type, node.domain = "MatMul", ""
                    del node.input[2:], node.attribute[:]
                node.input[weight.at] = f"{node.output[0]}/float {weight.at}"
                graph.model.graph.initializer.append(numpy_helper.from_array(weight.exact, node.input[weight.at]))
        _drop_no_longer_read(graph.model.graph, was_read={*graph.consumers})
        onnx.save(graph.model, folder / MODEL)
        return folder / MODEL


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
