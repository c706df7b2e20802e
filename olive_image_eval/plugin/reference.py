"""The model that a workflow's result is held against."""

from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.images import Images
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.olive_internals import OliveRun
from olive_image_eval.plugin.pytorch_source import require_faithful_export
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model

_CURE = 'Name a float ONNX model as the evaluator\'s "reference"'


def float_ancestor(
    run: OliveRun, model: Any, candidate: ModelFile, images: Images, options: EvaluatorOptions
) -> ModelFile:
    """The first ONNX model on the way to `model`."""
    lineage = run.lineage(model)
    first = next((index for index, config in enumerate(lineage) if config.type == "onnxmodel"), None)
    if first is None:
        raise EvalError(f"Cannot trace {candidate.path} back through Olive's cache. {_CURE}.")
    reference = inspect_model(lineage[first].create_model().model_path)
    if reference.sha256 == candidate.sha256:
        raise EvalError(
            "The workflow's first ONNX model is also its result, so there is nothing to compare. "
            f"{_CURE}, or add a pass that quantizes it."
        )
    if reference.quantized:
        raise EvalError(f"The workflow's first ONNX model, {reference.path}, is already quantized. {_CURE}.")
    if first > 0:
        # The input, not the model just before the export: a PyTorch pass between them may have lost accuracy.
        require_faithful_export(lineage[0].create_model(), reference, images, options)
    return reference
