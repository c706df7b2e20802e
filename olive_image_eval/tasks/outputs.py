"""Which of a model's outputs a task reads. What the graph says of an output counts for more than its shape."""

import math
from collections.abc import Sequence

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.facts import Output
from olive_image_eval.tasks.setup import ModelSummary

FEATURE_NAMES = ("image_embeds", "image_embeddings", "embedding", "embeddings", "pooler_output", "last_hidden_state")
"""The names that exporters give to features, the pooled ones first."""


def class_scores(model: ModelSummary) -> Output:
    """Return the output that has a score for each of two or more classes."""
    outputs, asked = model.outputs, model.asked
    able = [each for each in asked_for(model) if is_row(each) and not each.ranked]
    if not able:
        which = "no output" if asked is None else f"no output {asked!r}"
        raise EvalError(
            f"{model.path} has {which} with a score for each of two or more classes: for an image it gives "
            f"{listed(outputs)}. Export the classifier with its logits as an output." + _other_task(outputs)
        )
    if named := [each for each in able if each.name == (asked or "logits")]:
        return named[0]
    if boxes := [each for each in outputs if any(each.shape == (*row.shape, 4) for row in able if row.shape)]:
        raise EvalError(
            f"{model.path} is a detector: {boxes[0].name!r} has a box for each of its scores, so those are not class "
            f"scores. It gives {listed(outputs)}. Give --task detection."
        )
    final = [each for each in able if not is_features(each)]
    main = [each for each in final if not each.name.lower().startswith("aux")] or final
    # A single score beside a plain row may be the answer, and the row its features by another branch.
    is_rivalled = any(map(is_single_score, outputs)) and not any(each.activation == "softmax" for each in main)
    if len(main) == 1 and not is_rivalled:
        return main[0]
    raise EvalError(
        f"The graph of {model.path} does not show which output has the class scores: {listed(outputs)}. "
        f"Choose with {model.option}, or export the classifier with its logits as an output."
    )


def features(model: ModelSummary) -> Output:
    """Return the output with a usual name for features, else the only one, else the only vector or input of a head."""
    able = [each for each in asked_for(model) if _may_be_features(each)]
    named = [each for name in FEATURE_NAMES for each in able if each.name == name][:1]
    for found in (named, able, list(filter(is_features, able)), list(filter(is_row, able))):
        if len(found) == 1:
            return found[0]
    problem = "several outputs that may be" if able else "no output with several numbers to read as"
    raise EvalError(
        f"{model.path} has {problem} an image's features: {listed(model.outputs)}. Choose with {model.option}."
    )


def asked_for(model: ModelSummary) -> list[Output]:
    """Return the output that the user named, or all outputs. A name that the model lacks is an error."""
    outputs, asked, names = model.outputs, model.asked, [each.name for each in model.outputs]
    if asked is not None and asked not in names:
        raise EvalError(
            f"{model.path} has no output {asked!r}, only {listed(outputs)}.{suggest(asked, names)} Check "
            f"{model.option}; where the models' outputs have different names, give the reference's with "
            "--reference-output-name."
        )
    return model.offered


def is_row(output: Output) -> bool:
    """Return whether an output has two or more scores along one axis."""
    return _holds_scores(output) and [size > 1 for size in output.shape or () if size != 1] == [True]


def is_single_score(output: Output) -> bool:
    """Return whether an output has one score for each image."""
    return _holds_scores(output) and math.prod(output.shape or ()) == 1 and not output.ranked


def is_features(output: Output) -> bool:
    """Return whether another output is computed from this one through further weights."""
    return bool(output.feeds) and output.activation != "softmax"


def listed(outputs: Sequence[Output]) -> str:
    """Return the outputs with their types and shapes, for a message."""
    return ", ".join(f"{each.name!r} {each.dtype} {each.shape or ''}".strip() + _remark(each) for each in outputs)


def _other_task(outputs: Sequence[Output]) -> str:
    """Return a sentence on the task that such outputs may be for, or nothing."""
    tables = [each for each in outputs if len(each.shape or ()) == 2 and each.name not in FEATURE_NAMES]
    if tables:
        return " If it is a detector, give --task detection."
    return " For features, give --task embedding." * any(each.name in FEATURE_NAMES for each in outputs)


def _may_be_features(output: Output) -> bool:
    is_number = output.dtype.startswith("float") or output.dtype == "int8"
    return is_number and any(size > 1 for size in output.shape or ())


def _holds_scores(output: Output) -> bool:
    # Wider integers without a scale are class indices.
    return output.shape is not None and (output.dtype.startswith("float") or output.dtype in ("int8", "uint8"))


def _remark(output: Output) -> str:
    if output.ranked:
        return " (already sorted, so its positions are not classes)"
    if is_features(output):
        return f" (features for {output.feeds[0]!r})"
    return f" ({output.activation})" if output.activation else ""
