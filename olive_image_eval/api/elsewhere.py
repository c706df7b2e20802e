"""What must hold for answers that ONNX Runtime does not compute in this run."""

from collections.abc import Iterable

from olive_image_eval.data.selection import partition
from olive_image_eval.engine.images import Images
from olive_image_eval.engine.stored_run import StoredRun
from olive_image_eval.errors import EvalError
from olive_image_eval.options.base import flag
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.runners.base import UNOBSERVED, Model
from olive_image_eval.runners.elsewhere.manifest import Feeding
from olive_image_eval.runners.elsewhere.outputs import StoredOutputs
from olive_image_eval.runners.elsewhere.raw_outputs import RawFolder
from olive_image_eval.runners.onnx.provider_table import short_name, table_row
from olive_image_eval.runners.python import PythonModel

_OF_CANDIDATES = ("provider", "device", "provider_options", "session_options", "provider_library")
_OF_REFERENCE = ("reference_provider", "reference_provider_options")


def with_kit_preprocessing(models: Iterable[Model], options: MeasureOptions) -> MeasureOptions:
    """A kit lends its preprocessing to a run that names none."""
    listed = list(models)
    lenders = listed[1:] if options.reference_preprocess is not None else reversed(listed)
    feeding = next(filter(None, map(_feeding, lenders)), None)
    if feeding is None or options.preprocess is not None:
        return options
    names = ("preprocess", "ignore_exif", *(() if feeding.seed is None else ("seed",)))
    lent = {
        name: feeding.options[name]
        for name in names
        if name in feeding.options and name not in options.model_fields_set
    }
    return options.model_copy(update=lent)


def match_outputs(models: dict[str, Model], images: Images, options: MeasureOptions) -> dict[str, Model]:
    """Stored outputs must be those of today's images, and of today's preprocessing where a kit says what it was."""
    matched, entries = dict(models), images.source.entries
    for number, (name, model) in enumerate(models.items()):
        if isinstance(model, RawFolder | StoredOutputs):
            known = {entry.id for entry in entries}
            wanted = [entries[at].id for at in partition(images.selection, options.num_parts, options.part_index)]
            outputs = model.outputs(known, wanted) if isinstance(model, RawFolder) else model
            matched[name] = outputs.for_images(known, wanted, skips_invalid=options.skip_invalid is not None)
            if outputs.feeding:
                is_reference = number == 0 and len(models) > 1
                _require_same_preprocessing(name, outputs.feeding, images, options, is_reference=is_reference)
    return matched


def require_ran_as_asked(name: str, model: Model, options: MeasureOptions, *, is_reference: bool) -> None:
    """A provider that was asked for and silently ignored would be a false claim."""
    if isinstance(model, StoredOutputs) or (isinstance(model, StoredRun) and not is_reference):
        placement = model.opened.placement
    elif isinstance(model, RawFolder | PythonModel):
        placement = UNOBSERVED
    else:
        return
    for option in _OF_REFERENCE if is_reference else _OF_CANDIDATES:
        asked = getattr(options, option)
        if option not in options.model_fields_set or not asked:
            continue
        recorded = getattr(placement, option.removeprefix("reference_"), None) if placement.observed else None
        if recorded is None:
            raise EvalError(
                f"{flag(option)} cannot be checked: {name} ran elsewhere, and that was not recorded. Drop it."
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


def _feeding(model: object) -> Feeding | None:
    if isinstance(model, RawFolder):
        return model.manifest.feeding if model.manifest else None
    return model.feeding if isinstance(model, StoredOutputs) else None


def _require_same_preprocessing(
    name: str, feeding: Feeding, images: Images, options: MeasureOptions, *, is_reference: bool
) -> None:
    """A reference that other preprocessing holds back would excuse a candidate that is as much worse."""
    today, option = images.preprocessing, "--preprocess"
    if is_reference and options.reference_preprocess is not None:
        today = resolve_preprocessing(options.reference_preprocess, ignore_exif=options.ignore_exif)
        option = "--reference-preprocess"
    if today.facts.fingerprint != feeding.preprocess.fingerprint:
        raise EvalError(
            f'{name} comes from a kit that was preprocessed with "{feeding.preprocess.ops}", but {option} is '
            f'"{today.facts.ops}". Give the same one. If the two models really differ, give the candidate\'s with '
            "--preprocess and the reference's with --reference-preprocess."
        )
    if feeding.seed not in (None, options.seed):
        raise EvalError(f"{name} comes from a kit whose random preprocessing had --seed {feeding.seed}. Give the same.")
