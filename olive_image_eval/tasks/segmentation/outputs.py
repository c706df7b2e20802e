"""Which output of a model is its mask, and how that output is laid out."""

import re
from dataclasses import dataclass

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output
from olive_image_eval.tasks.outputs import FEATURE_NAMES, asked_for, is_features, listed
from olive_image_eval.tasks.setup import ModelSummary

_NO_MASK = re.compile(r"feat|hidden|embed|att(entio)?n", re.IGNORECASE)
_SMALLEST_SIDE = 8
"""Without `--task`, a smaller map is not suspected of being a mask. Classifiers end in maps of 7x7."""


@dataclass(frozen=True)
class Layout:
    """How a mask lies in an output of two or three axes."""

    classes_axis: int | None
    """The axis with a score for each class, which is 0 or 2. It is None if there is one number for each pixel."""
    classes: int | None = None
    """The number of classes, if the shape shows it."""
    is_guessed: bool = False
    """Only the sizes suggest the axis, so the shape of the input has to confirm it."""


def map_shape(shape: tuple[int, ...] | None) -> tuple[int, ...] | None:
    """Return an output's shape without its axes of size 1, or None if that is no map."""
    sizes = tuple(size for size in shape or () if size != 1)
    return sizes if len(sizes) in (2, 3) else None


def holds_class_numbers(output: Output) -> bool:
    """Return whether an output's type or its graph shows that it holds classes, and not their scores."""
    return not output.dtype.startswith("float") or output.ranked


def looks_like_a_mask(output: Output) -> bool:
    """Return whether an output could well be a mask, as opposed to features, tokens or a list of boxes."""
    shape = map_shape(output.shape)
    if shape is None or is_features(output) or output.name in FEATURE_NAMES or _NO_MASK.search(output.name):
        return False
    sides = [shape] if len(shape) == 2 else [shape[:2], shape[1:]]
    return any(min(pair) >= _SMALLEST_SIDE and max(pair) <= 4 * min(pair) for pair in sides)


def mask_output(model: ModelSummary) -> Output:
    """Return the output that is the model's mask. An auxiliary head, or the argmax of its scores, is left out."""
    able = [each for each in asked_for(model) if map_shape(each.shape)]
    main = [each for each in able if "aux" not in each.name.lower() and not is_features(each)]
    named = [each for each in able if each.name in ("logits", "out")]
    for found in (able, named, main, [each for each in main if not holds_class_numbers(each)]):
        if len(found) == 1:
            return found[0]
    problem = "several outputs that may be its mask" if able else "no output with a value for each pixel"
    raise EvalError(f"{model.path} has {problem}: {listed(model.outputs)}. Check --task, or give {model.option}.")


def layout_of(output: Output, named_classes: int | None, path: str) -> Layout:
    """Return the layout of a mask output. `named_classes` is the number of class names, if there are any."""
    shape = map_shape(output.shape) or ()
    if len(shape) == 2:
        return Layout(None, 2 if output.dtype == "bool" or output.activation == "sigmoid" else None)
    first, middle, last = shape
    if first == last:
        raise EvalError(
            f"The output {output.name!r} of {path} has the shape {output.shape}, which does not show whether its "
            "classes come first or last. Export it at another size."
        )
    if named_classes in (first, last):
        return Layout(0 if named_classes == first else 2, named_classes)
    is_first = middle == last or (first != middle and first < last)
    return Layout(0 if is_first else 2, first if is_first else last, is_guessed=True)
