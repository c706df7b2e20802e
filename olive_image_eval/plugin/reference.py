"""Finds the reference: the float model that a workflow's result is compared with."""

from dataclasses import replace
from typing import Any

from olive_image_eval.engine.images import Images
from olive_image_eval.errors import EvalError
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.olive_internals import OliveRun
from olive_image_eval.plugin.pytorch_source import TorchModel, require_faithful_export
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.providers import candidate_target, reference_target

_CURE = 'Name a float ONNX model as the evaluator\'s "reference"'
_PYTORCH_TYPES = ("hfmodel", "pytorchmodel")


def find_reference(
    run: OliveRun, model: Any, candidate: ModelFile, images: Images, options: EvaluatorOptions
) -> ModelFile | TorchModel:
    """Return the first ONNX model in the lineage of `model` or, if that is no float model, the PyTorch input."""
    lineage = run.lineage(model)
    first = next((config for config in lineage if config.type == "onnxmodel"), None)
    if first is None:
        raise EvalError(f"Cannot trace {candidate.path} back through Olive's cache. {_CURE}.")
    reference, source = inspect_model(first.create_model().model_path), lineage[0]
    is_float = not reference.quantized and (first is source or reference.compiled_for is None)
    if not is_float and source.type in _PYTORCH_TYPES:
        return TorchModel(source.create_model(), options.constant_inputs)
    as_candidate = replace(candidate_target(options), float32=True)
    if reference.sha256 == candidate.sha256 and reference_target(options) == as_candidate:
        raise EvalError(
            "The workflow's first ONNX model is also its result, on the same provider, so there is nothing to compare. "
            f"{_CURE}, or add a pass that quantizes it."
        )
    if not is_float:
        raise EvalError(f"The workflow's first ONNX model, {reference.path}, is already quantized. {_CURE}.")
    if first is not source:
        # The export is compared with the input itself, since a PyTorch pass between them may have lost accuracy.
        own = images.for_reference(options)
        require_faithful_export(source.create_model(), reference, own, options, options.constant_inputs)
    return reference
