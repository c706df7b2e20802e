"""The options of `init`."""

from pydantic import Field

from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import CalibrationOptions, ImageOptions


class InitOptions(Limits, CalibrationOptions, ImageOptions):
    calibration_samples: int = Field(100, ge=1, description="How many images to calibrate on.")
