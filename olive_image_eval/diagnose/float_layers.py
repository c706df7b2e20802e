"""Chooses the layers to leave in float, and writes that choice into the quantizer's settings."""

from dataclasses import dataclass

from olive_image_eval.diagnose.layers import LayeredModel, QuantizedLayer
from olive_image_eval.diagnose.settings import Settings
from olive_image_eval.facts import Layer
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.quantization import MIN_QUANTIZED_SHARE

UNNAMED_NODES = "Nodes without names cannot be kept in float. Export the model with names."


@dataclass(frozen=True)
class FloatLayer:
    """A layer that can be left in float, with its share of the model's error."""

    name: str
    damage: float
    nodes: list[str]
    """The names that `nodes_to_exclude` must list to leave it in float."""


def worst_first(
    ranking: list[tuple[QuantizedLayer, Layer]], layered: LayeredModel, model: ModelFile, warnings: list[str]
) -> list[FloatLayer]:
    """Return the layers of `model` that may stay in float, the worst first.

    The list ends before too few quantized weights would be left. A layer whose nodes have no names is passed over, with
    a sentence added to `warnings`.
    """
    quantized = [weight for layer in layered.layers for weight in layer.weights]
    share_of_one = (model.quantized_share or 0) / (sum(weight.exact.size for weight in quantized) or 1)
    worst = []
    for layer, described in ranking:
        nodes = _nodes_for_float(layer, layered)
        if not all(nodes):
            warnings.append(UNNAMED_NODES)
            continue
        quantized = [weight for weight in quantized if weight.pair.original.name not in nodes]
        if share_of_one * sum(weight.exact.size for weight in quantized) < MIN_QUANTIZED_SHARE:
            break
        worst.append(FloatLayer(layer.name, described.damage, nodes))
    return worst


def in_float(settings: Settings, layers: list[FloatLayer]) -> Settings:
    """Return a copy of a quantization pass's settings that leaves these layers in float."""
    names = [*(settings.get("nodes_to_exclude") or []), *(node for layer in layers for node in layer.nodes)]
    return {**settings, "nodes_to_exclude": list(dict.fromkeys(names))}


def _nodes_for_float(layer: QuantizedLayer, layered: LayeredModel) -> list[str]:
    """Return the nodes to exclude for a layer. In a static model, the readers of its output are among them.

    They would round it again, and ONNX Runtime quantizes a float Conv or Gemm that lies between a DQ and a Q node when
    it loads the model.
    """
    quantized = layered.matching.quantized
    sources = [each.route.source for each in layer.activations if not each.route.is_dynamic]
    wanted = {
        *(weight.pair.quantized.output[0] for weight in layer.weights),
        *(quantized.consumers[each.name][0].output[0] for each in layer.activations if each.route.is_dynamic),
        *(quantized.producer[source].output[0] for source in sources if source in quantized.producer),
        *(reader.output[0] for source in sources for reader in quantized.readers(source)),
    }
    chosen = [pair for pair in layered.matching.pairs if pair.quantized.output[0] in wanted]
    return [node.name for pair in chosen for node in (pair.original, *pair.dropped)]
