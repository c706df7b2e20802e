"""The doubts about the set-up that any task can have, and `--allow`, which accepts a doubt or a default guard."""

from collections.abc import Iterable, Iterator
from importlib import import_module

from olive_image_eval import codes
from olive_image_eval.errors import EvalError, some, suggest
from olive_image_eval.findings import CODES, Finding
from olive_image_eval.gate.answers import LARGE_GAIN
from olive_image_eval.gate.coverage import unjudged_slices
from olive_image_eval.gate.intervals import z_for
from olive_image_eval.gate.metric import Check, Metric
from olive_image_eval.gate.result import ModelResult
from olive_image_eval.options.base import flag
from olive_image_eval.options.limits import EvidenceOptions, Limits
from olive_image_eval.records import Records, packed
from olive_image_eval.tasks import TASKS, task_of, task_type
from olive_image_eval.tasks.judge import Judge

_GAIN_BY_LUCK = 0.002


def require_known_codes(limits: EvidenceOptions) -> None:
    """Raise an error if `--allow` names a limit, or anything else that it cannot accept."""
    if not limits.allow:
        return
    # A code is known once the module that declares it has been imported.
    import_module("olive_image_eval.data.codes")
    for task in TASKS:
        task_type(task)
    for name in limits.allow:
        if name in Limits.model_fields:
            raise EvalError(f"--allow cannot accept a limit that fails. Loosen {flag(name)} instead.")
        if name not in CODES:
            raise EvalError(f"--allow: no finding has the code {name!r}.{suggest(name, CODES)}")
        if not CODES[name].can_be_allowed:
            raise EvalError(
                f"--allow cannot accept {name}, since that finding leaves nothing to judge. {CODES[name].meaning}"
            )


def marked(doubts: Iterable[Finding], limits: Limits) -> list[Finding]:
    """Return the findings, with those doubts marked that `--allow` accepts."""
    return [each.accepted() if each.severity == "error" and each.code in limits.allow else each for each in doubts]


def without_allowed(checks: list[Check], limits: Limits, model: str) -> tuple[list[Check], list[Finding]]:
    """Take out the default guards that `--allow` accepts, and return them as findings.

    The summaries of the other default guards gain a sentence that says how to accept them.
    """
    kept, accepted = [], []
    for check in checks:
        if check.name in limits.allow:
            accepted.append(CODES[check.name](check.summary, subject=model).accepted())
        elif check.name in CODES:
            kept.append(check.replace(summary=f"{check.summary} {CODES[check.name].how_to_allow()}"))
        else:
            kept.append(check)
    return kept, accepted


def doubt_reference(judge: Judge, reference: ModelResult | None, records: Records) -> Iterator[Finding]:
    """Yield the signs that the reference does not work on this data. No verdict can stand on such a reference."""
    if reference and reference.non_finite:
        if len(records.predictions) == 1:  # A model that is judged alone fails for that.
            return
        yield codes.REFERENCE_NOT_FINITE(
            f"The reference gives NaN or infinite scores on {reference.non_finite:,} of the images. Check that model "
            "and --preprocess."
        )
    # Two models that ignore their input agree everywhere, and no label need be there to expose them.
    answers = packed(records.predictions[0], task_of(records.facts).stored_record)
    first = next(answers)
    if records.content.any() and all(each == first for each in answers):
        yield codes.REFERENCE_IGNORES_INPUT(
            "The reference's scores are the same for every image. Check that model and --preprocess."
        )
    yield from judge.doubt_reference()


def doubt_candidate(judge: Judge, checks: list[Check]) -> Iterator[Finding]:
    """Yield the reasons why a candidate's checks prove nothing."""
    if not judge.evidence.paired:
        return
    yield from judge.doubt_reading()
    if all(check.verdict != "fail" for check in checks):  # A candidate that failed is blocked anyway.
        yield from judge.doubt_pair()
        yield from _baseline_held_back(judge, checks)
        yield from _far_better(judge)
        yield from _limit_not_measured(judge, checks)


def _far_better(judge: Judge) -> Iterator[Finding]:
    """A large gain nearly always means that the reference was fed, ordered or read wrongly, which hides a loss."""
    # An anytime-valid interval is wide enough as it is.
    widening = 1 if judge.evidence.method == "anytime" else z_for(_GAIN_BY_LUCK) / z_for(judge.evidence.alpha)

    def is_large_gain(drop: Metric) -> bool:
        found = drop.interval
        return found.estimate <= -LARGE_GAIN and found.estimate + widening * (found.high - found.estimate) < 0

    if gain := next((each for each in judge.metrics if each.unit == "points" and is_large_gain(each)), None):
        yield codes.CANDIDATE_FAR_BETTER(
            f"The candidate is {-100 * gain.interval.estimate:.1f} points better than the reference ({gain.title}), "
            "which quantizing does not achieve. Check that the models are not swapped, and that --preprocess, the "
            "order of the classes and the output are right for the reference."
        )


def _limit_not_measured(judge: Judge, checks: list[Check]) -> Iterator[Finding]:
    """A limit is not kept for want of evidence: neither one on every class or slice, nor any other."""
    run, asked = judge.run, judge.limits.asked_for()
    skipped = {image.label for image in run.data.skipped}
    lost = [run.labels.class_names[label] for label in judge.unjudged_classes() if label in skipped]
    if lost and "max_class_drop" in asked:
        yield codes.LIMIT_NOT_MEASURED(
            f"--max-class-drop cannot be measured for {some(lost)}, because every image of theirs was invalid. Mend or "
            "remove those images."
        )
    elif "max_slice_drop" in asked and (names := unjudged_slices(judge.subgroups, run.data, judge.limits)):
        yield codes.LIMIT_NOT_MEASURED(
            f"--max-slice-drop cannot be measured for {some(names)}, because every image there is unlabelled or "
            "invalid. Label, mend or remove those images."
        )
    elif missing := [name for name in asked if all(check.name != name for check in checks)]:
        yield codes.LIMIT_NOT_MEASURED(f"{flag(missing[0])} cannot be measured on these images. Check the labels.")


def _baseline_held_back(judge: Judge, checks: list[Check]) -> Iterator[Finding]:
    """A baseline that lost accuracy through the wrong preprocessing would excuse a candidate that is as much worse."""
    run, is_point = judge.run, judge.evidence.method == "point"
    # Only for the overall drop can it be said how much room is left under the limit.
    rooms = [
        check.limit - (check.estimate if is_point else check.high or 0) if check.name == "max_drop" else 0
        for check in checks
        if check.unit == "points" or check.name == "min_relative_accuracy"
    ]
    if rooms and run.baseline_handicap > max(min(rooms), 0) and run.models[0].preprocess:
        yield codes.BASELINE_HELD_BACK(
            "The baseline was scored with other preprocessing, which may have cost it "
            f"{run.baseline_handicap * 100:.1f} points and so hide as large a loss. Score it again or, if the "
            f'difference is meant, declare it with --reference-preprocess "{run.models[0].preprocess.ops}".'
        )
