"""Refuses one preprocessing for two models that read its numbers differently."""

from collections.abc import Mapping

from olive_image_eval.errors import EvalError
from olive_image_eval.runners.base import Opened


def require_one_range(fed_alike: Mapping[str, Opened]) -> None:
    """Raise if a float model would be fed the integers of a quantized one. It would then hide that one's loss."""
    for name, opened in fed_alike.items():
        if opened.integers_fed is None:
            continue
        scale, dtype = opened.integers_fed
        for other, its in fed_alike.items():
            if its.float_factor is not None and not scale.matches(its.float_factor):
                raise EvalError(
                    f"--preprocess gives the {dtype} integers that {name} takes and rescales in its graph, but {other} "
                    "takes floats and would get those integers unscaled. Give the float model's own --preprocess: its "
                    "values are quantized automatically for an input that has a scale in the graph. If the two models "
                    "really differ, give the reference's with --reference-preprocess."
                )
