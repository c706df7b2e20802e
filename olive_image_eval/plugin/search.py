"""The points of Olive's own search. They are ranked on one half of the images, which leaves the other for a verdict."""

from typing import Any

from olive_image_eval.api.gate import gate
from olive_image_eval.errors import EvalError
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.judging import measure_candidate
from olive_image_eval.plugin.metrics import measurements, olive_result
from olive_image_eval.plugin.olive_internals import OliveRun

BREAKS_LIMITS = "breaks_limits"
"""In the metrics of a point that had to be ranked all the same."""
_WORST = 1e30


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
    """The point's metrics. One that breaks a limit gets none, so it cannot win."""
    report = gate(measure_candidate(run, model, options, options), options)
    if report.verdict not in ("fail", "error"):
        return olive_result(measurements(report), metrics)
    if _is_finished(run, model):
        raise EvalError(f"This point of the search is out. {report.summary}")
    # Olive 0.13 crashes when it goes on from a pass that has a point without metrics, so this one comes last.
    result = olive_result({**measurements(report), BREAKS_LIMITS: 1}, metrics)
    for metric in result.root.values():
        if metric.priority > 0:
            metric.value = -_WORST if metric.higher_is_better else _WORST
    return result
