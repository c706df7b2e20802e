"""What must hold before a verdict means anything. Most of it is known, and so refused, before any inference."""

from collections.abc import Collection, Mapping

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import ModelFacts
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.limits import DROP, Method, Rate, decide_limit, images_needed
from olive_image_eval.options.base import flag
from olive_image_eval.options.limits import Limits

TIMING_LIMITS = ("min_speedup", "max_latency_ms")
DEVICE_LIMITS = (*TIMING_LIMITS, "max_size_mb", "max_fallback")
NO_REFERENCE = "there is no reference to compare with; use `compare`"


def refuse(limits: Limits, names: Collection[str], obstacle: str) -> None:
    """A limit that is asked for and silently left out would be a false pass."""
    for name in limits.asked_for():
        if name in names:
            raise EvalError(f"{flag(name)} cannot be measured: {obstacle}.")


def require_observed(limits: Limits, models: list[ModelFacts]) -> None:
    if len(models) == 1:
        refuse(limits, ["min_speedup"], NO_REFERENCE)
    for model in models[1:] or models:
        if model.size_bytes is None:
            if limits.pick == "smallest":
                raise EvalError(f"--pick smallest cannot be measured: the size of {model.name} was not recorded.")
            refuse(limits, ["max_size_mb"], f"{model.name} ran elsewhere, and its size was not recorded")
        if not model.placement.observed:
            refuse(limits, ["max_fallback"], f"{model.name} ran elsewhere, and its placement was not recorded")


def require_timed(limits: Limits, models: list[ModelFacts]) -> None:
    for model in models[1:] or models:
        if model.timing is None:
            if limits.pick == "fastest":
                raise EvalError(f"--pick fastest cannot be measured: {model.name} was not timed in this run.")
            refuse(limits, TIMING_LIMITS, f"{model.name} was not timed in this run")
    if any(model.timing is None or model.timing.elsewhere for model in models):
        refuse(limits, ["min_speedup"], "the reference was not timed beside the candidate")
    if len({model.timing.batch_size for model in models if model.timing}) > 1:
        cure = "export them with the same one, or with a free one"
        refuse(limits, ["min_speedup"], f"the models were timed at different batch sizes; {cure}")


def too_few_images(rates: Mapping[Rate, float], method: Method, *, images: int, labelled: int) -> list[str]:
    """Warnings for the limits that not even a flawless model could pass on this many images."""
    warnings = []
    for kind, limit in rates.items():
        have = labelled if kind.needs_labels else images
        flawless = Outcomes(have, 0, 0, 0)
        if have and decide_limit(kind, limit, flawless, method) != "pass":
            needed = images_needed(kind, limit, flawless, method)
            models = "identical models" if kind.statistic is DROP else "a flawless model"
            cure = f"Use at least {needed:,} images" if needed else "Loosen the limit"
            otherwise = "" if method == "anytime" else ", or --rule point for a fixed benchmark"
            warnings.append(
                f"On {have:,} images not even {models} can pass {flag(kind.name)} {limit * 100:g}%. {cure}{otherwise}."
            )
    return warnings
