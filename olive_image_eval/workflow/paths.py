"""Rewrites paths that were typed in one folder, for a workflow that runs in another."""

import os
from pathlib import Path
from typing import Any, get_args

from olive_image_eval.options.base import PathText
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.preprocess.presets import PRESETS


def seen_from(folder: Path, name: str) -> str:
    """Return a local path as `olive run` will find it from `folder`. Anything else, such as a Hub id, is unchanged."""
    path = Path(name).expanduser()
    is_pattern = any(character in name for character in "*?[{") and "(" not in name
    if not (os.path.lexists(path) or is_pattern):
        return name
    path, folder = path.resolve(), folder.resolve()
    # Inside one project a relative path survives a clone to another place.
    if path.is_relative_to(Path.cwd()) and folder.is_relative_to(Path.cwd()):
        relative = Path(os.path.relpath(path, folder))
        # In a job that lacks the folder, `patients/trial-7` would be taken for a Hub id and sent there.
        return "./" * (len(relative.parts) == 2 and relative.parts[0] != "..") + relative.as_posix()
    return path.as_posix()


def relocated(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the evaluator's options with every path among them rewritten to count from `folder`."""
    return {name: _relocated(name, value, folder) for name, value in options.items()}


def _relocated(name: str, value: object, folder: Path) -> object:
    field = EvaluatorOptions.model_fields.get(name)
    declared = field and field.rebuild_annotation()
    forms = declared, *get_args(declared)
    if isinstance(value, list) and list[PathText] in forms:
        return [seen_from(folder, each) for each in value]
    if isinstance(value, str) and PathText in forms and not (name.endswith("preprocess") and value in PRESETS):
        return seen_from(folder, value)
    return value
