"""The options of the task binary."""

from pydantic import Field

from olive_image_eval.options.base import Drop, Options


class BinaryLimits(Options):
    """The limit that only a binary model can be held to."""

    max_auc_drop: Drop | None = Field(None, description="Binary: largest loss of area under the ROC curve, absolute.")
