"""`measure`: from models and data to records. Every door's inference goes through here."""

import os
from collections.abc import Collection

from olive_image_eval.api.command_line import pasteable
from olive_image_eval.api.console import progress_bar
from olive_image_eval.api.models import Given, load_models
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.images import Images, choose_images, content_hashes, open_calibration
from olive_image_eval.evaluation.run import run_models
from olive_image_eval.evaluation.stored_run import StoredRun
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import ImageOptions, MeasureOptions
from olive_image_eval.records import Records
from olive_image_eval.runners.base import Model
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
    options = _inheriting(options, next(iter(models.values())))
    images = images or choose_images(data, options)
    for name in (*(model.identity.path for model in models.values()), images.source.description):
        if any("\ud800" <= character <= "\udfff" for character in name):
            raise EvalError(f"The path {name!a} is not UTF-8, so no report could name it. Rename it.")
    calibrated = {*calibration_hashes}
    if calibration := open_calibration(data, options):
        calibrated.update(content_hashes(calibration, range(len(calibration.entries))))
    with progress_bar("Scoring") as progress:
        records = run_models(models, images, options, limits, progress)
    records.facts.data.calibration_overlap = sum(digest.tobytes() in calibrated for digest in records.image_hashes)
    if isinstance(data, str | os.PathLike):
        _offer_explain(records, list(models.values()), os.fspath(data), options)
    return records


def _inheriting(options: MeasureOptions, reference: Model) -> MeasureOptions:
    """A stored run lends its preprocessing to a comparison that names none."""
    if not isinstance(reference, StoredRun) or options.preprocess is not None or reference.preprocess.assumed:
        return options
    inherited = {name: reference.then.options.get(name) for name in ("preprocess", "ignore_exif")}
    return options.model_copy(update={name: value for name, value in inherited.items() if value})


def _offer_explain(records: Records, models: list[Model], data: str, options: MeasureOptions) -> None:
    names = {*ImageOptions.model_fields, "output_name"} - {"num_parts", "part_index"}
    same_images = {"data": data, **options.model_dump(include=names, exclude_defaults=True)}
    for model, facts in zip(models[1:], records.facts.models[1:], strict=True):
        if isinstance(models[0], OnnxModel) and isinstance(model, OnnxModel) and model.file.is_qdq:
            facts.explain_command = pasteable(["explain", models[0].identity.path, facts.path], same_images)
