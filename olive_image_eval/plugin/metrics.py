"""Our measurements, in the form that Olive stores and searches on."""

from typing import Any

import numpy as np
from olive.evaluator.metric_result import MetricResult, SubMetricResult, joint_metric_key

from olive_image_eval.errors import EvalError
from olive_image_eval.gate.result import CandidateResult, Report
from olive_image_eval.workflow.file import MEASURED

CANNOT_WIN = "cannot_win"
"""In the metrics of a model that was ranked last."""
_WORST = 1e30
_LOWER_IS_BETTER = ("latency", "size", "top1_drop", "drop", CANNOT_WIN)
_FIGURES = ("top1", "top5", "precision", "recall", "auc", "map", "f1", "neighbour_accuracy")
_INSTEAD_OF_TOP1 = ("map", "neighbour_accuracy")


def measurements(report: Report) -> dict[str, float]:
    """Of the last model: the candidate, or the only one."""
    model = [report.reference, *report.candidates][-1]
    if model is None or report.run is None:
        return {}
    facts = report.run.models[-1]
    values = {**{name: getattr(model, name) for name in _FIGURES}, "size_bytes": facts.size_bytes}
    if model.latency and facts.timing:
        values |= {
            "latency_ms": model.latency.median_ms,
            "latency_mean_ms": float(np.concatenate(facts.timing.blocks_ms).mean()),
            "images_per_second": model.latency.images_per_second,
        }
    if isinstance(model, CandidateResult):
        values |= {
            "agreement": model.agreement,
            "cosine": model.cosine.mean if model.cosine else None,
            "neighbour_overlap": model.neighbour_overlap,
            "drop" if model.top1 is None else "top1_drop": model.drop.estimate if model.drop else None,
            "speedup": model.speedup.estimate if model.speedup else None,
        }
    return {name: value for name, value in values.items() if value is not None}


def olive_result(values: dict[str, float], metrics: list[Any], *, is_input_model: bool = False) -> Any:
    """All values under our names, and those that the workflow lists under its own."""
    result = {
        name: {"value": value, "priority": -1, "higher_is_better": not name.startswith(_LOWER_IS_BETTER)}
        for name, value in values.items()
    }
    for metric in metrics:
        for sub_type in metric.sub_types:
            name = MEASURED[str(metric.type), str(sub_type.name)]
            if name == "top1":
                name = next((each for each in _INSTEAD_OF_TOP1 if each in values), name)
            if name in values:
                ranking = {"priority": sub_type.priority, "higher_is_better": sub_type.higher_is_better}
                result[joint_metric_key(metric.name, sub_type.name)] = {"value": values[name], **ranking}
            elif sub_type.goal or not is_input_model:
                raise EvalError(
                    f"The metric {metric.name} cannot be measured: accuracy needs labels, and latency needs an ONNX "
                    "model on a real device, without no_latency."
                )
    return MetricResult.model_validate(result)


def ranked_last(values: dict[str, float], metrics: list[Any]) -> Any:
    """For a model on a search's way: Olive 0.13 crashes when it goes on from a point that has no metrics."""
    result = olive_result({**values, CANNOT_WIN: 1}, metrics, is_input_model=True)
    for metric in metrics:
        for each in (each for each in metric.sub_types if each.priority > 0):
            worst = {"value": -_WORST if each.higher_is_better else _WORST, "higher_is_better": each.higher_is_better}
            result.root[joint_metric_key(metric.name, each.name)] = SubMetricResult(priority=each.priority, **worst)
    return result
