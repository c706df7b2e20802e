"""A short trial of a workflow's gate, by which `init` finds what `run` would refuse only after quantizing."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.data.selection import draw
from olive_image_eval.engine.images import choose_images
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.preconditions import DEVICE_LIMITS
from olive_image_eval.options.run import CompareOptions
from olive_image_eval.runners.kinds import Given
from olive_image_eval.text import summary_with_code
from olive_image_eval.workflow.input_model import InputModel

_IMAGES_IN_FIRST_PART = 4
# A weak model may look like one that guesses on the first sample, so it is refused only if it does on the second too.
_SAMPLE_SIZES = (32, 1000)


def rehearse(start: InputModel, data: str, settings: dict[str, Any]) -> None:
    """Raise EvalError if the model, the images, the labels and the limits do not fit together.

    `settings` are the evaluator's. An ONNX model is compared with itself on the CPU, so the target's hardware is not
    needed. Any other model has not been exported yet, but the shapes of its outputs suffice to check labels and limits.
    """
    shapes = {"logits": (start.output_count,)} if start.output_count else start.output_shapes
    model = start.file or (_constant_model(shapes) if shapes else None)
    if model is None:
        return
    models: dict[str, Given] = {"the float model": model, "its copy": model}
    options = _for_the_float_model(settings, has_file=start.file is not None)
    images = choose_images(data, options)

    # A part of a run is checked against all labels and limits, although it scores only its own few images.
    part = options.model_copy(update={"num_parts": math.ceil(len(images.selection) / _IMAGES_IN_FIRST_PART)})
    measure(models, data, part, part, images=images)
    if start.file is None:
        return
    for size in _SAMPLE_SIZES:
        sample = replace(images, selection=draw(images.source, images.selection, size, options.seed)[0])
        report = gate(measure(models, data, options, None, images=sample), None)
        if report.verdict != "error":
            return
    raise EvalError(summary_with_code(report))


def _for_the_float_model(settings: dict[str, Any], *, has_file: bool) -> CompareOptions:
    """Return the evaluator's options without what concerns only the quantized model or its device."""
    own = {name: value for name, value in settings.items() if name not in (*DEVICE_LIMITS, "pick")}
    for name in ("preprocess", "output_name"):
        own[name] = own.pop(f"reference_{name}", own.get(name))
    if not has_file:
        del own["output_name"]
    if "skip_invalid" in own:
        own["skip_invalid"] = "100%"  # A share of all images says nothing about a few of them.
    return CompareOptions.parse(own | {"no_latency": True, "no_thumbnails": True})


def _constant_model(shapes: Mapping[str, tuple[int, ...]]) -> Given:
    def scores(images: NDArray[Any], *_: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        return {name: np.zeros((len(images), *shape), np.float32) for name, shape in shapes.items()}

    return scores
