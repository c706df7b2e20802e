"""The PyTorch model that a workflow starts from."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from olive_image_eval.data.batching import batches
from olive_image_eval.data.labels import resolve_labels
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.images import Images, Tensors
from olive_image_eval.options.run import CompareOptions
from olive_image_eval.plugin.components import class_scores
from olive_image_eval.records import TOP_K, is_labelled, is_right, label_table, rank_scores
from olive_image_eval.runners.onnx.classifier import Classifier
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.providers import reference_target

_IMAGES_CHECKED = 4
_TOLERANCE = 0.02
"""Of the range of an image's scores. A faithful export is a thousand times closer; a float16 one still is within."""


def require_faithful_export(source: Any, exported: ModelFile, images: Images, options: CompareOptions) -> None:
    """A broken export would make a broken reference, and a candidate that is just as broken would pass."""
    examples = images.examples(_IMAGES_CHECKED)
    target = reference_target(options)
    got = Classifier(exported, target, examples[0], batch_size=1, threads=1, output_name=options.output_name).scores(
        examples
    )
    wanted = _scores(source.prepare_session(), examples, options.output_name)
    if got.shape != wanted.shape or (np.abs(got - wanted).max(axis=1) > _TOLERANCE * np.ptp(wanted, axis=1)).any():
        raise EvalError(
            f"The reference {exported.path} disagrees with the PyTorch model that it was exported from. If the weights "
            'changed since Olive cached the export, set "clean_cache": true; else check the conversion pass, or name '
            'a float ONNX model as the evaluator\'s "reference".'
        )


def measure_accuracy(source: Any, images: Images, options: CompareOptions) -> dict[str, float]:
    module = source.prepare_session()
    label_rows, predictions, space = [], [], None
    for batch in batches(images.tensors(), options.batch_size or 8):
        scores = _scores(module, [tensors for _, tensors in batch], options.output_name)
        names = images.preprocessing.class_names
        space = space or resolve_labels(images.source, options, num_outputs=scores.shape[1], model_class_names=names)
        label_rows += [space.labels_of(images.source.entries[position]) for position, _ in batch]
        predictions.append(rank_scores(scores, space.facts.subset))
    labels = label_table(label_rows)
    labelled = is_labelled(labels)
    right = {f"top{k}": is_right(np.concatenate(predictions), labels, k)[labelled] for k in (1, TOP_K)}
    return {name: float(each.mean()) for name, each in right.items() if labelled.any()}


def _scores(module: Any, images: list[Tensors], output_name: str | None) -> NDArray[np.float32]:
    inputs = [torch.from_numpy(np.stack(arrays)) for arrays in zip(*images, strict=True)]
    inputs = [batch.permute(0, 3, 1, 2) if batch.ndim == 4 else batch for batch in inputs]
    try:
        with torch.no_grad():
            output = module.float().cpu()(*(batch.float() for batch in inputs))
    except (RuntimeError, TypeError, ValueError) as error:
        raise EvalError(
            f"The PyTorch model does not take the preprocessed images, shaped {tuple(inputs[0].shape)} ({error}). "
            'Check "preprocess", or name a float ONNX model as the evaluator\'s "reference".'
        ) from error
    named = output_name if isinstance(output, dict) and output_name in output else None
    return np.asarray(class_scores(output, named).numpy(), np.float32)
