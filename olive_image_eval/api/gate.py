"""`gate`: from records and limits to the report. Every door's verdict is made here."""

from typing import Any

from olive_image_eval.facts import ModelFacts
from olive_image_eval.judge.advice import conclusion, next_steps
from olive_image_eval.judge.cautions import cautions
from olive_image_eval.judge.device_checks import check_device
from olive_image_eval.judge.evidence import Evidence
from olive_image_eval.judge.latency import Speedup, speedup, summarize_latency
from olive_image_eval.judge.limits import method_for
from olive_image_eval.judge.preconditions import require_observed, require_timed, too_few_images
from olive_image_eval.judge.result import EXIT_CODES, CandidateResult, ModelResult, Report, Samples, worst
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import Records, is_labelled
from olive_image_eval.tasks import task_of
from olive_image_eval.tasks.base import Task


def gate(records: Records, limits: Limits | None) -> Report:
    """Without `limits` there are figures and no verdict, unless a model does not work at all."""
    run, task, given = records.facts, task_of(records.facts), limits or Limits()
    run.limits = given.as_written()
    method = method_for(given, early_stop=run.early_stop)
    samples = Samples(
        evaluated=len(records.ids),
        skipped=len(run.data.skipped),
        labelled=int(is_labelled(records.labels).sum()),
        selected=run.data.selected,
    )
    warnings = [*run.warnings, *cautions(records, given)]
    report = Report(verdict=None, exit_code=0, summary="", warnings=warnings, samples=samples, method=method)
    report.limits, report.layers, report.run = run.limits, run.layers, run
    evidence = [
        Evidence(records.predictions[0], predictions, model > 0, records.labels, method)
        for model, predictions in enumerate(records.predictions)
    ]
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
        of_device = check_device(
            model, model.speedup if isinstance(model, CandidateResult) else None, limits or Limits()
        )
        model.checks = (
            [*task.checks(evidence, limits), *of_device]
            if limits
            else [each for each in of_device if each.verdict == "fail"]
        )
        model.verdict = worst([check.verdict for check in model.checks])
    report.verdict = worst([model.verdict for model in report.gated()])
    if limits and report.verdict == "inconclusive":
        rates = task.rates(limits, paired=paired, labelled=labelled)
        report.warnings += too_few_images(rates, gated[0].method, images=samples.evaluated, labelled=samples.labelled)


def _doubt_reference(report: Report, reference: ModelResult, records: Records, doubt: str | None) -> None:
    """No verdict can stand on a reference that does not work."""
    answers, hashes = records.predictions[0], records.image_hashes
    # Two models that ignore their input agree everywhere, and no label need be there to expose them.
    if (answers == answers[0]).all() and (hashes != hashes[0]).any():
        doubt = "Its scores are the same for every image. Check it and --preprocess."
    if reference.non_finite and report.candidates:
        doubt = f"NaN or infinite scores on {reference.non_finite:,} of the images. Check it and --preprocess."
    if doubt is None:
        return
    if not report.candidates and report.verdict in (None, "fail"):
        report.warnings.append(doubt)
        return
    for model in report.gated():
        model.verdict = "error"
    report.verdict = "error"
    report.summary = f"No verdict, because {reference.name} does not work on this data. {doubt}"
    report.next_steps = []
