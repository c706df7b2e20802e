"""What a search works from."""

from dataclasses import dataclass
from typing import Literal

from olive_image_eval.engine.images import Images
from olive_image_eval.options.diagnose import ExplainOptions
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.search.settings import Form

Goal = Literal["fastest", "smallest", "fewest float layers"]


@dataclass(frozen=True)
class Job:
    """All that stays the same during one search."""

    reference: ModelFile
    forms: list[Form]
    """The kinds of quantization to try, in order."""
    goal: Goal
    data: object
    options: ExplainOptions
    """The limits, and how the models run. With `no_latency`, the search knows nothing of speed."""
    searched: Images
    """The images that steer the search."""
    judged: Images
    """The images of the verdict, which steer nothing. None is in a group with a calibration or search image."""
    allows_float_layers: bool = True
