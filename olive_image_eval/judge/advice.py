"""The verdict in plain words, and what to do about it."""

import json
from math import ceil

from olive_image_eval.judge.preconditions import DEVICE_LIMITS, TIMING_LIMITS
from olive_image_eval.judge.result import Check, Report
from olive_image_eval.options.limits import Limits

LABEL_MAP_FILE = "suggested-label-map.json"
_FALLBACK_CURE = "Quantize with the provider's own settings (init --target), or accept a share with --max-fallback."
_CURES = {
    "placement": _FALLBACK_CURE,
    "max_fallback": _FALLBACK_CURE,
    "finite_scores": "Look for an overflow: in a float16 model, keep the layers with large values in float32.",
}


def conclusion(report: Report, limits: Limits) -> str:
    samples = report.samples
    images = f"{samples.evaluated:,} images"
    if report.method == "anytime" and samples.evaluated + samples.skipped < samples.selected:
        images = f"{samples.evaluated:,} of {samples.selected:,} images (stopped early)"
    if report.verdict is None:
        return f"Scored {images}. No limit was set, so there is nothing to gate."
    meant = [model.name for model in report.gated() if model.verdict == report.verdict]
    names = "candidate" if report.candidates else "model"
    if len(report.candidates) > 1:
        names += f"{'s' if len(meant) > 1 else ''} {', '.join(meant)}"
    where = " on a simulator" if report.gated()[0].placement.simulated else ""
    if report.verdict == "error":
        doubt = next(check for model in report.gated() for check in model.checks if check.verdict == "error")
        return f"No verdict for the {names}. {doubt.summary}"
    if report.verdict == "pass":
        return f"The {names} kept every limit on {images}{where}."
    if report.verdict == "fail":
        return f"The {names} broke a limit on {images}{where}."
    allowed = " It is let through, as --on-inconclusive allows." if limits.on_inconclusive == "allow" else ""
    return f"This run on {images}{where} cannot tell whether the {names} kept every limit.{allowed}"


def next_steps(report: Report) -> list[str]:
    checks = [check for model in report.gated() for check in model.checks if check.verdict == model.verdict]
    failed = [check.name for check in checks if check.verdict == "fail"]
    unsettled = [check for check in checks if check.verdict == "inconclusive"]
    steps = list(dict.fromkeys(_CURES[name] for name in failed if name in _CURES))
    if any(map(_is_about_answers, failed)) and report.candidates:
        steps.append(_after_lost_accuracy(report))
    if about_answers := [check for check in unsettled if _is_about_answers(check.name)]:
        otherwise = " For a fixed benchmark, --rule point judges the estimate alone."
        steps.append(_more_images(about_answers) + ("" if report.method == "anytime" else otherwise))
    if any(check.name in TIMING_LIMITS for check in unsettled):
        steps.append("The timing is too noisy to decide: raise --latency-seconds, or use a quieter machine.")
    return steps


def _is_about_answers(name: str) -> bool:
    return name not in (*DEVICE_LIMITS, *_CURES)


def _after_lost_accuracy(report: Report) -> str:
    if report.layers:
        return "Run `repair` with the same arguments and --calibration to keep the worst layers in float."
    command = report.run and next(
        model.explain_command
        for model, result in zip(report.run.models[1:], report.candidates, strict=True)
        if any(check.verdict == "fail" and _is_about_answers(check.name) for check in result.checks)
    )
    if command:
        return f"Find the layers to blame:\n{command}"
    return "Quantize more gently: per-channel weights, more calibration images, or fewer layers."


def _more_images(unsettled: list[Check]) -> str:
    if any(check.images_needed is None for check in unsettled):
        return "The estimate sits on the limit, so more images may not settle it."
    needed = max(check.images_needed or 0 for check in unsettled)
    step = 10 ** max(0, len(str(needed)) - 2)
    against = any((check.estimate > check.limit) == check.name.startswith("max_") for check in unsettled)
    return (
        f"Judge more images: at these rates about {ceil(needed / step) * step:,} would settle it, "
        f"as a {'fail' if against else 'pass'}."
    )


def suggest_label_map(label_map: dict[str, int | str]) -> str:
    where = f"With --out, the folder holds it as {LABEL_MAP_FILE}"
    text = json.dumps(label_map, ensure_ascii=False)
    return f"The answers suggest a --label-map. {where}. Check it before you use it" + (
        f":\n{text}" if len(text) < 400 else "."
    )
