"""The doubts about the set-up that any task can have. A doubt turns a verdict into an error."""

from olive_image_eval import codes
from olive_image_eval.errors import some
from olive_image_eval.findings import Finding
from olive_image_eval.gate.coverage import unjudged_slices
from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.result import ModelResult
from olive_image_eval.options.base import flag
from olive_image_eval.records import Records, packed
from olive_image_eval.tasks import task_of
from olive_image_eval.tasks.judge import Judge


def doubt_reference(judge: Judge, reference: ModelResult | None, records: Records) -> Finding | None:
    """Return a sign that the reference does not work on this data. No verdict can stand on such a reference."""
    if reference and reference.non_finite and len(records.predictions) > 1:
        return codes.REFERENCE_NOT_FINITE(
            f"NaN or infinite scores on {reference.non_finite:,} of the images. Check it and --preprocess."
        )
    # Two models that ignore their input agree everywhere, and no label need be there to expose them.
    answers = packed(records.predictions[0], task_of(records.facts).record)
    first = next(answers)
    if records.content.any() and all(each == first for each in answers):
        return codes.REFERENCE_IGNORES_INPUT("Its scores are the same for every image. Check it and --preprocess.")
    return judge.doubt_reference()


def doubt_candidate(judge: Judge, checks: list[Check]) -> Finding | None:
    """Return why a candidate's checks prove nothing. A candidate that failed needs no doubting, as it is blocked."""
    if not judge.evidence.paired or any(check.verdict == "fail" for check in checks):
        return None
    return judge.doubt_pair() or _baseline_held_back(judge, checks) or _limit_not_measured(judge, checks)


def _limit_not_measured(judge: Judge, checks: list[Check]) -> Finding | None:
    """A limit is not kept for want of evidence: neither one on every class or slice, nor any other."""
    run, asked = judge.run, judge.limits.asked_for()
    skipped = {image.label for image in run.data.skipped}
    lost = [run.labels.class_names[label] for label in judge.unjudged_classes() if label in skipped]
    if lost and "max_class_drop" in asked:
        return codes.LIMIT_NOT_MEASURED(
            f"--max-class-drop cannot be measured for {some(lost)}: every image was invalid. Mend or remove those."
        )
    if "max_slice_drop" in asked and (names := unjudged_slices(judge.subgroups, run.data, judge.limits)):
        return codes.LIMIT_NOT_MEASURED(
            f"--max-slice-drop cannot be measured for {some(names)}: every image is unlabelled or invalid. Mend that."
        )
    if missing := [name for name in asked if all(check.name != name for check in checks)]:
        return codes.LIMIT_NOT_MEASURED(f"{flag(missing[0])} cannot be measured on these images. Check the labels.")
    return None


def _baseline_held_back(judge: Judge, checks: list[Check]) -> Finding | None:
    """A baseline that lost accuracy through the wrong preprocessing would excuse a candidate that is as much worse."""
    run, is_point = judge.run, judge.evidence.method == "point"
    # Only for the overall drop can it be said how much room is left under the limit.
    rooms = [
        check.limit - (check.estimate if is_point else check.high or 0) if check.name == "max_drop" else 0
        for check in checks
        if check.unit == "points" or check.name == "min_relative_accuracy"
    ]
    if not rooms or run.baseline_handicap <= max(min(rooms), 0) or not run.models[0].preprocess:
        return None
    return codes.BASELINE_HELD_BACK(
        f"The baseline was scored with other preprocessing, which may have cost it {run.baseline_handicap * 100:.1f} "
        "points and so hide as large a loss. Score it again or, if the difference is meant, declare it with "
        f'--reference-preprocess "{run.models[0].preprocess.ops}".'
    )
