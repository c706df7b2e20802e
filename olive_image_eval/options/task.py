"""What the model's output means, and the limits that only some tasks have."""

from olive_image_eval.options.base import Options


class TaskOptions(Options):
    """Those that decide the records."""


class TaskLimits(Options):
    """Those that can be changed without inference."""
