"""Describes a recipe's input model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.model_config.files import locate_model, read_json
from olive_image_eval.preprocess.resolve import input_shape, resolve_preprocessing
from olive_image_eval.tasks import DEFAULT_TASK
from olive_image_eval.workflow.configured import implied_options, output_count
from olive_image_eval.workflow.file import flat
from olive_image_eval.workflow.input_model import InputModel, io_config, layout_of
from olive_image_eval.workflow.inputs import onnx_input

Settings = dict[str, Any]
_PIXELS = "pixel_values"


def recipe_input(section: Settings, task: str | None, preprocess: str | None, folder: Path) -> InputModel:
    """Describe the model of a recipe's `input_model` section, whose paths count from `folder`."""
    settings = flat(section, "config")
    kind, path = str(settings.get("type")).lower(), str(settings.get("model_path") or "")
    if path and (folder / path).resolve().exists():
        path = str((folder / path).resolve())
    if kind == "onnxmodel":
        file = str(Path(path, settings.get("onnx_file_name") or ""))
        start = onnx_input(file, folder, task)
        return replace(
            start, config=settings, has_metadata=bool(onnx.load(file, load_external_data=False).metadata_props)
        )
    if kind == "hfmodel":
        return _hf_input(settings, path, task, preprocess)
    if kind != "pytorchmodel":
        raise EvalError(f"The input model is a {settings.get('type')}, not an HfModel, PyTorchModel or ONNXModel.")
    if not isinstance(settings.get("io_config"), dict):
        raise EvalError('The input model does not name its inputs. Give it an "io_config" with "input_names".')
    return _exported(settings, path if path and preprocess is None and _has_configuration(path) else None)


def _has_configuration(path: str) -> bool:
    """Return whether a PyTorch model's `model_path` is a folder or a Hub model with a config.json, and not a file."""
    try:
        locate_model(path)
    except EvalError:
        return False
    return read_json(path, "config.json") is not None


def _hf_input(settings: Settings, path: str, task: str | None, preprocess: str | None) -> InputModel:
    revision = flat(settings.get("load_kwargs") or {}, "extra_args").get("revision")
    model = f"{path}@{revision}" if revision and not Path(path).is_dir() else path
    # This task makes transformers add a head to a model that has none.
    adds_head = settings.get("task") == "image-classification"
    config = read_json(model, "config.json") or {}
    if adds_head:
        implied_options(model, config, DEFAULT_TASK)
    implied, notes = implied_options(model, config, task)
    if not settings.get("io_config"):
        height, width, channels = input_shape(resolve_preprocessing(preprocess or model))
        io = io_config(_PIXELS, [1, channels, height, width])
        del io["dynamic_axes"]
        settings = {**settings, "io_config": io}
        notes += (
            f"The input model was given an io_config for {height}x{width} images, because Olive would otherwise "
            "export it at 64x64.",
        )
    count = output_count(config, implied.get("task"))
    return replace(_exported(settings, model), output_count=count, implied=implied, notes=notes)


def _exported(settings: Settings, own_preprocessing: str | None) -> InputModel:
    io = settings["io_config"]
    shapes = dict(zip(io["input_names"], io.get("input_shapes") or [], strict=False))
    name = next((name for name, shape in shapes.items() if len(shape) == 4), io["input_names"][0])
    shape = tuple(shapes[name]) if name in shapes else None
    return InputModel(
        settings,
        io["input_names"],
        own_preprocessing,
        layout=layout_of(shape),
        # A free batch takes this size as well as any, and a pass may ask for a fixed one.
        fixed_batch=shape[0] if shape else None,
        shape=shape,
        text_shape=tuple(shapes["input_ids"]) if "input_ids" in shapes else None,
    )


def require_fitting_preprocessing(start: InputModel, preprocess: str | None) -> None:
    """Raise EvalError if the preprocessing gives images of another shape than the model declares."""
    spec = preprocess or start.own_preprocessing
    if spec is None or start.shape is None or len(start.shape) != 4:
        return
    preprocessing = resolve_preprocessing(spec)
    try:
        height, width, channels = input_shape(preprocessing)
    except EvalError:  # The size is then the images' own, which the run checks.
        return
    given = (channels, height, width) if start.layout == "CHW" else (height, width, channels)
    if any(isinstance(size, int) and size != ours for size, ours in zip(start.shape[1:], given, strict=True)):
        raise EvalError(f"The model takes images shaped {start.shape[1:]}, not {given}. Give its --preprocess.")
