"""From what users name as a model to something that can run."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval import codes
from olive_image_eval.api.elsewhere import require_ran_as_asked
from olive_image_eval.api.gate import gate
from olive_image_eval.api.output import holds_report, read_report
from olive_image_eval.engine.stored_run import StoredRun
from olive_image_eval.errors import EvalError, some, suggest
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.elsewhere.npz_outputs import is_npz, read_npz_outputs
from olive_image_eval.runners.elsewhere.raw_outputs import is_raw_folder, open_raw_folder
from olive_image_eval.runners.npz import read_npz
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.providers import candidate_target, reference_target
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.python import PythonModel, name_of
from olive_image_eval.store.records_file import names_a_run, read_records

PathLike = str | os.PathLike[str]
Named = PathLike | Callable[..., Any]
"""A model as users name it."""
Given = Named | ModelFile | Model
"""A model as a door hands it over."""

OUTPUT_READERS: tuple[tuple[Callable[[Path], bool], Callable[[Path], Model]], ...] = (
    (is_npz, read_npz_outputs),
    (is_raw_folder, open_raw_folder),
)
"""What recognises a kind of stored outputs, and what reads it. Any other path is a stored run or an ONNX model."""


def named(listed: Sequence[Named]) -> dict[str, Given]:
    """Each model is named by its file, with as much of its path as tells it from the others."""
    parts = list(map(_name_parts, listed))
    models: dict[str, Given] = {}
    for number, (model, own) in enumerate(zip(listed, parts, strict=True), 1):
        others = [other for other in parts if other != own]
        depth = next((n for n in range(1, len(own)) if all(other[-n:] != own[-n:] for other in others)), len(own))
        name = "/".join(own[-depth:])
        models[f"{name} ({number})" if name in models else name] = model
    return models


def _name_parts(model: Named) -> tuple[str, ...]:
    if isinstance(model, str | os.PathLike):
        return (*Path(model).absolute().parent.parts, Path(model).stem)
    if not callable(model):
        raise EvalError(f"A model is a path, or a callable from a batch to scores, not {type(model).__name__}.")
    return (name_of(model),)


def load_models(given: dict[str, Given], options: MeasureOptions) -> dict[str, Model]:
    """The first of several is the reference."""
    models = {}
    for number, (name, each) in enumerate(given.items()):
        is_reference = number == 0 and len(given) > 1
        model = _load(each, options, is_reference=is_reference)
        require_ran_as_asked(name, model, options, is_reference=is_reference)
        models[f"baseline {model.model.name}" if is_reference and isinstance(model, StoredRun) else name] = model
    if options.baseline_model and not isinstance(next(iter(models.values())), StoredRun):
        raise EvalError("--baseline-model needs a stored run as the reference.")
    local = [model.file for model in models.values() if isinstance(model, OnnxModel)]
    if options.constant_inputs and local and not any(file.constants for file in local):
        inputs = some(dict.fromkeys(each.name for file in local for each in file.inputs))
        raise EvalError(f"--constant-inputs: no array of {options.constant_inputs} is named as an input is: {inputs}.")
    return models


def _load(given: Given, options: MeasureOptions, *, is_reference: bool) -> Model:
    if callable(given):
        return PythonModel(given, options.batch_size)
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        for recognises, read in OUTPUT_READERS:
            if recognises(path):
                return read(path)
        if names_a_run(path):
            return _stored_run(path, options.baseline_model if is_reference else None, is_reference=is_reference)
        given = inspect_model(path)
    if isinstance(given, ModelFile):
        # --device is the candidates', who may have run elsewhere, on a provider that was not named.
        target = (
            reference_target(options.model_copy(update={"device": None})) if is_reference else candidate_target(options)
        )
        return OnnxModel(
            given, target, options.batch_size, read_npz(options.constant_inputs) if options.constant_inputs else {}
        )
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
    verdict = gate(records, Limits.parse(run.limits)).verdict if is_reference and name is None else None
    # `report` may have failed it since, under other limits than the run's own.
    if verdict and folder.is_dir() and holds_report(folder) and read_report(folder).verdict == "fail":
        verdict = "fail"
    if verdict in ("fail", "error"):
        raise EvalError(
            f"The run in {folder} ended with the verdict {verdict}, so {names[-1]} is no standard to hold others "
            f"to. To use one of its models all the same, choose with --baseline-model: {', '.join(names)}."
        )
    stored = StoredRun(folder, records, names.index(name or names[-1]))
    if verdict == "inconclusive":
        stored.opened = replace(
            stored.opened, findings=(codes.BASELINE_INCONCLUSIVE(f"Its own run in {folder} was inconclusive."),)
        )
    return stored
