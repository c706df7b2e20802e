"""What every format says about a report, before any markup."""

from olive_image_eval.facts import Placement
from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.pace import pace_advice
from olive_image_eval.gate.result import ModelResult, Report
from olive_image_eval.tasks import task_of
from olive_image_eval.tasks.view import View
from olive_image_eval.text import counted


def view_of(report: Report) -> View:
    """Return the presentation of the report's task. Only a report that has a run has one."""
    assert report.run
    return task_of(report.run).view(report.run)


def checked_models(report: Report) -> list[tuple[ModelResult, list[Check]]]:
    """The checks worth showing. Beside a doubt about the set-up, a kept limit means nothing."""

    in_summary = next((model for model in report.gated() if model.verdict == report.verdict == "error"), None)

    def shown(model: ModelResult) -> list[Check]:
        if model.verdict != "error":
            return model.checks
        return [check for check in model.checks if check.verdict == "error" and model is not in_summary]

    if report.verdict == "error" and all(model.verdict != "error" for model in report.gated()):
        return []
    return [(model, checks) for model in report.models() if (checks := shown(model))]


def warnings(report: Report, most: int) -> tuple[list[str], list[str], int]:
    """The gate's own warnings, which are never left out; at most `most` of the run's; and how many more there are."""
    of_run = set(report.run.warnings if report.run else report.warnings)
    others = [warning for warning in report.warnings if warning in of_run]
    return [warning for warning in report.warnings if warning not in of_run], others[:most], len(others[most:])


def layers_title(report: Report) -> str:
    return "Layers to blame" if report.verdict == "fail" else "Layers by share of the output error"


def verdict_word(report: Report) -> str:
    return report.verdict or "no verdict"


def sample_note(report: Report) -> str:
    samples = report.samples
    parts = [counted(samples.evaluated, "image")]
    if samples.labelled < samples.evaluated and not report.label_changes:
        parts.append(f"{samples.labelled:,} with a label" if samples.labelled else "none with a label")
    if samples.skipped:
        parts.append(f"{samples.skipped:,} more skipped")
    if not (changes := report.label_changes):
        return f"{', '.join(parts)}."
    waiting = f"{changes.missing:,} still without a label" if changes.missing else "no label is missing"
    return f"{', '.join(parts)}. The models differ on {changes.changed:,}; {waiting}."


def method_note(report: Report) -> str:
    notes = []
    if report.samples.labelled or report.candidates:
        stopping = ", valid under early stopping" if report.method == "anytime" else ""
        notes.append(f"Ranges end at one-sided {100 * (1 - report.alpha):.4g}% bounds{stopping}.")
    notes += view_of(report).notes(report.reference) if report.reference else ()
    if timed := [model.latency for model in report.models() if model.latency]:
        sizes = " and ".join(dict.fromkeys(str(latency.batch_size) for latency in timed))
        notes.append(f"Timed at batch size {sizes}, on {counted(timed[0].threads, 'thread')}.")
    if any(candidate.speedup for candidate in report.candidates):
        notes.append("Timing ranges are 99% intervals.")
    if report.method == "point" and report.verdict:
        notes.append("Limits were held against the estimates alone.")
    return " ".join(notes)


def provider_name(placement: Placement) -> str:
    if not placement.observed:
        return "ran elsewhere"
    name = placement.provider.removesuffix("ExecutionProvider")
    if placement.simulated:
        return f"{name} ({placement.device.upper()} simulator)"
    return name if name.lower() == placement.device else f"{name} ({placement.device.upper()})"


def placement_note(placement: Placement) -> str:
    if not placement.observed:
        return "ran elsewhere; its device and placement were not observed"
    total, placed = sum(placement.nodes.values()), placement.nodes.get(placement.provider, 0)
    share = counted(total, "node") if placed == total else f"{placed:,} of {total:,} nodes"
    fallback = ", ".join(f"{count} {operator}" for operator, count in placement.fallback_ops.items())
    parts = [f"{share} on {provider_name(placement)}", fallback and f"left to the CPU: {fallback}"]
    driver = placement.hardware.get("driver")
    hardware = ", ".join(filter(None, [placement.hardware.get("name"), driver and f"driver {driver}"]))
    return "; ".join(filter(None, [*parts, hardware]))


def time_note(report: Report) -> str:
    if not report.run or not report.run.seconds:
        return ""
    parts = [f"{part.removeprefix('model ')} {spent:,.1f} s" for part, spent in report.run.seconds.items()]
    return f"Time, summed over threads: {', '.join(parts)}. {pace_advice(report.run) or ''}".strip()
