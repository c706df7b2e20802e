"""The points of Olive's own search. They are ranked on one half of the images, which leaves the other for a verdict."""

from typing import Any

from olive_image_eval.api.gate import gate
from olive_image_eval.errors import EvalError
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.judging import measure_candidate
from olive_image_eval.plugin.metrics import measurements, olive_result, ranked_last
from olive_image_eval.plugin.olive_internals import OliveRun


def while_searching(options: EvaluatorOptions) -> EvaluatorOptions:
    """A point is out when its estimate breaks a limit. Asking its interval to keep it is left to the verdict."""
    return options.model_copy(update={"half": "search", "rule": "point", "early_stop": False})


def is_candidate(run: OliveRun, model: Any) -> bool:
    """A pass-by-pass search also evaluates the models on the way, the float export among them."""
    return run.is_beyond_export(model) or _is_finished(run, model)


def _is_finished(run: OliveRun, model: Any) -> bool:
    is_joint = run.config["engine"]["search_strategy"].get("execution_order") == "joint"
    return is_joint or len(run.lineage(model)) > len(run.config["passes"])


def rank_point(run: OliveRun, model: Any, options: EvaluatorOptions, metrics: list[Any]) -> Any:
    """The point's metrics. One that breaks a limit or a threshold gets none, so it cannot win."""
    report = gate(measure_candidate(run, model, options, options), options)
    values, why = measurements(report), report.summary
    if report.verdict not in ("fail", "error"):
        result = olive_result(values, metrics)
        if not (missed := _missed_thresholds(result, metrics)):
            return result
        why = f"It misses the goal of {', '.join(missed)}."
    if _is_finished(run, model):
        raise EvalError(f"This point of the search is out. {why}")
    return ranked_last(values, metrics)


def _missed_thresholds(result: Any, metrics: list[Any]) -> list[str]:
    """Olive 0.13 ignores them, unless some other goal is relative to the input model."""
    return [
        metric.name
        for metric in metrics
        for each in metric.sub_types
        if each.goal and each.goal.type == "threshold"
        if (result.get_value(metric.name, each.name) - each.goal.value) * (1 if each.higher_is_better else -1) < 0
    ]
