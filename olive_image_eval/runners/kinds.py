"""Turns what a caller gives as a model into a `Model`. A new kind of file is one line in `FILE_KINDS`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.precomputed.npz_outputs import is_npz, read_npz_outputs
from olive_image_eval.runners.precomputed.raw_outputs import is_raw_folder, open_raw_folder
from olive_image_eval.runners.python import PythonModel

Given = str | os.PathLike[str] | Callable[..., Any] | ModelFile | Model
"""A model as an entry point hands it over."""
FileKind = tuple[Callable[[Path], bool], Callable[[Path, MeasureOptions, bool], Model]]
"""A function that recognises a path, and one that loads it, given the options and whether it is the reference."""


def _read_tflite(path: Path, options: MeasureOptions, is_reference: bool) -> Model:
    from olive_image_eval.runners.litert.runner import LiteRtModel  # LiteRT is an extra.

    return LiteRtModel.read(path)


FILE_KINDS: tuple[FileKind, ...] = (
    (lambda path: path.suffix.lower() == ".tflite" and not path.is_dir(), _read_tflite),
    (is_npz, lambda path, options, is_reference: read_npz_outputs(path)),
    (is_raw_folder, lambda path, options, is_reference: open_raw_folder(path)),
)


def load_model(given: Given, options: MeasureOptions, *further_kinds: FileKind, is_reference: bool) -> Model:
    """Return the model, not yet opened. A path that no kind recognises is read as an ONNX model."""
    if callable(given):
        return PythonModel(given, options.batch_size, _asks_for_its_speed(options, is_reference=is_reference))
    if isinstance(given, str | os.PathLike):
        for recognises, load in (*FILE_KINDS, *further_kinds):
            if recognises(Path(given)):
                return load(Path(given), options, is_reference)
        given = inspect_model(Path(given), None if options.no_cache else options.cache_folder())
    return OnnxModel.placed(given, options, is_reference=is_reference) if isinstance(given, ModelFile) else given


def _asks_for_its_speed(options: MeasureOptions, *, is_reference: bool) -> bool:
    """A callable may be slow or cost money, so it is called for timing only if an option needs that."""
    limits = options if isinstance(options, Limits) else Limits()
    needs_latency = not is_reference and (limits.max_latency_ms is not None or limits.pick == "fastest")
    return needs_latency or limits.min_speedup is not None or "latency_seconds" in options.model_fields_set


def name_in_commands(given: Given) -> str | None:
    """Return the path that names the model in a command, or None for a Python object."""
    path = given.path if isinstance(given, ModelFile) else given
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None
