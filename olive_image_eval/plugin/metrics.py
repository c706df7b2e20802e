"""Our measurements, in the form that Olive stores and searches on."""

from typing import Any

import numpy as np
from olive.evaluator.metric_result import MetricResult, SubMetricResult, joint_metric_key

from olive_image_eval.errors import EvalError
from olive_image_eval.gate.result import Report
from olive_image_eval.tasks import task_of
from olive_image_eval.workflow.file import MEASURED

CANNOT_WIN = "cannot_win"
"""In the metrics of a model that was ranked last."""
_WORST = 1e30
_LOWER_IS_BETTER = ("latency", "size", "drop", "error", CANNOT_WIN)
ACCURACY = "accuracy"
"""The name under which `measurements` repeats the task's main metric, for Olive's own accuracy metric."""


def measurements(report: Report) -> dict[str, float]:
    """Return the values of the last model's metrics, by name. That is the candidate, or the only model."""
    if not report.reference or not report.run:
        return {}
    model, facts = report.models()[-1], report.run.models[-1]
    values = {name: metric.interval.estimate for name, metric in model.metrics.items() if name != "size_mb"}
    if "top1" in values and "drop" in values:
        values["top1_drop"] = values.pop("drop")
    if (main := task_of(report.run).view.main_metrics[0]) in values:
        values[ACCURACY] = values[main]
    if facts.size_bytes is not None:
        values["size_bytes"] = facts.size_bytes
    if model.latency and facts.timing:
        values["latency_mean_ms"] = float(np.concatenate(facts.timing.blocks_ms).mean())
        values["images_per_second"] = model.latency.images_per_second
    return values


def olive_result(values: dict[str, float], metrics: list[Any], *, is_input_model: bool = False) -> Any:
    """All values under our names, and those that the workflow lists under its own."""
    result = {
        name: {"value": value, "priority": -1, "higher_is_better": not any(word in name for word in _LOWER_IS_BETTER)}
        for name, value in values.items()
    }
    for metric in metrics:
        for sub_type in metric.sub_types:
            name = MEASURED[str(metric.type), str(sub_type.name)]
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
