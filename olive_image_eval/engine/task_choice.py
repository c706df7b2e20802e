"""Which task a run has. Without --task it is classification, unless the models show another for certain."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

from olive_image_eval.engine.images import Images
from olive_image_eval.engine.stored_run import StoredRun
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import LabelFacts, Output
from olive_image_eval.options.base import flag
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.model_config.files import read_json
from olive_image_eval.runners.base import Model
from olive_image_eval.tasks.embedding import FEATURE_NAMES
from olive_image_eval.tasks.outputs import is_features, is_row, is_single_score
from olive_image_eval.tasks.zero_shot import LOGITS

TEXT_OPTIONS = ("text_model", "text_features", "prompt")
_LABEL_OPTIONS = ("labels", "label_map", "label_offset", "real_labels", "subset_argmax")
_OF_NO_USE = {"multilabel": ("subset_argmax",), "embedding": _LABEL_OPTIONS}
_FEATURE_WORDS = ("embed", "feat", "pool", "hidden")
_USUAL_WIDTHS = (128, 192, 256, 384, 512, 576, 640, 768, 960, 1024, 1152, 1280, 1536, 2048, 4096)


def choose_task(
    models: Sequence[Model], offered: Sequence[Sequence[Output]], images: Images, options: MeasureOptions
) -> tuple[str, list[str]]:
    """The task, and what to say if it was found out. `offered` has each model's outputs, or the one asked for."""
    stored = next((model for model in models if isinstance(model, StoredRun)), None)
    if options.task:
        task, why = str(options.task), None
    elif stored:
        task, why = stored.then.task.name, f"it is that of {stored.folder}"
    else:
        task, why = _certain(offered, images, options) or ("classification", None)
    for model in models:
        if isinstance(model, StoredRun) and model.then.task.name != task:
            raise EvalError(
                f"The run in {model.folder} has the task {model.then.task.name}, not {task}. "
                "Give the same --task, or score its model again."
            )
    for name in (*_OF_NO_USE.get(task, ()), *(() if task == "zero-shot" else TEXT_OPTIONS)):
        if getattr(options, name) not in (None, False):
            raise EvalError(f"{flag(name)} has no meaning for the task {task}. Leave it out, or check --task.")
    return task, [f"The task is {task}, as {why}. --task chooses another."] if why and task != "classification" else []


def configured_by(images: Images, options: MeasureOptions) -> str | None:
    """The Hub id or folder that --preprocess names, if it names one."""
    spec = (options.preprocess or "").strip()
    return spec if images.preprocessing.facts.origin.endswith(f"configuration of {spec}") else None


def _certain(offered: Sequence[Sequence[Output]], images: Images, options: MeasureOptions) -> tuple[str, str] | None:
    outputs = offered[0]
    if given := [name for name in TEXT_OPTIONS if getattr(options, name)]:
        return "zero-shot", f"{flag(given[0])} is given"
    if any(each.name == LOGITS for each in outputs):
        return "zero-shot", f"the model gives {LOGITS}"
    if any(map(_has_one_score, offered)):
        return "binary", "the model gives one score"
    if outputs and all(each.name in FEATURE_NAMES and not _may_be_scores(each, images, options) for each in outputs):
        return "embedding", f"the model gives only {' and '.join(each.name for each in outputs)}"
    # A configuration may be borrowed for its preprocessing alone, so it counts only where the output fits it.
    model = configured_by(images, options)
    config: dict[str, Any] = (model and read_json(model, "config.json")) or {}
    sizes = {prod(each.shape or ()) for each in outputs if is_row(each) and each.activation != "softmax"}
    if config.get("problem_type") == "multi_label_classification" and len(config.get("id2label") or "ab") in sizes:
        return "multilabel", f"the problem_type of {model} says so"
    saved_as, widths = str((config.get("architectures") or [""])[0]), {(each.shape or (0,))[-1] for each in outputs}
    may_be_scores = options.labels is not None or any(each.activation or each.name == "logits" for each in outputs)
    is_bare = saved_as.endswith("Model") and widths == {config.get("hidden_size")} and not may_be_scores
    if is_bare and len(images.source.class_names or ()) not in widths:
        return "embedding", f"{model} is a bare {saved_as}, and the output has its width"
    return None


def _may_be_scores(output: Output, images: Images, options: MeasureOptions) -> bool:
    used = {label for entry in images.source.entries for label in entry.labels}
    fits_classes = prod(output.shape or ()) in (len(images.source.class_names or ()), len(used))
    return bool(output.activation or fits_classes or any(getattr(options, name) for name in _LABEL_OPTIONS))


def _has_one_score(outputs: Sequence[Output]) -> bool:
    """And no row of scores, but for features from which it is computed."""
    rows = [each for each in outputs if is_row(each) and (not is_features(each) or each.name == "logits")]
    return any(map(is_single_score, outputs)) and not rows


def doubt_classification(output: Output, labels: LabelFacts) -> Iterator[str]:
    """For a task that nobody chose."""
    is_unnamed = labels.class_names[-1].isdecimal() and len(labels.mapping) < labels.num_outputs
    has_usual_width = is_unnamed and labels.num_outputs in _USUAL_WIDTHS and output.name != "logits"
    if output.activation == "sigmoid":
        yield (
            "The model ends in a Sigmoid, and only its highest score is judged. If an image can have several labels "
            "or none, give --task multilabel; else --task classification."
        )
    elif not output.activation and (has_usual_width or any(word in output.name.lower() for word in _FEATURE_WORDS)):
        yield (
            f"The {labels.num_outputs:,} numbers of {output.name!r} are judged as class scores, but look like "
            "features. If they are, give --task embedding; else --task classification."
        )
