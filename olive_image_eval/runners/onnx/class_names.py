"""Reads the class names that a model carries: in its metadata, as Ultralytics writes them, or in a ZipMap."""

import ast
import json
from collections.abc import Iterable, Mapping

from olive_image_eval.runners.onnx.graph import GraphOutput
from olive_image_eval.runners.onnx.metadata import NAMES

_KEYS = (NAMES, "class_names", "id2label", "labels", "classes")


def class_names(metadata: Mapping[str, str], outputs: Iterable[GraphOutput]) -> tuple[str, ...] | None:
    """Return the model's class names in the order of its scores, or None if it carries none."""
    # Keys that only count the classes name nothing.
    mapped = [each.map_keys for each in outputs if each.map_keys and each.map_keys != tuple(range(len(each.map_keys)))]
    if mapped:
        return tuple(map(str, mapped[0]))
    return next(filter(None, (_names(metadata[key]) for key in _KEYS if key in metadata)), None)


def _names(text: str) -> tuple[str, ...] | None:
    """Read names from a list or a mapping from 0 upwards, in JSON or Python. Return None for any other text."""
    for read in (json.loads, ast.literal_eval):
        try:
            content = read(text)
            if isinstance(content, dict):
                by_index = {int(index): name for index, name in content.items()}
                content = [by_index[index] for index in range(len(by_index))]
        except (ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
            continue
        if isinstance(content, list | tuple) and all(isinstance(name, str | int) for name in content):
            return tuple(map(str, content))
    return None
