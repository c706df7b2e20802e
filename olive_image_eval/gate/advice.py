"""The verdict in plain words, and what to do about it."""

import json
from collections.abc import Iterator
from math import ceil

from olive_image_eval.facts import ModelFacts
from olive_image_eval.gate.preconditions import DEVICE_LIMITS, TIMING_LIMITS
from olive_image_eval.gate.result import Check, ModelResult, Report, Verdict
from olive_image_eval.options.limits import Limits

LABEL_MAP_FILE = "suggested-label-map.json"
_LONGEST_MAP_SHOWN = 400
_FALLBACK_CURE = "Quantize with the provider's own settings (init --target), or accept a share with --max-fallback."
_CURES = {
    "placement": _FALLBACK_CURE,
    "max_fallback": _FALLBACK_CURE,
    "finite_scores": "Look for an overflow: in a float16 model, keep the layers with large values in float32.",
}
_FINDINGS: dict[Verdict, str] = {"pass": "may ship", "fail": "broke a limit", "inconclusive": "cannot be told yet"}


def conclusion(report: Report, limits: Limits) -> str:
    samples, gated = report.samples, report.gated()
    images = f"{samples.evaluated:,} images"
    if report.method == "anytime" and samples.evaluated + samples.skipped < samples.selected:
        images = f"{samples.evaluated:,} of {samples.selected:,} images (stopped early)"
    if report.verdict is None:
        return f"Scored {images}. No limit was set, so there is nothing to gate."
    images += " on a simulator" if gated[0].placement.simulated else ""
    if report.verdict == "error":
        name, doubt = next((each.name, check) for each in gated for check in each.checks if check.verdict == "error")
        return f"No verdict for {name}. {doubt.summary}"
    is_let_through = report.verdict == "inconclusive" and limits.on_inconclusive == "allow"
    allowed = " It is let through, as --on-inconclusive allows." if is_let_through else ""
    if len(gated) > 1:
        return _of_several(report, limits, images) + allowed
    the = "candidate" if report.candidates else "model"
    if report.verdict == "inconclusive":
        return f"This run on {images} cannot tell whether the {the} kept every limit.{allowed}"
    return f"The {the} {'kept every' if report.verdict == 'pass' else 'broke a'} limit on {images}."


def _of_several(report: Report, limits: Limits, images: str) -> str:
    named = {words: [each.name for each in report.candidates if each.verdict == of] for of, words in _FINDINGS.items()}
    findings = "; ".join(f"{', '.join(names)} {words}" for words, names in named.items() if names)
    if limits.pick:
        choice = f"Ship {report.picked}, the {limits.pick} that may." if report.picked else "None may ship."
        return f"{choice} On {images}: {findings}. They share the 5% risk of a false pass."
    risk = " Each verdict has its own 5% risk of a false pass; --pick chooses one, and shares the 5%."
    return f"On {images}: {findings}.{'' if report.method == 'point' else risk}"


def next_steps(report: Report, limit_flags: str) -> list[str]:
    """`limit_flags` are the limits as a command line takes them."""
    if report.run is None or (report.picked and report.verdict == "pass"):
        return []
    gated, steps = report.gated(), []
    if report.label_changes and report.label_changes.missing and any(each.verdict == "inconclusive" for each in gated):
        steps.append(f"Label the {report.label_changes.missing:,} changed images: with --out, a page asks for them.")
    for model, facts in zip(gated, report.run.models[-len(gated) :], strict=True):
        whose = f"{model.name}: " if len(gated) > 1 else ""
        steps += [whose + step for step in dict.fromkeys(_steps_for(model, facts, report, limit_flags))]
    unsettled = {
        check.name for model in gated for check in model.checks if check.verdict == model.verdict == "inconclusive"
    }
    if report.method == "interval" and any(map(_is_about_answers, unsettled)) and not report.label_changes:
        if "max_drop" in unsettled and report.candidates[0].changes:
            steps.append(
                "Short of labels? With --label-changes, images without one count too, and you label only those on "
                "which the models differ."
            )
        steps.append("If these images are a fixed benchmark and no sample, --rule point judges the estimate alone.")
    return steps


def _steps_for(model: ModelResult, facts: ModelFacts, report: Report, limit_flags: str) -> Iterator[str]:
    checks = [check for check in model.checks if check.verdict == model.verdict]
    about_answers = [check for check in checks if _is_about_answers(check.name)]
    if model.verdict == "fail":
        yield from (_CURES[check.name] for check in checks if check.name in _CURES)
        own = report.reference.top1 if report.reference and report.candidates else None
        if own is not None and any(check.name == "min_accuracy" and own < check.limit for check in checks):
            about_answers = [check for check in about_answers if check.name != "min_accuracy"]
            yield f"The reference misses --min-accuracy too, with {own:.2%}, so quantizing is not the cause."
        # `explain` gives its own advice.
        if about_answers and report.candidates and not report.layers:
            if facts.explain_command:
                yield "Find the layers to blame:\n" + " ".join(filter(None, [facts.explain_command, limit_flags]))
            else:
                yield _gentler(facts)
    elif model.verdict == "inconclusive":
        if about_answers and not (report.label_changes and report.label_changes.missing):
            yield from _more_images(about_answers, labelled=not report.label_changes)
        if any(check.name in TIMING_LIMITS for check in checks):
            yield "The timing is too noisy to decide: raise --latency-seconds, or use a quieter machine."


def _is_about_answers(name: str) -> bool:
    return name not in (*DEVICE_LIMITS, *_CURES)


def _gentler(model: ModelFacts) -> str:
    if model.scheme is None:
        return "Check that it takes the same preprocessing as the reference, and has its classes in the same order."
    if model.scheme == "float16":
        return "Keep the layers with very large or very small values in float32."
    ways = [
        *([] if model.per_channel else ["per-channel weights"]),
        *(["other calibration images", "16-bit activations"] if model.scheme == "static" else []),
        "fewer layers",
    ]
    return f"Quantize more gently, with {' or '.join(ways)}."


def _more_images(unsettled: list[Check], *, labelled: bool) -> Iterator[str]:
    of_groups = [check for check in unsettled if check.subject and check.name != "max_drop"]
    yield from (f"Judge more images of {check.subject!r}, or loosen the limit." for check in of_groups)
    overall = [check for check in unsettled if check not in of_groups]
    if not overall:
        return
    check = max(overall, key=lambda each: each.images_needed or 0)
    if not all(each.images_needed for each in overall) or check.images_needed is None:
        yield "It is too near the limit to say how many more images would settle it."
        return
    step = 10 ** max(0, len(str(check.images_needed)) - 2)
    against = any((each.estimate > each.limit) == each.name.startswith("max_") for each in overall)
    needs_labels = labelled and any("agreement" not in each.name and "cosine" not in each.name for each in overall)
    yield (
        f"At these rates, one run on about {ceil(check.images_needed / step) * step:,} "
        f"{'labelled ' if needs_labels else ''}images would settle it, as a {'fail' if against else 'pass'}, "
        "9 times in 10. Fix the number first: judging again until it passes raises the risk of a false pass."
    )


def suggest_label_map(label_map: dict[str, int | str]) -> str:
    text = json.dumps(label_map, ensure_ascii=False)
    shown = f" It is {text}" if len(text) <= _LONGEST_MAP_SHOWN else ""
    return (
        f"Check the --label-map that the answers suggest, which the folder of --out holds as {LABEL_MAP_FILE}.{shown}"
    )
