"""What must hold before a verdict means anything. Most of it is known, and so refused, before any inference."""

import math
from collections.abc import Collection, Iterator, Mapping

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import ModelFacts
from olive_image_eval.findings import Finding
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.latency import timed_together
from olive_image_eval.gate.metric import Method
from olive_image_eval.gate.rates import DROP, Rate
from olive_image_eval.options.base import flag
from olive_image_eval.options.limits import Limits

TIMING_LIMITS = ("min_speedup", "max_latency_ms")
DEVICE_LIMITS = (*TIMING_LIMITS, "max_size_mb", "max_fallback")
TIME_TOGETHER = (
    "Give `compare` the models themselves, or the results of one command of a kit: "
    "python run.py float.onnx int8.onnx DIR"
)
_TYPICAL_CHANGES = (0.0225, 0.0175)
"""The shares of the images that a well quantized ImageNet classifier loses and gains."""
NO_REFERENCE = "there is no reference to compare with; use `compare`"


def refuse(limits: Limits, names: Collection[str], obstacle: str) -> None:
    """Raise an error if one of the named limits was asked for. Leaving it out in silence would be a false pass."""
    for name in limits.asked_for():
        if name in names:
            raise EvalError(f"{flag(name)} cannot be measured: {obstacle}.")


def require_observed(limits: Limits, models: list[ModelFacts]) -> None:
    """Refuse the limits on size and placement where those are not known, as for a model that ran elsewhere."""
    if len(models) == 1:
        refuse(limits, ["min_speedup"], NO_REFERENCE)
    for model in models[1:] or models:
        if model.size_bytes is None:
            if limits.pick == "smallest":
                raise EvalError(f"--pick smallest cannot be measured: the size of {model.name} was not recorded.")
            refuse(limits, ["max_size_mb"], f"{model.name} ran elsewhere, and its size was not recorded")
        if not model.placement.observed:
            refuse(
                limits,
                ["max_fallback"],
                f"{model.name} ran elsewhere, and it was not recorded which nodes ran on the CPU",
            )


def require_timed(limits: Limits, models: list[ModelFacts]) -> None:
    """Refuse the limits on speed unless the models were timed in a way that can be compared."""
    for model in models[1:] or models:
        if model.timing is None:
            if limits.pick == "fastest":
                raise EvalError(f"--pick fastest cannot be measured: {model.name} was not timed in this run.")
            refuse(limits, TIMING_LIMITS, f"{model.name} was not timed in this run")
    if not timed_together(*(model.timing for model in models)):
        refuse(limits, ["min_speedup"], f"the reference was not timed beside the candidate. {TIME_TOGETHER}")
    if limits.pick == "fastest" and len(models) > 2 and not timed_together(*(model.timing for model in models[1:])):
        raise EvalError(f"--pick fastest cannot be measured: the candidates were not timed together. {TIME_TOGETHER}.")
    if len({model.timing.batch_size for model in models if model.timing}) > 1:
        cure = "export them with the same batch size, or with a dynamic one"
        refuse(limits, ["min_speedup"], f"the models were timed at different batch sizes; {cure}")


def limit_in_reach(rate: Rate, images: int) -> float | None:
    """Return the tightest limit on a drop that a typical int8 model passes 9 times in 10 on this many images."""
    lost, gained = _TYPICAL_CHANGES
    typical = Outcomes(1 - lost - gained, lost, gained, 0)
    limits = (half_points / 200 for half_points in range(1, 41))
    return next(
        (each for each in limits if (rate.images_needed(each, typical, "interval") or math.inf) <= images), None
    )


def too_few_images(rates: Mapping[Rate, float], method: Method, *, images: int, labelled: int) -> Iterator[Finding]:
    """Yield a warning for each limit that not even a flawless model could pass on this many images."""
    for rate, limit in rates.items():
        have = labelled if rate.needs_labels else images
        flawless = Outcomes(have, 0, 0, 0)
        if have and rate.decide(limit, flawless, method) != "pass":
            needed = rate.images_needed(limit, flawless, method)
            models = "identical models" if rate.statistic is DROP else "a flawless model"
            cure = f"Use at least {needed:,} images" if needed else "Loosen the limit"
            otherwise = "" if method == "anytime" else ", or --rule point for a fixed benchmark"
            yield codes.TOO_FEW_IMAGES(
                f"On {have:,} images not even {models} can pass {flag(str(rate.metric.option))} {limit * 100:g}%. "
                f"{cure}{otherwise}."
            )
