"""The options of the task detection."""

from pydantic import Field

from olive_image_eval.options.base import Options


class DetectionOptions(Options):
    """The options that decide how a detector's outputs are read."""

    decoder: str | None = Field(
        None, description="Say how a detector's outputs become boxes. Default: what the model clearly shows."
    )
