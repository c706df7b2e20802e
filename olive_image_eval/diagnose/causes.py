"""Recognises the known causes of a layer's damage, and says each in a sentence with its cure."""

from collections.abc import Iterator

import numpy as np
from onnx import NodeProto

from olive_image_eval.diagnose.box_decoding import computed_by
from olive_image_eval.diagnose.graph import IndexedGraph
from olive_image_eval.diagnose.layers import Weight, grid
from olive_image_eval.diagnose.ranges import RangeUse
from olive_image_eval.facts import ModelFacts

_UNEQUAL = 3
"""The ratio of the largest channel to the median one from which a single scale is blamed. At a ratio of 4, half of the
channels lose two bits."""
_TOO_WIDE = 4
_FEWEST_STEPS = 16
"""A scale is too coarse if it leaves fewer steps than this from zero to the largest weight. 4-bit weights have 8 such
steps, and 7-bit weights 64."""
_OUTLYING = 20
_COARSEST_SCORE_STEP = 0.02


def saturation_cause(share: float) -> str:
    """Return the cause for a layer whose integer products overflow, which causes this share of the error."""
    return (
        f"Saturation causes {share:.0%} of the error here: this CPU has no VNNI, and the weights use all 8 bits. "
        "Set `reduce_range` with `per_channel`."
    )


def weight_causes(weights: list[Weight], quantized: IndexedGraph) -> Iterator[str]:
    """Yield why a layer's weights are rounded badly: their scale is wrong, too coarse, or one for all channels."""
    for weight in weights:
        if weight.exact.ndim < 2 or not weight.exact.any():
            continue
        scale = grid(weight.route.steps[-1], quantized)[0]
        step, largest = float(np.abs(scale).max()), float(np.abs(weight.exact).max())
        if np.abs(weight.rounded - weight.exact).max() > step:
            yield (
                "The weights are further from the reference's than rounding explains: their scale is wrong, or they "
                "were changed. Quantize again from the reference."
            )
        elif largest < _FEWEST_STEPS * step:
            yield (
                f"The scale of the weights is too coarse: the largest is only {largest / step:.1f} steps from zero. "
                "Quantize again, with 8 bits."
            )
        elif scale.size == 1 and (ratio := _channel_ratio(weight)) >= _UNEQUAL:
            yield (
                f"One scale serves very unequal channels: the largest is {ratio:.1f} times the median. "
                "Set `per_channel`."
            )


def _channel_ratio(weight: Weight) -> float:
    axis = _channel_axis(weight.pair.original)
    if axis is None or weight.at != 1:
        return 1
    channels = np.moveaxis(np.abs(weight.exact), axis, 0)
    peaks = channels.reshape(len(channels), -1).max(axis=1)
    return float(peaks.max() / np.median(peaks[peaks > 0]))


def _channel_axis(node: NodeProto) -> int | None:
    transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
    return {"Conv": 0, "ConvTranspose": 1, "MatMul": -1, "Gemm": 0 if transposed else 1}.get(node.op_type)


def activation_causes(uses: list[RangeUse]) -> Iterator[str]:
    """Yield why a layer's activations are rounded badly: their calibrated range is too narrow, or far too wide."""
    if clipping := [use for use in uses if use.mostly_clips]:
        use = max(clipping, key=lambda each: each.clipped)
        yield (
            f"The data exceeds the calibrated range: {_spans(use)}. Calibrate on more images like these, with the "
            "same preprocessing and `calibrate_method` MinMax."
        )
    # A symmetric range is twice as wide as a Relu's output needs, so the ends are compared, not the widths.
    elif wide := [use for use in uses if max(-use.low, use.high) > _TOO_WIDE * max(-use.least, use.most)]:
        yield (
            f"The calibrated range is far wider than the data: {_spans(wide[0])}. Check the calibration's "
            "preprocessing, or set `calibrate_method` to Percentile to ignore outliers."
        )


def shared_scale_causes(uses: list[RangeUse], original: IndexedGraph, reference: ModelFacts) -> Iterator[str]:
    """Yield a cause for a detector's layer that rounds boxes and scores with one scale, too coarse for the scores."""
    main = reference.output
    if not (main and main.decoder):
        return

    def holds_both(tensor: str) -> bool:
        node = original.producer.get(tensor)
        parts = (
            {computed_by(name, original.producer) for name in node.input}
            if node and node.op_type == "Concat"
            else set()
        )
        return {"Sigmoid"} < parts or (tensor == main.name and not reference.further_outputs)

    if use := next((each for each in uses if each.step > _COARSEST_SCORE_STEP and holds_both(each.tensor)), None):
        yield (
            f"Boxes and scores share one scale: coordinates up to {use.high:.0f} make its step {use.step:.2g}, so "
            f"every score under {use.step / 2:.2g} becomes 0. Leave the nodes after the last convolutions in float "
            "with `nodes_to_exclude`, as the workflow that `init` writes does."
        )


def dynamic_causes(peak_ratio: float) -> Iterator[str]:
    """Yield a cause for a dynamically quantized layer, if outliers stretch the range of its input."""
    if peak_ratio >= _OUTLYING:
        yield (
            f"Outliers stretch the range of its input: the largest value is {peak_ratio:,.0f} times the median. "
            "Leave the layer in float with `nodes_to_exclude`."
        )


def _spans(use: RangeUse) -> str:
    return f"values span {use.least:.3g} to {use.most:.3g}, the range {use.low:.3g} to {use.high:.3g}"
