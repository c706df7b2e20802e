"""The options of the task segmentation."""

from pydantic import Field

from olive_image_eval.options.base import Options


class SegmentationOptions(Options):
    """How the values in the masks become the model's classes."""

    ignore_index: int | None = Field(
        None, description="Ignore the pixels of a segmentation mask that have this value. Default: 255."
    )
    reduce_labels: bool = Field(
        False, description="Treat 0 in a segmentation mask as no class, and subtract 1 from every other value."
    )
