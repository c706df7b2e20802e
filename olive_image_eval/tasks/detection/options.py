"""The options of the task detection."""

from pydantic import Field

from olive_image_eval.options.base import Options


class DetectionOptions(Options):
    """The options that decide how a detector's outputs are read."""

    decoder: str | None = Field(
        None, description="Detection: how the outputs become boxes. Default: what the model shows for certain."
    )
