"""From what users name as a model to something that can run."""

import os
from collections.abc import Sequence
from pathlib import Path

from olive_image_eval.api.gate import gate
from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.evaluation.stored_run import StoredRun
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.providers import candidate_target, reference_target
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.storage import names_a_run, read_records

PathLike = str | os.PathLike[str]
Given = PathLike | ModelFile | Model
"""A model as a door hands it over."""


def named(paths: Sequence[PathLike]) -> dict[str, Given]:
    """Each model is named by its file, with as much of its path as tells it from the others."""
    parts = [(*path.absolute().parent.parts, path.stem) for path in map(Path, paths)]
    models: dict[str, Given] = {}
    for number, (path, own) in enumerate(zip(paths, parts, strict=True), 1):
        others = [other for other in parts if other != own]
        depth = next(n for n in range(1, len(own) + 1) if all(other[-n:] != own[-n:] for other in others))
        name = "/".join(own[-depth:])
        models[f"{name} ({number})" if name in models else name] = path
    return models


def load_models(given: dict[str, Given], options: MeasureOptions) -> dict[str, Model]:
    """The first of several is the reference."""
    models = {}
    for number, (name, each) in enumerate(given.items()):
        is_reference = number == 0 and len(given) > 1
        model = _load(each, options, is_reference=is_reference)
        models[f"baseline {model.model.name}" if is_reference and isinstance(model, StoredRun) else name] = model
    if options.baseline_model and not isinstance(next(iter(models.values())), StoredRun):
        raise EvalError("--baseline-model needs a stored run as the reference.")
    return models


def _load(given: Given, options: MeasureOptions, *, is_reference: bool) -> Model:
    if isinstance(given, str | os.PathLike):
        if names_a_run(Path(given)):
            return _stored_run(Path(given), options.baseline_model if is_reference else None, is_reference=is_reference)
        given = inspect_model(Path(given))
    if isinstance(given, ModelFile):
        return OnnxModel(given, (reference_target if is_reference else candidate_target)(options), options.batch_size)
    return given


def _stored_run(folder: Path, name: str | None, *, is_reference: bool) -> StoredRun:
    records = read_records(folder)
    run, names = records.facts, [model.name for model in records.facts.models]
    if len(records.ids) + len(run.data.skipped) < run.data.selected:
        raise EvalError(f"{folder} is one part of a run, or stopped early. A baseline needs all of its images.")
    if name is None and len(names) > 2:
        cure = "Choose with --baseline-model" if is_reference else "Store a run of just one of them"
        raise EvalError(f"{folder} holds several candidates. {cure}: {', '.join(names)}.")
    if name is not None and name not in names:
        raise EvalError(f"--baseline-model: {folder} holds no {name!r}.{suggest(name, names)}")
    if (
        is_reference
        and name is None
        and (verdict := gate(records, Limits.parse(run.limits)).verdict) in ("fail", "error")
    ):
        raise EvalError(
            f"The run in {folder} ended with the verdict {verdict}, so {names[-1]} is no standard to hold others "
            f"to. To use one of its models all the same, choose with --baseline-model: {', '.join(names)}."
        )
    return StoredRun(folder, records, names.index(name or names[-1]))
