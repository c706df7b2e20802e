"""The op string that a published model carries in its metadata. It names no folder, no Hub model and no local path."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError, some
from olive_image_eval.preprocess.grammar import parse, unparse
from olive_image_eval.preprocess.presets import PRESETS
from olive_image_eval.preprocess.registry import OPS
from olive_image_eval.preprocess.resolve import Preprocessing

_ELIDED = ".../"
_FILE_ARGUMENT = re.compile(rf"subtract_mean|mean_img|bigdl-alexnet|['\"]{re.escape(_ELIDED)}")


def to_carry(preprocessing: Preprocessing) -> str:
    """Return the op string for a model's metadata. Of a path among the arguments, only the file's name is kept."""
    return unparse(
        replace(call, args=_without_paths(call.args), kwargs=_without_paths(call.kwargs))
        for call in preprocessing.calls
    )


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return type(value)(map(_without_paths, value))
    # A user's op may take a path as plain text. os.path, because pathlib raises on a name that is too long.
    is_path = isinstance(value, str) and (set(value) & set("/\\") or ("." in value and os.path.isfile(value)))  # noqa: PTH113
    return _ELIDED + re.split(r"[/\\]", str(value))[-1] if is_path or isinstance(value, Path) else value


def usable(ops: str, model: str) -> str:
    """Return the op string from a model's metadata, or raise an error that says what else it needs.

    A model's file must not make us read other files or ask the Hub, so only ops and presets are accepted.
    """
    said = f'The metadata of {model} gives the preprocessing "{ops:.600}"'
    try:
        calls = parse(ops)
    except EvalError:
        calls = []
    if not calls:
        raise EvalError(f"{said}, which is no op string. Give --preprocess.")
    if _FILE_ARGUMENT.search(unparse(calls)):
        raise EvalError(f"{said}, which reads a file. Give that string to --preprocess, with the file's path in it.")
    if unknown := [call.name for call in calls if call.name not in (*OPS, *PRESETS)]:
        raise EvalError(
            f"{said}, but {some(unknown)} is no built-in op. Give --ops-script the Python file that registers it or, "
            "in a workflow, register it in the user_script."
        )
    return ops
