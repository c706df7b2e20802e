"""The gate's doubts about the set-up: what turns a verdict into an error, though every limit may be kept."""

from olive_image_eval.errors import some
from olive_image_eval.facts import RunFacts
from olive_image_eval.gate.advice import suggest_label_map
from olive_image_eval.gate.coverage import unjudged_slices
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.limits import Method
from olive_image_eval.gate.result import Check, ModelResult, Report
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import Records
from olive_image_eval.tasks.base import Doubt, Task


def doubt_candidate(task: Task, evidence: Evidence, limits: Limits, checks: list[Check]) -> list[Check]:
    """A fail needs no doubting: it blocks anyway."""
    if not evidence.paired or any(check.verdict == "fail" for check in checks):
        return []
    doubt = task.doubt_pair(evidence, limits) or _handicap(task.run, checks, evidence.method)
    doubt = doubt or _unjudged_group(task, evidence, limits)
    return [Check(name="set_up", verdict="error", limit=0, estimate=1, summary=doubt)] if doubt else []


def _unjudged_group(task: Task, evidence: Evidence, limits: Limits) -> str | None:
    """A limit on every class or slice is not kept by one that has no evidence."""
    skipped, asked = {image.label for image in task.run.data.skipped}, limits.asked_for()
    lost = [task.run.labels.class_names[label] for label in task.unjudged_classes(evidence) if label in skipped]
    if lost and "max_class_drop" in asked:
        return f"--max-class-drop cannot be measured for {some(lost)}: every image was invalid. Mend or remove those."
    if "max_slice_drop" in asked and (names := unjudged_slices(task.groups(evidence), task.run.data, limits)):
        return f"--max-slice-drop cannot be measured for {names}: every image is unlabelled or invalid. Mend that."
    return None


def _handicap(run: RunFacts, checks: list[Check], method: Method) -> str | None:
    """A baseline that the wrong preprocessing held back would excuse a candidate that is as much worse."""
    # Only for the overall drop can it be said how much room there is.
    rooms = [
        check.limit - (check.estimate if method == "point" else check.high or 0) if check.name == "max_drop" else 0
        for check in checks
        if check.name.endswith("_drop") or check.name == "min_relative_accuracy"
    ]
    if not rooms or run.baseline_handicap <= max(min(rooms), 0) or not run.models[0].preprocess:
        return None
    return (
        f"The baseline was scored with other preprocessing, which may have cost it {run.baseline_handicap * 100:.1f} "
        "points and so hide as large a loss. Score it again or, if the difference is meant, declare it with "
        f'--reference-preprocess "{run.models[0].preprocess.ops}".'
    )


def doubt_reference(report: Report, reference: ModelResult, records: Records, doubt: Doubt | None) -> None:
    """No verdict can stand on a reference that does not work."""
    answers = records.predictions[0]
    # Two models that ignore their input agree everywhere, and no label need be there to expose them.
    if (answers == answers[0]).all() and records.content.any():
        doubt = Doubt("Its scores are the same for every image. Check it and --preprocess.")
    if reference.non_finite and report.candidates:
        doubt = Doubt(f"NaN or infinite scores on {reference.non_finite:,} of the images. Check it and --preprocess.")
    if doubt is None:
        return
    report.suggested_label_map = doubt.label_map
    if doubt.only_warns or (not report.candidates and report.verdict in (None, "fail")):
        report.warnings.append(doubt.text)
    else:
        for model in report.gated():
            model.verdict = "error"
        report.verdict, report.next_steps, report.picked = "error", [], None
        report.summary = f"No verdict, because {reference.name} does not work on this data. {doubt.text}"
    report.next_steps += [suggest_label_map(doubt.label_map)] if doubt.label_map else []
