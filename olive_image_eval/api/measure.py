"""`measure`: from models and data to records. Every door's inference goes through here."""

import os
from collections.abc import Collection
from contextlib import suppress

from olive_image_eval.api.command_line import pasteable
from olive_image_eval.api.console import progress_bar
from olive_image_eval.api.elsewhere import match_outputs, with_kit_preprocessing
from olive_image_eval.api.gate import gate
from olive_image_eval.api.models import Given, load_models
from olive_image_eval.diagnose.opaque import can_explain
from olive_image_eval.engine.images import Images, choose_images, content_hashes, open_calibration
from olive_image_eval.engine.plan import with_constant_inputs
from olive_image_eval.engine.run import Progress, run_models
from olive_image_eval.engine.stored_run import StoredRun
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import ModelFacts
from olive_image_eval.labelling.new_labels import add_new_labels
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import CalibrationOptions, ImageOptions, MeasureOptions
from olive_image_eval.records import Records
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.providers import reference_target
from olive_image_eval.runners.onnx.runner import OnnxModel


def measure(
    given: dict[str, Given],
    data: object,
    options: MeasureOptions,
    limits: Limits | None,
    *,
    images: Images | None = None,
    calibration_hashes: Collection[bytes] = (),
) -> Records:
    """Score the models, by name. The first of several is the reference.

    `limits` are those that the records will be gated on, if any: what cannot be measured is refused before inference,
    and a run may stop early. `images` replaces the selection that `options` would make of `data`.
    """
    models = load_models(given, options)
    options = _inheriting(with_kit_preprocessing(models.values(), options), next(iter(models.values())))
    images = images or choose_images(data, options)
    models = with_constant_inputs(match_outputs(models, images, options), images, options)
    stored = [model for model in models.values() if isinstance(model, StoredRun)]
    for name in (*(model.identity.path for model in models.values()), images.source.description):
        if any("\ud800" <= character <= "\udfff" for character in name):
            raise EvalError(f"The path {name!a} is not UTF-8, so no report could name it. Rename it.")
    calibrated = {*calibration_hashes}
    if calibration := open_calibration(data, options):
        calibrated.update(content_hashes(calibration, range(len(calibration.entries))))
    notes = []
    for earlier in stored:
        images, note = earlier.shared_with(images, limits.slice_by if limits else [])
        notes += note
    with progress_bar("Scoring") as progress:
        records = run_models(models, images, options, limits, progress)
        if isinstance(baseline := next(iter(models.values())), StoredRun) and len(models) > 1:
            records.facts.baseline_handicap = _handicap(baseline, records, images, options, progress)
    records.facts.findings += [*notes, *(note for model in stored for note in model.relabelled(records))]
    records.facts.data.calibration_overlap = sum(digest.tobytes() in calibrated for digest in records.image_hashes)
    add_new_labels(records, options.new_labels, same_models=False)
    records.facts.data.given_as = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    for each, model, facts in zip(given.values(), models.values(), records.facts.models, strict=True):
        facts.given_as = (
            os.fspath(each)
            if isinstance(each, str | os.PathLike)
            else facts.path
            if isinstance(each, ModelFile)
            else None
        )
        if isinstance(model, OnnxModel) and limits and facts is not records.facts.models[0]:
            _describe_candidate(facts, model.file, next(iter(models.values())), records.facts.data.given_as, options)
    return records


def _inheriting(options: MeasureOptions, reference: Model) -> MeasureOptions:
    """A stored run lends its preprocessing to a comparison that names none."""
    if not isinstance(reference, StoredRun) or options.preprocess is not None or reference.preprocess.assumed:
        return options
    inherited = {name: reference.then.options.get(name) for name in ("preprocess", "ignore_exif")}
    return options.model_copy(update={name: value for name, value in inherited.items() if value})


def _handicap(
    baseline: StoredRun, records: Records, images: Images, options: MeasureOptions, progress: Progress
) -> float:
    """The accuracy that a baseline may have lost by preprocessing that differs, and was not declared to."""
    run = records.facts
    is_same = baseline.preprocess.fingerprint == run.preprocess.fingerprint
    if is_same or options.reference_preprocess is not None:
        return 0
    # Its model, if that is still there and takes today's input, shows what it could have scored.
    with suppress(EvalError):
        if (file := inspect_model(baseline.model.path)).sha256 == baseline.model.sha256:
            both: dict[str, Model] = {
                "then": baseline,
                "today": OnnxModel(file, reference_target(options), options.batch_size),
            }
            output = baseline.model.output and baseline.model.output.name
            quick = options.model_copy(
                update={"no_latency": True, "no_thumbnails": True, "early_stop": False, "output_name": output}
            )
            for today in gate(run_models(both, images, quick, None, progress), None).candidates:
                if today.drop:
                    return max(0, -today.drop.estimate)
                if today.agreement is not None:
                    return 1 - today.agreement
    then = gate(records, None).reference
    return 1 - ((then and "top1" in then.metrics and then.metrics["top1"].value) or 0)


def _describe_candidate(
    facts: ModelFacts, file: ModelFile, reference: Model, data: str | None, options: MeasureOptions
) -> None:
    """What the advice needs, should it fail."""
    facts.scheme, facts.per_channel = file.scheme, file.per_channel
    if (
        data is not None
        and isinstance(reference, OnnxModel)
        and can_explain(file)
        and _takes_same_inputs(reference.file, file)
    ):
        names = {*ImageOptions.model_fields, *CalibrationOptions.model_fields, "output_name"} - {
            "num_parts",
            "part_index",
        }
        same_images = {"data": data, **options.model_dump(include=names, exclude_defaults=True)}
        facts.explain_command = pasteable(
            ["explain", reference.identity.path, facts.path], {**same_images, "out": "explained"}
        )


def _takes_same_inputs(reference: ModelFile, candidate: ModelFile) -> bool:
    """`explain` matches the two graphs from their inputs on."""
    return [each.dtype for each in reference.inputs] == [each.dtype for each in candidate.inputs]
