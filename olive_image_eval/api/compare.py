"""`compare` and `evaluate`."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from olive_image_eval.api.command_line import pasteable
from olive_image_eval.api.console import progress_bar
from olive_image_eval.api.output import fresh_output, write_run
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.baseline import Baseline
from olive_image_eval.evaluation.images import Images, choose_images, content_hashes, open_calibration
from olive_image_eval.evaluation.run import run_models
from olive_image_eval.judge.gate import judge
from olive_image_eval.judge.result import Report
from olive_image_eval.options.run import CompareOptions, ImageOptions
from olive_image_eval.records import Records
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.storage import PREVIOUS, RECORDS_FILE, names_a_run

PathLike = str | os.PathLike[str]


def compare(
    reference: PathLike,
    candidates: PathLike | Sequence[PathLike],
    *,
    data: object,
    out: PathLike | None = None,
    **options: Any,
) -> Report:
    """Judge ONNX models against a reference: an ONNX model, or the output folder of an earlier run.

    `options` are the command's flags in snake_case. Whatever the verdict, the report is returned; bad input raises
    `EvalError`. Files are written only if `out` is given.
    """
    paths = [Path(candidates)] if isinstance(candidates, str | os.PathLike) else [Path(each) for each in candidates]
    folder, reference = as_folder(out), Path(reference)
    if folder and reference.resolve() in [(folder / name).resolve() for name in ("", RECORDS_FILE, PREVIOUS)]:
        raise EvalError(f"--out {folder} holds the baseline, which would be overwritten. Choose another folder.")
    with fresh_output(folder):
        parsed = _parse(options, folder)
        if not paths:
            raise EvalError("compare needs a candidate. For one model alone, use evaluate.")
        baseline = Baseline(reference, parsed.baseline_model) if names_a_run(reference) else None
        if baseline and parsed.preprocess is None and not baseline.run.preprocess.assumed:
            inherited = {name: baseline.run.options.get(name) for name in ("preprocess", "ignore_exif")}
            parsed = parsed.model_copy(update={name: value for name, value in inherited.items() if value})
        models = named_models(paths if baseline else [reference, *paths])
        records = score(models, data, choose_images(data, parsed), parsed, baseline=baseline)
        return conclude(records, parsed, folder)


def evaluate(model: PathLike, *, data: object, out: PathLike | None = None, **options: Any) -> Report:
    """Score one ONNX model, and gate it if a limit is given. Without labels it only predicts."""
    folder = as_folder(out)
    with fresh_output(folder):
        parsed = _parse(options, folder)
        records = score(named_models([Path(model)]), data, choose_images(data, parsed), parsed)
        return conclude(records, parsed, folder)


def _parse(options: dict[str, Any], folder: Path | None) -> CompareOptions:
    parsed = CompareOptions.parse(options)
    if parsed.num_parts > 1 and folder is None:
        raise EvalError("--num-parts needs --out: a part has no verdict, and is of use only when merged.")
    return parsed


def as_folder(out: PathLike | None) -> Path | None:
    return None if out is None else Path(out)


def named_models(paths: list[Path]) -> dict[str, ModelFile]:
    """Each model is named by its file, with as much of its path as tells it from the others."""
    parts = [(*path.absolute().parent.parts, path.stem) for path in paths]
    models = {}
    for number, (path, own) in enumerate(zip(paths, parts, strict=True), 1):
        others = [other for other in parts if other != own]
        depth = next(n for n in range(1, len(own) + 1) if all(other[-n:] != own[-n:] for other in others))
        name = "/".join(own[-depth:])
        models[f"{name} ({number})" if name in models else name] = inspect_model(path)
    return models


def score(
    models: dict[str, ModelFile],
    data: object,
    images: Images,
    options: CompareOptions,
    *,
    baseline: Baseline | None = None,
    calibration_hashes: Collection[bytes] = (),
) -> Records:
    for name in (*(str(model.path) for model in models.values()), images.source.description):
        if any("\ud800" <= character <= "\udfff" for character in name):
            raise EvalError(f"The path {name!a} is not UTF-8, so no report could name it. Rename it.")
    if calibration := open_calibration(data, options):
        calibration_hashes = [*calibration_hashes, *content_hashes(calibration, range(len(calibration.entries)))]
    with progress_bar("Scoring") as progress:
        records = run_models(
            models, images, options, baseline=baseline, calibration_hashes=calibration_hashes, progress=progress
        )
    if baseline is None and isinstance(data, str | os.PathLike):
        _offer_explain(records, models, os.fspath(data), options)
    return records


def _offer_explain(records: Records, models: dict[str, ModelFile], data: str, options: CompareOptions) -> None:
    names = {*ImageOptions.model_fields, "output_name"} - {"num_parts", "part_index"}
    same_images = {"data": data, **options.model_dump(include=names, exclude_defaults=True)}
    reference, *candidates = records.facts.models
    for candidate in candidates:
        if models[candidate.name].is_qdq:
            candidate.explain_command = pasteable(["explain", reference.path, candidate.path], same_images)


def conclude(records: Records, options: CompareOptions, folder: Path | None) -> Report:
    report = judge(records, options)
    if folder:
        write_run(folder, report, records, csv=options.csv)
    return report
