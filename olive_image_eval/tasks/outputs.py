"""Which of a model's outputs a task reads."""

from collections.abc import Sequence

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.facts import Output


def class_scores(outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
    """The output that has a score for each of two or more classes."""
    listing = ", ".join(f"{each.name!r} {each.dtype} {each.shape or ''}".strip() for each in outputs)
    names = [each.name for each in outputs]
    if asked is not None and asked not in names:
        raise EvalError(f"{option}: {model} has no output {asked!r}, only {listing}.{suggest(asked, names)}")
    able = {each.name: each for each in outputs if asked in (None, each.name) and _is_row_of_scores(each)}
    if not able:
        which = "no output" if asked is None else f"no output {asked!r}"
        raise EvalError(
            f"{model} has {which} with a score for each of two or more classes: for an image it gives {listing}. "
            "Export the classifier with its logits as an output."
        )
    if len(able) > 1 and "logits" not in able:
        raise EvalError(f"Several outputs of {model} could be the scores: {listing}. Choose with {option}.")
    return able.get("logits") or next(iter(able.values()))


def _is_row_of_scores(output: Output) -> bool:
    # Wider integers are class indices, as from an ArgMax or a TopK in the model.
    is_score = output.dtype.startswith("float") or output.dtype in ("int8", "uint8")
    return is_score and output.shape is not None and [size > 1 for size in output.shape if size != 1] == [True]
