"""The geometry of the charts that only some tasks have: ROC curves, and the spread of cosines."""

from dataclasses import dataclass

import numpy as np

from olive_image_eval.gate.result import Report
from olive_image_eval.records import Records
from olive_image_eval.report.charts import HISTOGRAM_BINS, PERCENT, Axis, Histograms, outline
from olive_image_eval.report.overview import all_models
from olive_image_eval.tasks.vectors import cosines

_NARROWEST_COSINES = 1e-4


@dataclass(frozen=True)
class Roc:
    axis: Axis
    lines: dict[int, str]
    """By model: an SVG path in a box of 1 by 1."""
    at_threshold: dict[int, tuple[float, float]]
    """By model: its false and true positive rates."""


def roc(report: Report) -> Roc | None:
    lines, at_threshold = {}, {}
    for number, model in enumerate(all_models(report)):
        if model.roc:
            points = (f"{point.false_positive_rate:.4f} {1 - point.true_positive_rate:.4f}" for point in model.roc)
            lines[number] = f"M{'L'.join(points)}"
            recall = {each.label: each.recall for each in model.classes}
            if recall.keys() == {0, 1}:
                at_threshold[number] = 1 - recall[0], recall[1]
    return Roc(Axis(0, 1, *PERCENT), lines, at_threshold) if lines else None


def cosine_histograms(report: Report, records: Records | None) -> Histograms | None:
    """Heights go by the square root of the count, so that a few broken images show beside thousands of good ones."""
    if not records or not any(model.cosine for model in report.candidates):
        return None
    reference, *candidates = records.predictions
    found = [cosines(reference, candidate) for candidate in candidates]
    span = max(_NARROWEST_COSINES, 1 - min(float(each.min()) for each in found))
    axis = Axis(1 - 1.05 * span, 1, 1, "")
    counts = (np.histogram(each, HISTOGRAM_BINS, (axis.low, axis.high))[0] for each in found)
    return Histograms(axis, {number: outline(np.sqrt(each)) for number, each in enumerate(counts, 1)}, beyond=0)
