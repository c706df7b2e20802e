"""The metrics and checks that no task has a say in: speed, size, placement, and whether the scores are finite."""

from collections.abc import Iterator

from olive_image_eval.facts import CPU, ModelFacts, Placement, is_heavy
from olive_image_eval.gate.intervals import Interval
from olive_image_eval.gate.latency import Latency, Speedup
from olive_image_eval.gate.metric import Check, Metric, check
from olive_image_eval.gate.result import ModelResult
from olive_image_eval.options.limits import Limits

LATENCY = Metric(name="latency_ms", title="Latency", unit="ms", higher_is_better=False, option="max_latency_ms")
SPEEDUP = Metric(name="speedup", title="Speed-up", unit="times", option="min_speedup", shown="headline")
SIZE = Metric(name="size_mb", title="Size", unit="MB", higher_is_better=False, option="max_size_mb", shown="headline")
QUANTIZED_SHARE = Metric(name="quantized_share", title="Quantized weights")
_FALLBACK = Metric(name="fallback", title="Fallback", higher_is_better=False, option="max_fallback")


def cost_metrics(model: ModelFacts, latency: Latency | None, speedup: Speedup | None) -> Iterator[Metric]:
    """Yield the metrics of speed and size that are known for a model."""
    if latency:
        yield LATENCY.measured(Interval(estimate=latency.median_ms, low=latency.low_ms, high=latency.high_ms))
    if speedup:
        metric = SPEEDUP.replace(title="Cross-device speed-up") if speedup.cross_device else SPEEDUP
        yield metric.measured(Interval(estimate=speedup.estimate, low=speedup.low, high=speedup.high))
    if model.size_bytes is not None:
        yield SIZE.measured(model.size_bytes / 1e6)
    if model.quantized_share is not None:
        yield QUANTIZED_SHARE.measured(model.quantized_share)


def check_costs(model: ModelResult, limits: Limits) -> Iterator[Check]:
    """Yield the checks of a model's speed, size and placement, and one more if its scores are not all finite."""
    if model.non_finite:
        summary = f"The model gives NaN or infinite scores on {model.non_finite:,} of the images."
        yield Check(name="finite_scores", verdict="fail", limit=0, estimate=model.non_finite, summary=summary)
    if limits.max_fallback is not None:
        yield _check_fallback_share(model.placement, limits.max_fallback)
    elif model.placement.observed and model.placement.provider != CPU:
        yield _check_heavy_operators(model.placement)
    for metric in (SPEEDUP, LATENCY, SIZE):
        if (limit := getattr(limits, str(metric.option))) is not None and metric.name in model.metrics:
            yield check(model.metrics[metric.name].replace(option=metric.option), limit, limits.rule)


def _listed(operators: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in operators.items())


def _check_fallback_share(placement: Placement, limit: float) -> Check:
    share = sum(placement.fallback_ops.values()) / max(1, sum(placement.nodes.values()))
    which = f" ({_listed(placement.fallback_ops)})" if placement.fallback_ops else ""
    metric = _FALLBACK.replace(title=f"The share of the nodes that fell back to the CPU{which}")
    return check(metric.measured(share), limit, "point")


def _check_heavy_operators(placement: Placement) -> Check:
    heavy = {name: count for name, count in placement.fallback_ops.items() if is_heavy(name)}
    provider = placement.provider + (" (simulator)" if placement.simulated else "")
    return Check(
        name="placement",
        verdict="fail" if heavy else "pass",
        limit=0,
        estimate=sum(heavy.values()),
        summary=f"{_listed(heavy) or 'No Conv, Gemm or MatMul'} fell back from {provider} to the CPU.",
    )
