"""Chooses the layers to leave in float, and writes that choice into the quantizer's settings."""

from collections.abc import Container
from dataclasses import dataclass

from olive_image_eval.diagnose.layers import LayeredModel, QuantizedLayer
from olive_image_eval.diagnose.settings import Settings
from olive_image_eval.facts import Layer
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.quantization import MIN_QUANTIZED_SHARE


@dataclass(frozen=True)
class FloatLayer:
    """A layer that can be left in float, with its share of the model's error."""

    name: str
    damage: float
    nodes: list[str]
    """The names that `nodes_to_exclude` must list to leave it in float."""


def worst_first(
    ranking: list[tuple[QuantizedLayer, Layer]], layered: LayeredModel, model: ModelFile, *, by_size: bool
) -> list[FloatLayer]:
    """Return the layers of `model` that may stay in float, the worst first.

    With `by_size`, a layer with many weights must do more damage to earn its place, since they grow fourfold. The list
    ends before too few quantized weights would be left.
    """
    quantized = [weight for layer in layered.layers for weight in layer.weights]
    total = sum(weight.exact.size for weight in quantized) or 1
    layers = [FloatLayer(layer.name, found.damage, _nodes_for_float(layer, layered)) for layer, found in ranking]

    def share_of_weights(nodes: Container[str]) -> float:
        return sum(weight.exact.size for weight in quantized if weight.pair.original.name in nodes) / total

    if by_size:
        layers.sort(key=lambda each: -each.damage / (share_of_weights(each.nodes) + 1 / len(ranking)))
    worst: list[FloatLayer] = []
    excluded: set[str] = set()
    for layer in (each for each in layers if all(each.nodes)):
        excluded.update(layer.nodes)
        if (model.quantized_share or 0) * (1 - share_of_weights(excluded)) < MIN_QUANTIZED_SHARE:
            break
        worst.append(layer)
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
