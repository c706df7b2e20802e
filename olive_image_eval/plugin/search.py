"""The points of Olive's own search. They are ranked on one half of the images, which leaves the other for a verdict."""

from typing import Any

from olive_image_eval.api.gate import gate
from olive_image_eval.errors import EvalError
from olive_image_eval.options.limits import DEFAULT_MAX_DROP, Limits
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.judging import measure_candidate
from olive_image_eval.plugin.metrics import measurements, olive_result, ranked_last
from olive_image_eval.plugin.olive_internals import OliveRun, final_evaluator
from olive_image_eval.workflow.goals import goal_limits, stricter


def with_goals(options: EvaluatorOptions, run: OliveRun) -> EvaluatorOptions:
    """Olive holds a goal against the estimate at most, and ignores thresholds unless some other goal is relative."""
    metrics = (final_evaluator(run.config) or {}).get("metrics") or []
    written, _ = goal_limits(metrics, reference_is_timed=True, batch=options.latency_batch_size)
    own = {"max_drop": DEFAULT_MAX_DROP} | options.model_dump(include=set(written), exclude_none=True)
    goals = Limits.parse(written).model_dump(include=set(written))
    return options.model_copy(update={name: stricter(name, goal, own.get(name)) for name, goal in goals.items()})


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
    return ranked_last(measurements(report), metrics)
