"""The options of `init`."""

from pydantic import Field

from olive_image_eval.options.base import Options
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import CalibrationOptions, ImageOptions


class ModelOptions(Options):
    architecture: str | None = Field(
        None, description="The network of a state dict: resnet50, or with its library, timm/resnet50."
    )


class InitOptions(Limits, CalibrationOptions, ImageOptions, ModelOptions):
    calibration_samples: int = Field(100, ge=1, description="How many images to calibrate on.")
