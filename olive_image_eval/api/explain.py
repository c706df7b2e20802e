"""`explain`: compares a quantized model with its reference, and finds which layers cause the difference."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval import codes
from olive_image_eval.api.command_line import pasteable
from olive_image_eval.api.console import progress_bar
from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.api.models import PathLike, named
from olive_image_eval.api.output import as_folder, fresh_output, write_run
from olive_image_eval.api.preprocessing import with_preprocessing_of_files
from olive_image_eval.diagnose.damage import rank_layers
from olive_image_eval.diagnose.feeding import with_constant_inputs
from olive_image_eval.diagnose.layers import split_into_layers
from olive_image_eval.engine.images import choose_images
from olive_image_eval.findings import Finding
from olive_image_eval.gate.preconditions import DEVICE_LIMITS, TIMING_LIMITS, limit_in_reach, too_few_images
from olive_image_eval.gate.result import Report
from olive_image_eval.options.diagnose import ExplainOptions
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.tasks import task_of

_MOST_RESERVED = 100
_LARGEST_RESERVED_SHARE = 0.2


def explain(
    reference: PathLike, candidate: PathLike, *, data: object, out: PathLike | None = None, **options: Any
) -> Report:
    """Rank the layers of a QDQ, dynamic or weight-only model by the damage that each does, in `layers` of the report.

    The report's verdict and exit code are the gate's, as from `compare`. Without labels and limits it has no verdict.
    """
    folder = as_folder(out)
    with fresh_output(folder, options):
        parsed = ExplainOptions.parse(options)
        original, quantized = inspect_model(Path(reference)), inspect_model(Path(candidate))
        layered = split_into_layers(with_constant_inputs(original, parsed), quantized)
        parsed = with_preprocessing_of_files([original, quantized], data, parsed)
        images = choose_images(data, parsed)
        labelled = parsed.real_labels or any(images.source.entries[position].labels for position in images.selection)
        limits = parsed if parsed.asked_for() or labelled else None
        # Speed says nothing of the layers, so only a limit has it measured.
        untimed = parsed if {*TIMING_LIMITS} & {*parsed.asked_for()} else parsed.replace(no_latency=True)
        models = dict(zip(named([reference, candidate]), (original, quantized), strict=True))
        records = measure({**models}, data, untimed, limits, images=images)
        with progress_bar("Probing layers") as progress:
            ranking = rank_layers(layered, original, quantized, images, records.facts, parsed, progress)
        records = replace(records, facts=records.facts.replace(layers=[layer for _, layer in ranking]))
        report = gate(records, limits)
        if report.verdict is None:
            report.summary = (
                f"Explained on {len(records.ids):,} images. Without labels or --min-agreement there is no verdict."
            )
        elif report.verdict == "pass":
            report.findings.append(
                codes.SEARCH_RESULT(
                    "Nothing needs repair. The layers' shares of the damage add up to 100% even in a healthy model."
                )
            )
        elif _lost_accuracy(report) and isinstance(data, str | os.PathLike):
            report.findings.insert(0, _offer_repair(original, quantized, os.fspath(data), parsed, folder, report))
        if folder:
            write_run(folder, report, records, csv=parsed.csv)
        return report


def _lost_accuracy(report: Report) -> bool:
    failed = {check.name for check in report.candidates[0].checks if check.verdict == "fail"}
    return report.verdict == "fail" and bool(failed - {*DEVICE_LIMITS, "placement"})


def _offer_repair(
    reference: ModelFile, candidate: ModelFile, data: str, options: ExplainOptions, folder: Path | None, report: Report
) -> Finding:
    """Return the step that repairs the model, under a limit that the images left for its verdict are able to show."""
    assert report.run
    flags = options.model_dump(exclude={"half"}, exclude_defaults=True) | options.as_written()
    images = left = report.samples.evaluated * (2 if options.half else 1)
    if not (options.calibration or options.calibration_split or options.reserve):
        if candidate.scheme == "static":
            flags["reserve"] = max(1, min(_MOST_RESERVED, int(images * _LARGEST_RESERVED_SHARE)))
        left -= flags.get("reserve") or images // 2  # Without calibration images, one half steers the search.
    labelled = left * report.samples.labelled // report.samples.evaluated
    message = "Look for settings that pass, with the fewest layers in float:"
    rates = task_of(report.run).judge.rate_limits(options, paired=True, labelled=labelled > 0)
    for rate, limit in rates.items():
        if shortage := next(too_few_images({rate: limit}, options.rule, images=left, labelled=labelled), None):
            why = f"`repair` needs some images for its search, and judges the rest. {shortage.message}"
            if rate.metric.option != "max_drop" or not (reach := limit_in_reach(rate, labelled)):
                return codes.REPAIR_MODEL(why)
            flags["max_drop"] = f"{100 * reach:g}%"
            message = f"{why} If a loss of {100 * reach:g} points is acceptable, this looks for settings that keep it:"
    flags = {"data": data, **flags, "out": (folder or Path()) / "repair"}
    return codes.REPAIR_MODEL(message, command=pasteable(["repair", str(reference.path), str(candidate.path)], flags))
