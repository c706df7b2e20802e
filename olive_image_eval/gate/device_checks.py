"""The limits that do not depend on the labels: speed, size, placement, and scores that are numbers."""

from collections.abc import Iterator

from olive_image_eval.facts import CPU, Placement, is_heavy
from olive_image_eval.gate.intervals import Interval
from olive_image_eval.gate.latency import Speedup
from olive_image_eval.gate.limits import Method, against, decide
from olive_image_eval.gate.result import Check, ModelResult
from olive_image_eval.options.limits import Limits


def check_device(model: ModelResult, speedup: Speedup | None, limits: Limits) -> Iterator[Check]:
    if model.non_finite:
        summary = f"NaN or infinite scores on {model.non_finite:,} of the images."
        yield Check(name="finite_scores", verdict="fail", limit=0, estimate=model.non_finite, summary=summary)
    if limits.max_fallback is not None:
        yield _check_fallback_share(model.placement, limits.max_fallback)
    elif model.placement.observed and model.placement.provider != CPU:
        yield _check_heavy_operators(model.placement)
    if limits.min_speedup is not None and speedup:
        title = "Cross-device speed-up" if speedup.cross_device else "Speed-up"
        measured = Interval(estimate=speedup.estimate, low=speedup.low, high=speedup.high)
        yield _check("min_speedup", title, limits.min_speedup, measured, "x", limits.rule)
    if limits.max_latency_ms is not None and model.latency:
        measured = Interval(estimate=model.latency.median_ms, low=model.latency.low_ms, high=model.latency.high_ms)
        yield _check("max_latency_ms", "Median latency", limits.max_latency_ms, measured, " ms", limits.rule)
    if limits.max_size_mb is not None and model.size_mb is not None:
        yield _check("max_size_mb", "Size", limits.max_size_mb, _exactly(model.size_mb), " MB", "point")


def _exactly(value: float) -> Interval:
    return Interval(estimate=value, low=value, high=value)


def _check(name: str, title: str, limit: float, measured: Interval, unit: str, method: Method) -> Check:
    verdict = decide(name, limit, measured, method)
    spread = "" if method == "point" else f" ({measured.low:.4g} to {measured.high:.4g})"
    summary = f"{title} is {measured.estimate:.4g}{unit}{spread}; {against(name, verdict, f'{limit:g}{unit}')}."
    return Check(name=name, verdict=verdict, limit=limit, **measured.model_dump(), summary=summary)


def _listed(operators: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in operators.items())


def _check_fallback_share(placement: Placement, limit: float) -> Check:
    share = sum(placement.fallback_ops.values()) / max(1, sum(placement.nodes.values()))
    verdict = decide("max_fallback", limit, _exactly(share), "point")
    which = f" ({_listed(placement.fallback_ops)})" if placement.fallback_ops else ""
    relation = against("max_fallback", verdict, f"{limit * 100:g}%")
    summary = f"{share:.1%} of the nodes fell back to the CPU{which}; {relation}."
    return Check(name="max_fallback", verdict=verdict, limit=limit, estimate=share, summary=summary)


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
