"""The options of the task segmentation."""

from pydantic import Field

from olive_image_eval.options.base import Options


class SegmentationOptions(Options):
    """How the values in the masks become the model's classes."""

    ignore_index: int | None = Field(
        None, description="Segmentation: the value of the pixels in a mask that have no class. Default: 255."
    )
    reduce_labels: bool = Field(
        False, description="Segmentation: 0 in a mask has no class, and every other value is one above its class."
    )
