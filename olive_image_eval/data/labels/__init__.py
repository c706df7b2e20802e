"""From the data's labels to the model's outputs."""

from olive_image_eval.data.labels.resolve import LabelSpace, resolve_labels

__all__ = ["LabelSpace", "resolve_labels"]
