"""Finds out how a run's images become pixels: from `--preprocess`, or from what the models say. It is never assumed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from olive_image_eval.api.models import named
from olive_image_eval.api.preset_trial import missing_preprocessing
from olive_image_eval.engine.images import Images, choose_images, run_ops_script
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import PreprocessFacts
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.carried import usable
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.runner import OnnxModel

OptionsT = TypeVar("OptionsT", bound=MeasureOptions)

_ONLY_DECODE = "decode(backend='pillow')"
_NO_PIXELS = PreprocessFacts(ops="", origin="no model is fed in this run", fingerprint="")


def with_preprocessing(models: Mapping[str, Model], data: object, options: OptionsT) -> OptionsT:
    """Return the options with the preprocessing that the models give, unless `--preprocess` does.

    The first of several models is the reference. If a model needs pixels and nothing says how to make them, the error
    shows how the common presets do on `data`, which may be None. Where none needs any, `preprocess` stays None.
    """
    if options.preprocess is not None:
        return options
    reference = next(iter(models)) if len(models) > 1 else None
    fed = {name: model for name, model in models.items() if name != reference or options.reference_preprocess is None}
    carried = {name: ops for name, model in fed.items() if (ops := model.onnx_file and model.onnx_file.preprocess)}
    if carried:
        run_ops_script(options)
    for place, (name, model) in reversed(list(enumerate(models.items()))):
        if options.preprocess is None and name in carried:
            options = options.replace(preprocess=usable(carried[name], name))
        elif options.preprocess is None:
            options = options.replace(**model.lent_options(options, is_first=place == 0))
    if options.preprocess is None:
        for name, model in fed.items():
            if model.needs_pixels:
                own = options.reference_output_name if name == reference else None
                raise missing_preprocessing(name, model, data, options.replace(output_name=own or options.output_name))
        return options
    for name, ops in carried.items():
        if _expanded(usable(ops, name), options) == _expanded(options.preprocess or "", options):
            continue
        if name != reference:
            raise EvalError(
                f'The metadata of {name} gives the preprocessing "{ops}", and another candidate has '
                f'"{options.preprocess}". Compare them one at a time, or give --preprocess to feed all alike.'
            )
        options = options.replace(reference_preprocess=ops)
    if reference and reference in fed and reference not in carried and models[reference].needs_pixels:
        _require_fed_alike(models, reference)
    return options


def with_preprocessing_of_files(files: Sequence[ModelFile], data: object, options: OptionsT) -> OptionsT:
    """Do what `with_preprocessing` does, for ONNX models. The presets are tried on the CPU."""
    names = named([file.path for file in files])
    return with_preprocessing(dict(zip(names, map(OnnxModel, files), strict=True)), data, options)


def _expanded(spec: str, options: MeasureOptions) -> str:
    return resolve_preprocessing(spec, ignore_exif=options.ignore_exif).facts.ops


def _require_fed_alike(models: Mapping[str, Model], reference: str) -> None:
    """A reference that is fed wrongly hides a loss, so it borrows nothing from a model whose own was fed otherwise."""
    for name, model in models.items():
        if ops := model.onnx_file and model.onnx_file.reference_preprocess:
            raise EvalError(
                f"The metadata of {name} says that it is preprocessed differently from the model that it was made "
                f"from, and nothing says how to preprocess for {reference}. If that is the model it was made from, "
                f'give --reference-preprocess "{ops}".'
            )


def images_for(models: Mapping[str, Model], data: object, options: MeasureOptions) -> Images:
    """Return the images to score, given the options that `with_preprocessing` returned.

    Without preprocessing they are only decoded, and the facts are those that the stored answers recorded, if any did.
    """
    images = choose_images(data, options.replace(preprocess=options.preprocess or _ONLY_DECODE))
    facts = images.preprocessing.facts
    if options.preprocess is None:
        recorded = [each for model in models.values() if (each := model.recorded_preprocessing) and each.ops]
        facts = (recorded or [_NO_PIXELS])[-1].replace(assumed=any(each.assumed for each in recorded))
    for name, model in models.items():
        if model.onnx_file and model.onnx_file.preprocess == (options.preprocess or ""):
            facts = facts.replace(origin=f"the metadata of {name}")
    return replace(images, preprocessing=replace(images.preprocessing, facts=facts))
