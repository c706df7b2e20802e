"""`gate`: from records and limits to the report. Every door's verdict is made here."""

from typing import Any

from olive_image_eval.errors import EvalError, some
from olive_image_eval.facts import ModelFacts, RunFacts
from olive_image_eval.judge.advice import conclusion, next_steps, suggest_label_map
from olive_image_eval.judge.cautions import cautions, say_unjudged
from olive_image_eval.judge.device_checks import check_device
from olive_image_eval.judge.evidence import Evidence
from olive_image_eval.judge.groups import beyond_chance, describe
from olive_image_eval.judge.latency import Speedup, speedup, summarize_latency
from olive_image_eval.judge.limits import Method, method_for
from olive_image_eval.judge.preconditions import require_observed, require_timed, too_few_images
from olive_image_eval.judge.result import EXIT_CODES, CandidateResult, Check, ModelResult, Report, Samples, worst
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import Records, is_labelled
from olive_image_eval.tasks import task_of
from olive_image_eval.tasks.base import Doubt, Task


def gate(records: Records, limits: Limits | None) -> Report:
    """Without `limits` there are figures and no verdict, unless a model does not work at all."""
    run, task, given = records.facts, task_of(records.facts), limits or Limits()
    run.limits, run.spellings = given.as_written(), given.spellings()
    if absent := [column for column in given.slice_by if column not in records.columns]:
        raise EvalError(f"--slice-by: the run did not keep the column {absent[0]!r}. Run it again with this flag.")
    task.decide(records, given)
    method = method_for(given, early_stop=run.early_stop)
    samples = Samples(
        evaluated=len(records.ids),
        skipped=len(run.data.skipped),
        labelled=int(is_labelled(records.labels).sum()),
        distinct=len(set(records.content.tolist())),
        selected=run.data.selected,
    )
    warnings = [*run.warnings, *cautions(records, given)]
    report = Report(verdict=None, exit_code=0, summary="", warnings=warnings, samples=samples, method=method)
    report.limits, report.layers, report.run = run.limits, run.layers, run
    evidence = [Evidence.of(records, model, method, given.slice_by) for model in range(len(run.models))]
    if records.ids:
        report.warnings += task.cautions(evidence[0], given)
        report.reference = ModelResult(**_figures(task, run.models[0], evidence[0]))
        report.candidates = [
            CandidateResult(**_figures(task, model, each), speedup=_speedup(run.models[0], model))
            for model, each in zip(run.models[1:], evidence[1:], strict=True)
        ]
    if report.reference is None or run.data.num_parts > 1:
        report.summary = f"Part {run.data.part_index} of parts 0 to {run.data.num_parts - 1} has no verdict."
        report.next_steps = ["Merge all parts to get one:\nolive-image-eval report PART_DIR... --out DIR"]
        return report

    report.unjudged_classes = task.unjudged_classes(evidence[0])
    report.warnings += say_unjudged(report.unjudged_classes, run)
    _apply_limits(report, task, evidence[1:] or evidence, limits)
    report.next_steps = next_steps(report)
    report.summary = conclusion(report, given)
    _doubt_reference(report, report.reference, records, task.doubt(evidence[0]))
    allowed = report.verdict == "inconclusive" and given.on_inconclusive == "allow"
    report.exit_code = 0 if allowed else EXIT_CODES[report.verdict]
    return report


def _figures(task: Task, model: ModelFacts, evidence: Evidence) -> dict[str, Any]:
    return {
        "name": model.name,
        "path": model.path,
        "size_mb": None if model.size_bytes is None else model.size_bytes / 1e6,
        "non_finite": int((~task.is_answered(evidence.candidate)).sum()),
        "placement": model.placement,
        "latency": summarize_latency(model.timing) if model.timing else None,
        **task.figures(evidence),
    }


def _speedup(reference: ModelFacts, candidate: ModelFacts) -> Speedup | None:
    before, after = reference.timing, candidate.timing
    return speedup(before, after) if before and after and not (before.elsewhere or after.elsewhere) else None


def _apply_limits(report: Report, task: Task, gated: list[Evidence], limits: Limits | None) -> None:
    paired, labelled, samples = gated[0].paired, gated[0].has_labels, report.samples
    if limits:
        task.require_judgeable(limits, paired=paired, labelled=labelled)
        require_observed(limits, task.run.models)
        require_timed(limits, task.run.models)
    for model, evidence in zip(report.gated(), gated, strict=True):
        if limits:
            model.checks = _checks(task, model, evidence, limits)
        else:
            model.checks = [check for check in check_device(model, None, Limits()) if check.verdict == "fail"]
        model.verdict = worst([check.verdict for check in model.checks])
        for option, groups in task.groups(evidence).items() if paired and labelled else ():
            if losing := beyond_chance(groups):
                report.warnings.append(
                    f"{model.name} lost beyond chance in the {option.split('_')[1]} {describe(losing)}."
                )
    report.verdict = worst([model.verdict for model in report.gated()])
    if limits and report.verdict == "inconclusive":
        rates = task.rates(limits, paired=paired, labelled=labelled)
        report.warnings += too_few_images(rates, gated[0].method, images=samples.evaluated, labelled=samples.labelled)


def _checks(task: Task, model: ModelResult, evidence: Evidence, limits: Limits) -> list[Check]:
    candidate = model if isinstance(model, CandidateResult) else None
    checks = [*task.checks(evidence, limits), *check_device(model, candidate.speedup if candidate else None, limits)]
    if candidate and all(check.verdict != "fail" for check in checks):
        unseen = _skipped_class(task, evidence, limits)
        doubt = task.doubt_pair(evidence, limits) or _handicap(task.run, checks, evidence.method) or unseen
        checks += [Check(name="set_up", verdict="error", limit=0, estimate=1, summary=doubt)] if doubt else []
    return checks


def _skipped_class(task: Task, evidence: Evidence, limits: Limits) -> str | None:
    skipped = {image.label for image in task.run.data.skipped}
    lost = [task.run.labels.class_names[label] for label in task.unjudged_classes(evidence) if label in skipped]
    if not lost or "max_class_drop" not in limits.asked_for():
        return None
    return f"--max-class-drop cannot be measured for {some(lost)}: every image was invalid. Mend or remove those."


def _handicap(run: RunFacts, checks: list[Check], method: Method) -> str | None:
    """A baseline that the wrong preprocessing held back would excuse a candidate that is as much worse."""
    drop = next((check for check in checks if check.name == "max_drop"), None)
    room = drop.limit - (drop.estimate if method == "point" else drop.high or 0) if drop else 0
    if run.baseline_handicap <= max(room, 0) or not run.models[0].preprocess:
        return None
    return (
        f"The baseline was scored with other preprocessing, which may have cost it {run.baseline_handicap * 100:.1f} "
        "points and so hide as large a loss. Score it again or, if the difference is meant, declare it with "
        f'--reference-preprocess "{run.models[0].preprocess.ops}".'
    )


def _doubt_reference(report: Report, reference: ModelResult, records: Records, doubt: Doubt | None) -> None:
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
        report.verdict, report.next_steps = "error", []
        report.summary = f"No verdict, because {reference.name} does not work on this data. {doubt.text}"
    report.next_steps += [suggest_label_map(doubt.label_map)] if doubt.label_map else []
