"""Translates a recipe's Olive metrics: their goals become our limits, and their priorities still rank a search."""

from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.options.limits import DEFAULT_MAX_DROP, Limits
from olive_image_eval.workflow.file import MEASURED, values_named

Metric = dict[str, Any]


def goal_limits(metrics: list[Metric], *, reference_is_timed: bool, batch: int = 1) -> tuple[dict[str, Any], list[str]]:
    """Return the limits that the metrics' goals stand for, and a note on each goal.

    Where two goals become the same limit, the stricter one holds. `batch` is the batch size that a goal on throughput
    was set for.
    """
    limits: dict[str, float] = {}
    notes = []
    for metric in metrics:
        for sub_type in metric.get("sub_types") or []:
            if not (goal := sub_type.get("goal")):
                continue
            said = f"The goal {goal['type']} {goal['value']} of {metric['name']}/{sub_type['name']}"
            limit = _limit(_kind(metric), _measure(sub_type), goal["type"], float(goal["value"]), batch)
            if limit and limit[0] == "min_speedup" and not reference_is_timed:
                notes.append(f"{said} is dropped, as there is no float ONNX model to time. Give --max-latency-ms.")
                continue
            if limit is None or not _is_valid(*limit):
                notes.append(
                    f"{said} is dropped, as the gate has no equivalent limit. Give one of the gate's limits in its "
                    "place."
                )
                continue
            name, value = limit
            limits[name] = stricter(name, value, limits.get(name))
            notes.append(f"{said} became {name} {_written(name, value)}.")
    # The gate's default for the drop would overrule a relative goal that allows more.
    if "max_drop" not in limits and (lost := 1 - limits.get("min_relative_accuracy", 1)) > DEFAULT_MAX_DROP:
        limits["max_drop"] = lost
    return {name: _written(name, value) for name, value in limits.items()}, notes


def stricter(name: str, limit: float, other: float | None) -> float:
    """Return the stricter of two values for the limit of this name. `other` may be absent."""
    return limit if other is None else (min if name.startswith("max_") else max)(limit, other)


def timed_batch(metrics: list[Metric], data_configs: list[dict[str, Any]]) -> int:
    """Return the batch size at which the metrics time the model, without which a goal of 10 ms means little."""
    named = {each["name"]: each for each in data_configs}
    timed = [metric.get("data_config") for metric in metrics if _kind(metric) in ("latency", "throughput")]
    configs = [named.get(each) if isinstance(each, str) else each for each in timed]
    return max((int(size) for size in values_named("batch_size", configs) if size), default=1)


def _measure(sub_type: dict[str, Any]) -> str:
    """Return the figure that a sub-type measures. Its settings can make that another figure than its name says."""
    settings = sub_type.get("metric_config") or {}
    is_micro, top_k = (settings.get("average") or "micro") == "micro", settings.get("top_k") or 1
    if not is_micro or top_k != 1:
        return "top5" if is_micro and top_k == 5 else ""
    return _name(sub_type)


def _name(sub_type: dict[str, Any]) -> str:
    """Return the sub-type's name. Olive's `huggingface_metrics` backend calls top-1 accuracy plain `accuracy`."""
    return "accuracy_score" if sub_type["name"] == "accuracy" else str(sub_type["name"])


def _limit(kind: str, sub_type: str, goal: str, value: float, batch: int) -> tuple[str, float] | None:
    if (kind, sub_type, goal) == ("accuracy", "top5", "max-degradation"):
        return "max_top5_drop", value
    if (kind, sub_type) not in MEASURED:
        return None
    # Olive takes a negative improvement for a degradation.
    gain = -value if goal.endswith("max-degradation") else value
    match kind, goal.partition("-")[0]:
        case "accuracy", "threshold":
            return "min_accuracy", value
        case "accuracy", "percent":
            return "min_relative_accuracy", 1 + gain / 100
        case "accuracy", _:
            return "max_drop", 0 - gain
        case "latency", "threshold":
            return "max_latency_ms", value
        case "latency", "percent" if gain < 100:
            return "min_speedup", 100 / (100 - gain)
        case "throughput", "threshold" if value > 0:
            return "max_latency_ms", 1000 * batch / value
        case "throughput", "percent":
            return "min_speedup", 1 + gain / 100
        case "size_on_disk", "threshold":
            return "max_size_mb", value / 1e6
    return None


def _written(name: str, value: float) -> str | float:
    return f"{value * 100:.10g}%" if name.endswith(("_drop", "_accuracy")) else float(f"{value:.6g}")


def _is_valid(name: str, value: float) -> bool:
    try:
        Limits.parse({name: _written(name, value)})
    except EvalError:
        return False
    return True


def _kind(metric: Metric) -> str:
    kind = str(metric.get("type")).lower()
    return "accuracy" if kind == "huggingface_metrics" else kind


def search_objectives(metrics: list[Metric]) -> tuple[list[Metric], list[str]]:
    """Return the metrics that rank a search's points, as our evaluator takes them, and notes on those dropped."""
    ranking = sorted(
        (sub_type["priority"], metric["name"], _kind(metric), _name(sub_type))
        for metric in metrics
        for sub_type in metric.get("sub_types") or []
        if sub_type.get("priority", -1) > 0
    )
    kept = [(name, kind, sub_type) for _, name, kind, sub_type in ranking if (kind, sub_type) in MEASURED]
    dropped = [f"{name}/{sub_type}" for _, name, kind, sub_type in ranking if (kind, sub_type) not in MEASURED]
    notes = [f"The search cannot rank by {name}, which the gate does not measure." for name in dropped]
    if not kept:
        kept, notes = [("accuracy", "accuracy", "accuracy_score")], [*notes, "The search ranks by accuracy."]
    objectives: dict[str, Metric] = {}
    # Olive wants priorities without gaps.
    for priority, (name, kind, sub_type) in enumerate(kept, 1):
        objective = objectives.setdefault(name, {"name": name, "type": kind, "sub_types": []})
        objective["sub_types"].append({"name": sub_type, "priority": priority})
    return list(objectives.values()), notes
