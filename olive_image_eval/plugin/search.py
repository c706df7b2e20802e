"""Ranks the points of Olive's search on one half of the images, which leaves the other half for the verdict."""

from typing import Any

from olive_image_eval.api.gate import gate
from olive_image_eval.errors import EvalError
from olive_image_eval.options.limits import DEFAULT_MAX_DROP, Limits
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.judging import measure_candidate, measure_ungated, quantization_problem
from olive_image_eval.plugin.metrics import measurements, olive_result, ranked_last
from olive_image_eval.plugin.olive_internals import OliveRun, final_evaluator
from olive_image_eval.workflow.goals import goal_limits, stricter

VERDICT_HALF = "_verdict_half"
"""The argument by which the launcher asks the evaluator for a verdict after a search, and names the images for it."""


def with_goals(options: EvaluatorOptions, run: OliveRun) -> EvaluatorOptions:
    """Return the options with the goals of the workflow's metrics added as limits.

    Olive itself compares a goal only with the estimate, and ignores thresholds unless some other goal is relative.
    """
    metrics = final_evaluator(run.config).get("metrics") or []
    written, _ = goal_limits(metrics, reference_is_timed=True, batch=options.latency_batch_size)
    own = {"max_drop": DEFAULT_MAX_DROP} | options.model_dump(include=set(written), exclude_none=True)
    goals = Limits.parse(written).model_dump(include=set(written))
    return options.model_copy(update={name: stricter(name, goal, own.get(name)) for name, goal in goals.items()})


def while_searching(options: EvaluatorOptions) -> EvaluatorOptions:
    """Return the options for a point. Only its estimate must keep the limits; the verdict checks the interval."""
    return options.model_copy(update={"half": "search", "rule": "point", "early_stop": False})


def rank_point(run: OliveRun, model: Any, options: EvaluatorOptions, metrics: list[Any]) -> Any:
    """Return the metrics by which Olive ranks a point, or raise if the point is out, so that it cannot win.

    A pass-by-pass search also evaluates models that lack the later passes. Olive goes on only from those that have
    metrics, so the float export and any that is out are ranked last instead.
    """
    is_joint = run.config["engine"]["search_strategy"].get("execution_order") == "joint"
    lineage = run.lineage(model)
    is_finished = is_joint or len(lineage) > len(run.config["passes"])
    is_float_export = sum(config.type == "onnxmodel" for config in lineage) <= 1
    if not is_finished and (is_float_export or quantization_problem(run, model)):
        return ranked_last(measurements(measure_ungated(model, options)), metrics)
    report = gate(measure_candidate(run, model, options), options)
    if report.verdict not in ("fail", "error"):
        return olive_result(measurements(report), metrics)
    if is_finished:
        raise EvalError(f"This point of the search is rejected. {report.summary}")
    return ranked_last(measurements(report), metrics)
