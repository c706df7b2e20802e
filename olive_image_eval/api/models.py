"""Names the models that a user gives, and loads them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from olive_image_eval.api.gate import gate
from olive_image_eval.api.output import holds_report, read_report
from olive_image_eval.errors import EvalError, some, suggest
from olive_image_eval.facts import Placement
from olive_image_eval.options.base import flag
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.kinds import Given, load_model
from olive_image_eval.runners.npz import read_npz
from olive_image_eval.runners.onnx.provider_table import short_name, table_row
from olive_image_eval.runners.python import name_of
from olive_image_eval.runners.stored_run import StoredRun
from olive_image_eval.store.records_file import names_a_run, read_records

PathLike = str | os.PathLike[str]
Named = PathLike | Callable[..., Any]
"""A model as users name it."""

_OF_CANDIDATES = ("provider", "device", "provider_options", "session_options", "provider_library")
_OF_REFERENCE = ("reference_provider", "reference_provider_options")


def named(listed: Sequence[Named]) -> dict[str, Given]:
    """Return the models by name. A name is the file's, with as much of its path as tells it from the others."""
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
        raise EvalError(
            "A model must be a path, or a callable that takes a batch and returns its outputs, not "
            f"{type(model).__name__}."
        )
    return (name_of(model),)


def load_models(given: dict[str, Given], options: MeasureOptions) -> dict[str, Model]:
    """Return the models by name, not yet opened. The first of several is the reference."""
    models = {}
    for place, (name, each) in enumerate(given.items()):
        is_reference = place == 0 and len(given) > 1
        model = load_model(each, options, (names_a_run, _stored_run), is_reference=is_reference)
        if model.recorded_placement:
            _require_ran_as_asked(name, model.recorded_placement, options, is_reference=is_reference)
        models[f"baseline {model.earlier_facts.name}" if is_reference and model.earlier_facts else name] = model
    if options.baseline_model and not next(iter(models.values())).earlier_run:
        raise EvalError("--baseline-model needs a stored run as the reference.")
    if not options.constant_inputs or not (inputs := [name for each in models.values() for name in each.input_shapes]):
        return models
    arrays = read_npz(options.constant_inputs)
    models = {name: model.with_constants(arrays) for name, model in models.items()}
    if not any(model.constants for model in models.values()):
        names = some(dict.fromkeys(inputs))
        raise EvalError(
            f"--constant-inputs: no array of {options.constant_inputs} has the name of a model's input. Name each "
            f"array after its input: {names}."
        )
    return models


def _require_ran_as_asked(name: str, placement: Placement, options: MeasureOptions, *, is_reference: bool) -> None:
    """Refuse a provider or device that the model did not run on, since the report would seem to vouch for it."""
    for option in _OF_REFERENCE if is_reference else _OF_CANDIDATES:
        asked = getattr(options, option)
        if option not in options.model_fields_set or not asked:
            continue
        recorded = getattr(placement, option.removeprefix("reference_"), None) if placement.observed else None
        if recorded is None:
            raise EvalError(
                f"{flag(option)} cannot be checked: {name} ran elsewhere, and that setting was not recorded. Leave the "
                "flag out."
            )
        if not _agrees(asked, recorded):
            raise EvalError(
                f"{flag(option)} is {asked}, but {name} ran with {recorded}. Run it again, or drop the flag."
            )


def _agrees(asked: str | dict[str, str], recorded: str | dict[str, str]) -> bool:
    if isinstance(asked, dict):
        return isinstance(recorded, dict) and asked.items() <= recorded.items()
    row = table_row(asked)
    return short_name(str(recorded)) in (short_name(asked), row and short_name(row.name))


def _stored_run(folder: Path, options: MeasureOptions, is_reference: bool) -> Model:
    """Load a model of an output folder. It is done here, above the runners, because a baseline's verdict is needed."""
    name = options.baseline_model if is_reference else None
    records = read_records(folder)
    run, names = records.facts, [model.name for model in records.facts.models]
    if len(records.ids) + len(run.data.skipped) < run.data.selected:
        raise EvalError(f"{folder} is one part of a run, or stopped early. A baseline needs all of its images.")
    if name is None and len(names) > 2:
        cure = "Choose with --baseline-model" if is_reference else "Store a run of just one of them"
        raise EvalError(f"{folder} holds several candidates. {cure}: {', '.join(names)}.")
    if name is not None and name not in names:
        raise EvalError(f"--baseline-model: {folder} holds no {name!r}.{suggest(name, names)}")
    if is_reference and name is None:
        # `report` may have blocked it since, under other limits than the run's own.
        reports = [gate(records, Limits.parse(run.limits))]
        reports += [read_report(folder)] if folder.is_dir() and holds_report(folder) else []
        if blocked := next((each for each in reports if each.exit_code and each.run), None):
            raise EvalError(
                f"The run in {folder} ended with the verdict {blocked.verdict}, so {names[-1]} is not a safe baseline. "
                f"To use one of its models all the same, choose with --baseline-model: {', '.join(names)}."
            )
    return StoredRun(folder, records, names.index(name or names[-1]), is_reference=is_reference)
