"""`tune`: from a float model to the fastest or smallest one that passes the gate."""

import logging
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval import codes
from olive_image_eval.api.command_line import pasteable
from olive_image_eval.api.gate import gate
from olive_image_eval.api.models import PathLike
from olive_image_eval.api.output import fresh_output, write_run
from olive_image_eval.facts import RunFacts
from olive_image_eval.gate.result import Report
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.tune import TuneOptions, parse_duration
from olive_image_eval.store.model_files import ModelFiles
from olive_image_eval.tuning.budget import Budget
from olive_image_eval.tuning.job import Job, plan_job
from olive_image_eval.tuning.search import Judged, TuneSearch
from olive_image_eval.tuning.trials import Say
from olive_image_eval.workflow.draft import formatted, write_files
from olive_image_eval.workflow.file import WORKFLOW_FILE

MODEL_FILE = "model.onnx"
_FILES = ModelFiles("tune", (MODEL_FILE, WORKFLOW_FILE))
_OUT_OF_TIME = "The budget ended the search. Run it again with a larger --budget: what was made and scored is reused."


def tune(
    model: PathLike, *, data: PathLike | None = None, out: PathLike, target: str = "cpu", **options: Any
) -> Report:
    """Quantize `model` in several ways, and publish the fastest or smallest that passes as `out/model.onnx`.

    It takes what `init` takes, the gate's limits, `pick` and `budget`. The report judges the winner, and lists every
    trial. Unless its exit code is 0, nothing is published. Progress is logged at the level INFO.
    """
    source = None if data is None else os.fspath(data)
    return tune_into(Path(out), os.fspath(model), source, target, options, logging.getLogger(__name__).info)


def tune_into(folder: Path, model: str, data: str | None, target: str, options: dict[str, Any], say: Say) -> Report:
    """Do the work of `tune`, and pass a line on each step to `say`."""
    started = time.monotonic()
    with fresh_output(folder, options):
        _FILES.require_replaceable(folder, [Path(model)])
        parsed = TuneOptions.parse(options)
        job = plan_job(model, data, target, folder, options)
        write_files({**job.draft.scripts, **job.draft.arrays}, folder)
        for note in job.draft.notes:
            say(note)
        budget = Budget(started + parse_duration(parsed.budget))
        search = TuneSearch(job, parsed.pick, budget, say)
        best = search.run()
        warnings = [*job.draft.notes, *search.trials.warnings, *([_OUT_OF_TIME] if budget.ran_out else [])]
        but_limits = Limits.model_fields.keys() - {"pick"}
        given = parsed.model_dump(mode="json", exclude=but_limits, exclude_defaults=True)
        run = best.records.facts.replace(
            findings=[*best.records.facts.findings, *map(codes.SEARCH_NOTE, dict.fromkeys(warnings))],
            tuned={"model": model, "data": data, "target": target, **given, "out": str(folder)},
        )
        report = (_publish if best.report.exit_code == 0 else _withhold)(job, best, search, run)
        write_run(folder, report, best.records, csv=parsed.csv)
        return report


def _publish(job: Job, best: Judged, search: TuneSearch, run: RunFacts) -> Report:
    """Write the winner and its workflow, and return the report that says so."""
    workflow = formatted(job.with_passes(job.conversion | best.trial.passes))
    files = {MODEL_FILE: best.trial.file.path.read_bytes(), WORKFLOW_FILE: workflow.encode()}
    _FILES.replace(job.folder, files, {}, passed=True)
    reference, winner = run.models
    models = [reference, winner.replace(path=str(job.folder / MODEL_FILE))]
    run = run.replace(models=models, trials=search.table(published=best.trial))
    report = gate(replace(best.records, facts=run), best.limits)
    message = f"The model is {job.folder / MODEL_FILE}. In that folder, this makes it again:"
    step = codes.SEARCH_RESULT(message, command=pasteable(["run"], {"config": WORKFLOW_FILE}))
    summary = f"Published {best.trial.name}, of {len(search.trials.made)} tried. {report.summary}"
    return report.replace(picked=best.trial.name, summary=summary, findings=[step, *report.findings])


def _withhold(job: Job, best: Judged, search: TuneSearch, run: RunFacts) -> Report:
    """Move an earlier winner aside, and return the report. It moves only now, so that bad input moves nothing."""
    moved = _FILES.replace(job.folder, {}, {}, passed=False)
    run = run.replace(findings=[*run.findings, *moved], trials=search.table(published=None))
    report = gate(replace(best.records, facts=run), best.limits)
    better = "faster" if search.goal == "fastest" else "smaller"
    reason = f"no model is clearly {better} than the float one" if search.found_no_gain else "no model passed"
    summary = f"Nothing was published: {reason}. The likeliest was {best.trial.name}. {report.summary}"
    return report.replace(summary=summary)
