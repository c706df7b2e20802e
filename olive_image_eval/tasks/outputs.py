"""Which of a model's outputs a task reads. What the graph says of an output counts for more than its shape."""

import math
from collections.abc import Sequence

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.facts import Output


def class_scores(outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
    """The output that has a score for each of two or more classes."""
    able = [each for each in asked_for(outputs, asked, model, option) if is_row(each) and not each.ranked]
    if not able:
        which = "no output" if asked is None else f"no output {asked!r}"
        raise EvalError(
            f"{model} has {which} with a score for each of two or more classes: for an image it gives "
            f"{listed(outputs)}. Export the classifier with its logits as an output. "
            "For features, give --task embedding."
        )
    if named := [each for each in able if each.name == (asked or "logits")]:
        return named[0]
    final = [each for each in able if not is_features(each)]
    main = [each for each in final if not each.name.lower().startswith("aux")] or final
    # A single score beside a plain row may be the answer, and the row its features by another branch.
    is_rivalled = any(map(is_single_score, outputs)) and not any(each.activation == "softmax" for each in main)
    if len(main) == 1 and not is_rivalled:
        return main[0]
    raise EvalError(
        f"The graph of {model} does not show which output has the class scores: {listed(outputs)}. "
        f"Choose with {option}, or export the classifier with its logits as an output."
    )


def asked_for(outputs: Sequence[Output], asked: str | None, model: str, option: str) -> list[Output]:
    """The output of that name, or all of them."""
    names = [each.name for each in outputs]
    if asked is not None and asked not in names:
        raise EvalError(
            f"{model} has no output {asked!r}, only {listed(outputs)}.{suggest(asked, names)} Check {option}; where "
            "the models' outputs have different names, give the reference's with --reference-output-name."
        )
    return [each for each in outputs if asked in (None, each.name)]


def is_row(output: Output) -> bool:
    """Two or more scores along one axis."""
    return _holds_scores(output) and [size > 1 for size in output.shape or () if size != 1] == [True]


def is_single_score(output: Output) -> bool:
    return _holds_scores(output) and math.prod(output.shape or ()) == 1 and not output.ranked


def is_features(output: Output) -> bool:
    return bool(output.feeds) and output.activation != "softmax"


def listed(outputs: Sequence[Output]) -> str:
    return ", ".join(f"{each.name!r} {each.dtype} {each.shape or ''}".strip() + _remark(each) for each in outputs)


def _holds_scores(output: Output) -> bool:
    # Wider integers without a scale are class indices.
    return output.shape is not None and (output.dtype.startswith("float") or output.dtype in ("int8", "uint8"))


def _remark(output: Output) -> str:
    if output.ranked:
        return " (already ranked, so a place in it is no class)"
    if is_features(output):
        return f" (features for {output.feeds[0]!r})"
    return f" ({output.activation})" if output.activation else ""
