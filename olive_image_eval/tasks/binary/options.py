"""The options of the task binary."""

from pydantic import Field

from olive_image_eval.options.base import Drop, Options


class BinaryLimits(Options):
    """The limit that only a binary model can be held to."""

    max_auc_drop: Drop | None = Field(
        None, description="Limit how much area under the ROC curve a binary model may lose."
    )
