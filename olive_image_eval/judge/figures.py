"""The fields of a report that only the tasks other than classification fill."""

from olive_image_eval.facts import Facts


class TaskFigures(Facts):
    """Of one model."""


class TaskChanges(Facts):
    """Of a candidate against the reference."""
