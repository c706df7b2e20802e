"""Describes what `repair` found and what the repair costs, as `repair.json` and in sentences."""

import json

from olive_image_eval.diagnose.search import RepairTrial, SearchResult
from olive_image_eval.diagnose.settings import Settings
from olive_image_eval.facts import Facts
from olive_image_eval.gate.result import ModelResult

_LAYERS_NAMED = 3


class Cost(Facts):
    """The accuracy, latency and size of one model. The three models of a repair are timed in the same rounds."""

    top1: float | None
    latency_ms: float | None
    size_mb: float

    @classmethod
    def of(cls, model: ModelResult) -> "Cost":
        """Take the figures from a model's result in the report."""
        return cls(
            top1=getattr(model, "top1", None),
            latency_ms=model.latency.median_ms if model.latency else None,
            size_mb=model.size_mb or 0,
        )


class Outcome(Facts):
    """The content of `repair.json`: every trial, and the figures of the float, failing and repaired models."""

    best: RepairTrial
    trials: list[RepairTrial]
    search_images: int
    reference: Cost
    failing: Cost
    repaired: Cost


def describe_search(found: SearchResult, start: Settings) -> str:
    """Return a sentence on how the best trial differs from the `start` settings, and whether it kept the limits."""
    best = found.best
    defaults = {"per_channel": False, "reduce_range": False, "calibrate_method": "MinMax"}
    changes = [
        f"`{name}` {json.dumps(best.settings[name])}"
        for name, default in defaults.items()
        if best.settings.get(name, default) != start.get(name, default)
    ]
    if layers := best.float_layers:
        more = f" and {len(layers) - _LAYERS_NAMED} more" if len(layers) > _LAYERS_NAMED else ""
        changes.append(f"{', '.join(layers[:_LAYERS_NAMED])}{more} in float")
    again = f"calibrated again with {best.settings.get('calibrate_method', 'MinMax')}"
    cure = ", ".join(changes) or (again if "data_config" in start else "the same settings")
    search = f"{len(found.trials)} {'trials' if len(found.trials) > 1 else 'trial'} on {found.images:,} other images"
    return f"Nothing kept the limits in {search}. The best: {cure}." if best.failed else f"Found in {search}: {cure}."


def describe_cost(outcome: Outcome) -> str:
    """Return a sentence with the latency, size and accuracy of the repaired, failing and float models."""
    models = {"repaired": outcome.repaired, "failing": outcome.failing, "float": outcome.reference}
    return "Cost: " + "; ".join(f"{name} {_figures(cost)}" for name, cost in models.items()) + "."


def _figures(cost: Cost) -> str:
    latency = [] if cost.latency_ms is None else [f"{cost.latency_ms:.3g} ms"]
    top1 = [] if cost.top1 is None else [f"top-1 {cost.top1:.1%}"]
    return ", ".join([*latency, f"{cost.size_mb:.3g} MB", *top1])
