"""`gate`: from records and limits to the report. Every door's verdict is made here."""

from typing import Any

from olive_image_eval.api.command_line import flags, repeating
from olive_image_eval.api.set_up import doubt_candidate, doubt_reference
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import ModelFacts, RunFacts
from olive_image_eval.gate.advice import conclusion, next_steps
from olive_image_eval.gate.cautions import cautions, say_unjudged
from olive_image_eval.gate.coverage import check_unscored, unjudged_slices
from olive_image_eval.gate.device_checks import check_device
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.groups import beyond_chance, describe
from olive_image_eval.gate.latency import Speedup, speedup, summarize_latency
from olive_image_eval.gate.limits import method_for
from olive_image_eval.gate.pick import pick
from olive_image_eval.gate.preconditions import require_observed, require_timed, too_few_images
from olive_image_eval.gate.result import (
    EXIT_CODES,
    CandidateResult,
    LabelChanges,
    ModelResult,
    Report,
    Samples,
    worst,
)
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import Records, is_labelled
from olive_image_eval.tasks import task_of
from olive_image_eval.tasks.answers.label_changes import changed_rows
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.classification import Classification


def gate(records: Records, limits: Limits | None) -> Report:
    """Without `limits` there are figures and no verdict, unless a model does not work at all."""
    run, task, given = records.facts, task_of(records.facts), limits or Limits()
    run.limits, run.spellings = given.as_written(), given.spellings()
    if given.label_changes and not isinstance(task, Classification):
        raise EvalError(f"--label-changes needs answers that are classes, which the task {run.task.name} has not.")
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
    report.limits, report.layers, report.run, run.command = run.limits, run.layers, run, repeating(run)
    evidence = [Evidence.of(records, model, given) for model in range(len(run.models))]
    report.alpha, report.trials = evidence[0].alpha, run.trials
    if records.ids:
        report.warnings += task.cautions(evidence[0], given)
        report.reference = ModelResult(**_figures(task, run.models[0], evidence[0]))
        report.candidates = [
            CandidateResult(**_figures(task, model, each), speedup=_speedup(run.models[0], model))
            for model, each in zip(run.models[1:], evidence[1:], strict=True)
        ]
    if report.reference is None or run.data.num_parts > 1:
        report.summary = f"Part {run.data.part_index} of parts 0 to {run.data.num_parts - 1} has no verdict."
        report.next_steps = ["To get one, give the folders of all parts to `olive-image-eval report`, with --out."]
        return report

    report.unjudged_classes = task.unjudged_classes(evidence[0])
    report.warnings += say_unjudged(report.unjudged_classes, run)
    if given.slice_by and (names := unjudged_slices(task.groups(evidence[0]), run.data, given)):
        report.warnings.append(f"Never judged, as every image is unlabelled or invalid: the slices {names}.")
    _apply_limits(report, task, evidence[1:] or evidence, limits)
    if given.pick and report.verdict:
        _pick(report, run, given)
    if run.trials and report.verdict == "pass" and any(trial.outcome == "published" for trial in run.trials):
        report.picked = report.candidates[0].name
    if given.label_changes:
        changed, missing = map(len, changed_rows(records))
        report.label_changes = LabelChanges(changed=changed, labelled=changed - missing, missing=missing)
    report.next_steps = next_steps(report, flags({name: value for name, value in run.limits.items() if name != "pick"}))
    report.summary = conclusion(report, given)
    doubt_reference(report, report.reference, records, task.doubt(evidence[0]))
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
            faster = model.speedup if isinstance(model, CandidateResult) else None
            model.checks = [*task.checks(evidence, limits), *check_device(model, faster, limits)]
            model.checks += check_unscored(task.groups(evidence), task.run.data, limits) if paired else []
            model.checks += doubt_candidate(task, evidence, limits, model.checks)
        else:
            model.checks = [check for check in check_device(model, None, Limits()) if check.verdict == "fail"]
        model.verdict = worst([check.verdict for check in model.checks])
        for option, groups in task.groups(evidence).items() if paired and evidence.has_labels else ():
            if losing := beyond_chance(groups):
                report.warnings.append(
                    f"{model.name} lost beyond chance in the {option.split('_')[1]} {describe(losing)}."
                )
    report.verdict = worst([model.verdict for model in report.gated()])
    if limits and report.verdict == "inconclusive":
        rates = task.rates(limits, paired=paired, labelled=labelled)
        report.warnings += too_few_images(rates, gated[0].method, images=samples.evaluated, labelled=samples.labelled)


def _pick(report: Report, run: RunFacts, limits: Limits) -> None:
    """The best verdict decides, where without --pick the worst does."""
    report.verdict = min((model.verdict for model in report.gated()), key=list(EXIT_CODES).index)
    if report.verdict == "pass" or (report.verdict == "inconclusive" and limits.on_inconclusive == "allow"):
        able = {model.name for model in report.gated() if model.verdict == report.verdict}
        report.picked = pick([model for model in run.models if model.name in able], str(limits.pick)).name
