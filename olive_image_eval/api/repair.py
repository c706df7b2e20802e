"""`repair`: search on one half of the images for settings that keep the limits, and judge once on the other half."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from olive_image_eval import codes
from olive_image_eval.api.command_line import pasteable
from olive_image_eval.api.console import progress_bar
from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.api.metadata import metadata_to_publish
from olive_image_eval.api.models import PathLike
from olive_image_eval.api.output import fresh_output, write_run
from olive_image_eval.api.preprocessing import with_preprocessing_of_files
from olive_image_eval.data.selection import draw, reserved
from olive_image_eval.diagnose.feeding import with_constant_inputs
from olive_image_eval.diagnose.graph_needs import GraphNeeds, Passes
from olive_image_eval.diagnose.layers import split_into_layers
from olive_image_eval.diagnose.outcome import Cost, Outcome, describe_cost, describe_search
from olive_image_eval.diagnose.quantizer import Quantizer, percentile_fits_memory
from olive_image_eval.diagnose.restorer import WeightRestorer
from olive_image_eval.diagnose.search import RepairSearch, SearchResult
from olive_image_eval.diagnose.settings import PASS_TYPES, Settings, starting_settings
from olive_image_eval.engine.images import (
    Images,
    all_images,
    open_calibration,
    split_images,
)
from olive_image_eval.errors import EvalError
from olive_image_eval.findings import Finding
from olive_image_eval.gate.preconditions import TIMING_LIMITS, refuse
from olive_image_eval.gate.result import Report
from olive_image_eval.options.diagnose import RepairOptions
from olive_image_eval.records import Records
from olive_image_eval.runners.onnx.metadata import write_metadata
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.quantization import Scheme
from olive_image_eval.store.model_files import ModelFiles
from olive_image_eval.tasks import task_of

MODEL_FILE, SETTINGS_FILE, WORKFLOW_FILE = "repaired.onnx", "quantization.json", "repaired_workflow.json"
REPAIR_FILES = ModelFiles("repair", (MODEL_FILE, SETTINGS_FILE, WORKFLOW_FILE))


@dataclass(frozen=True)
class Origin:
    """How a workflow made the failing model: the settings of its quantization pass, and its calibration images."""

    settings: Settings
    calibration: Images | None
    with_settings: Callable[[Settings], dict[str, Any]]
    """Returns a copy of the workflow in which the quantization pass has the given settings."""
    warnings: list[str] = field(default_factory=list)


def repair(reference: PathLike, candidate: PathLike, *, data: object, out: PathLike, **options: Any) -> Report:
    """Quantize the reference again so that it keeps the limits that the candidate broke.

    The report judges `out/repaired.onnx`, which is the best that was found even if it fails. `quantization.json` has
    its settings for Olive, and `repair.json` every trial and the cost.
    """
    folder = Path(out)
    with fresh_output(folder, options):
        return repair_into(folder, Path(reference), Path(candidate), data=data, options=RepairOptions.parse(options))


def repair_into(
    folder: Path,
    reference: Path,
    candidate: Path,
    *,
    data: object,
    options: RepairOptions,
    origin: Origin | None = None,
) -> Report:
    """Do the work of `repair` in a folder whose verdict the caller has withdrawn with `fresh_output`."""
    refuse(options, TIMING_LIMITS if options.no_latency else (), "--no-latency is set")
    models = {"reference": inspect_model(reference), "failing": inspect_model(candidate)}
    REPAIR_FILES.require_replaceable(folder, [file for model in models.values() for file in model.files])
    fed = with_constant_inputs(models["reference"], options)
    layered, scheme = split_into_layers(models["reference"], models["failing"]), models["failing"].scheme
    options = with_preprocessing_of_files([*models.values()], data, options)
    needs = GraphNeeds.read(reference)
    start = needs.adjusted(starting_settings(layered, scheme, origin.settings if origin else None))
    before = preparatory_passes(needs, scheme)
    calibration = None
    if scheme == "static":
        calibration = (origin and origin.calibration) or calibration_images(data, options)
    splits = split_images(data, options, calibration=calibration, halves=True)
    assert splits.search

    def judge_trial(model: ModelFile, images: Images, quick: RepairOptions) -> tuple[Report, float]:
        records = measure({"reference": models["reference"], "trial": model}, None, quick, quick, images=images)
        return gate(records, quick), task_of(records.facts).mean_distance(records, 1)

    with tempfile.TemporaryDirectory() as scratch:
        with progress_bar("Searching") as progress:
            quantizer = (
                WeightRestorer(models["failing"], layered, Path(scratch))
                if scheme == "weight-only"
                else Quantizer(fed, before, start, calibration, Path(scratch))
            )
            search = RepairSearch(
                models["reference"], quantizer, splits.search, options, Path(scratch), progress, judge_trial
            )
            del layered, quantizer
            fits = calibration is not None and percentile_fits_memory(models["reference"], len(calibration.selection))
            found = search.run(start, scheme, percentile_fits=fits)
            del search
        # The model gets its final name now, because warnings about it quote the name of its file.
        path = found.model.path.rename(Path(scratch, MODEL_FILE))
        write_metadata(path, metadata_to_publish(splits.verdict, options, *models.values()))
        found = replace(found, model=inspect_model(path))
        # The failing model is scored beside the repair, so that the cost is measured in the same rounds.
        every = measure({**models, "repaired": found.model}, data, options, options, images=splits.verdict)
        outcome = _outcome(found, gate(every, options))
        notes = [*found.warnings, *(origin.warnings if origin else [])]
        records = _without_failing_model(every, (folder / MODEL_FILE).absolute(), notes)
        report = gate(records, options)
        files = _files(found, origin)
    report.findings += REPAIR_FILES.replace(folder, files, outcome.model_dump(mode="json"), passed=not report.exit_code)
    if report.verdict != "error":
        advice = _how_to_reproduce(folder, found.best.settings, before, origin)
        report.findings[:0] = [
            *map(codes.SEARCH_RESULT, (describe_search(found, start), describe_cost(outcome))),
            *advice,
        ]
    write_run(folder, report, records, csv=options.csv)
    return report


def calibration_images(data: object, options: RepairOptions) -> Images:
    """Return the images to calibrate on. They are those of a workflow that `init` writes with the same flags."""
    judged = all_images(data, options)
    if source := open_calibration(data, options):
        seed = RepairOptions.model_fields["seed"].default
        positions, _ = draw(source, range(len(source.entries)), options.calibration_samples, seed)
        return replace(judged, source=source, selection=positions, seed=seed)
    if options.reserve:
        return replace(judged, selection=reserved(judged.source, options))
    raise EvalError("repair needs images to calibrate on: give --calibration, --calibration-split or --reserve.")


def preparatory_passes(needs: GraphNeeds, scheme: Scheme | None) -> Passes:
    """Return the passes that a repair applies to the reference first. A weight-only model is not quantized again."""
    return {} if scheme == "weight-only" else needs.passes_before(PASS_TYPES[scheme][0])


def _files(found: SearchResult, origin: Origin | None) -> dict[str, bytes]:
    settings = found.best.settings
    documents = {
        SETTINGS_FILE: settings,
        **({WORKFLOW_FILE: origin.with_settings(settings)} if origin else {}),
    }
    contents = {name: (json.dumps(document, indent=2) + "\n").encode() for name, document in documents.items()}
    return {**contents, MODEL_FILE: found.model.path.read_bytes()}


def _outcome(found: SearchResult, of_all: Report) -> Outcome:
    reference, failing, repaired = (Cost.of(model) for model in (of_all.reference, *of_all.candidates) if model)
    return Outcome(
        best=found.best,
        trials=found.trials,
        search_images=found.images,
        reference=reference,
        failing=failing,
        repaired=repaired,
    )


def _without_failing_model(every: Records, path: Path, notes: list[str]) -> Records:
    """Return the records of the reference and the repair alone, since the failing model would fail the whole run."""
    reference, failing, repaired = every.facts.models
    repaired = repaired.replace(path=str(path), explain_command=None)
    findings = [
        *(each for each in every.facts.findings if each.subject != failing.name),
        *map(codes.SEARCH_NOTE, notes),
    ]
    facts = every.facts.replace(models=[reference, repaired], findings=findings)
    return replace(every, facts=facts, predictions=[every.predictions[0], every.predictions[-1]])


def _how_to_reproduce(folder: Path, settings: Settings, before: Passes, origin: Origin | None) -> list[Finding]:
    how = "Olive makes it with this pass" if "type" in settings else "To make it, add this to the failing model's pass"
    steps = [codes.SEARCH_RESULT(f"The model is {folder / MODEL_FILE}. {how}:", command=json.dumps(settings))]
    if before:
        steps.append(
            codes.SEARCH_RESULT("The reference needs these passes before that one:", command=json.dumps(before))
        )
    if origin:
        command = pasteable(["run"], {"config": folder / WORKFLOW_FILE})
        steps.append(
            codes.SEARCH_RESULT(f"Or, in {Path.cwd()}, run the repaired copy of the workflow:", command=command)
        )
    return steps
