"""What a workflow starts from: the demo, an ONNX file, or a Hugging Face model."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.model_config.files import read_json
from olive_image_eval.preprocess.resolve import input_shape, resolve_preprocessing
from olive_image_eval.runners.onnx.model_file import inspect_model

DEMO = "demo"
DEMO_PREPROCESSING = "decode|value_range(0, 1)"
_DEMO_SCRIPT = "digits_model.py"


@dataclass(frozen=True)
class InputModel:
    config: dict[str, Any]
    input_names: list[str]
    own_preprocessing: str | None
    is_onnx: bool = False
    has_attention: bool = False
    layout: str = "CHW"
    fixed_batch: int | None = None
    files: dict[str, str] = field(default_factory=dict)


def seen_from(folder: Path, name: str) -> str:
    """A local path as `olive run` will find it from `folder`. Anything else, such as a Hub id, stays as it is."""
    path = Path(name).expanduser()
    is_pattern = any(character in name for character in "*?[{") and "(" not in name
    if not (os.path.lexists(path) or is_pattern):
        return name
    path, folder = path.resolve(), folder.resolve()
    # Inside one project a relative path survives a clone to another place.
    if path.is_relative_to(Path.cwd()) and folder.is_relative_to(Path.cwd()):
        return Path(os.path.relpath(path, folder)).as_posix()
    return path.as_posix()


def describe_input(model: str, preprocess: str | None, folder: Path) -> InputModel:
    if model == DEMO:
        config = {
            "type": "PyTorchModel",
            "model_script": _DEMO_SCRIPT,
            "model_loader": "load_digits_model",
            "io_config": _io_config("x", [1, 3, 8, 8]),
        }
        script = "from olive_image_eval.plugin.demo import load_digits_model  # noqa: F401\n"
        return InputModel(config, ["x"], DEMO_PREPROCESSING, files={_DEMO_SCRIPT: script})
    if model.lower().endswith(".onnx") or Path(model).is_file():
        return _onnx_input(model, folder)
    if not Path(model).is_dir() and model.count("/") != 1:
        raise EvalError(f"{model} is no model. Give an .onnx file, a model folder, a Hub id (owner/name) or `demo`.")
    height, width, channels = input_shape(resolve_preprocessing(preprocess or model))
    config = {
        "type": "HfModel",
        "model_path": seen_from(folder, model),
        "task": "image-classification",
        # Without one, Olive exports at 64x64.
        "io_config": _io_config("pixel_values", [1, channels, height, width]),
    }
    return InputModel(config, ["pixel_values"], model, has_attention=_has_attention(model))


def _has_attention(model: str) -> bool:
    config = read_json(model, "config.json") or {}
    # timm stores only the name of the architecture.
    by_name = re.match(r"(vit|deit|beit|swin|eva)", str(config.get("architecture")))
    return bool(by_name or {"num_attention_heads", "num_heads"} & config.keys())


def _io_config(input_name: str, shape: list[int]) -> dict[str, Any]:
    return {
        "input_names": [input_name],
        "input_shapes": [shape],
        "output_names": ["logits"],
        "dynamic_axes": {input_name: {"0": "batch"}, "logits": {"0": "batch"}},
    }


def _onnx_input(model: str, folder: Path) -> InputModel:
    file = inspect_model(model)
    if file.quantized:
        raise EvalError(f"{model} is already quantized. Give its float model, or judge it with `compare`.")
    shape = file.inputs[0].shape or ()
    channels_last = len(shape) == 4 and shape[3] in (1, 3) and shape[1] not in (1, 3)
    return InputModel(
        {"type": "ONNXModel", "model_path": seen_from(folder, model)},
        [each.name for each in file.inputs],
        own_preprocessing=None,
        is_onnx=True,
        has_attention=file.operators.get("Softmax", 0) + file.operators.get("Attention", 0) > 1,
        layout="HWC" if channels_last else "CHW",
        fixed_batch=file.fixed_batch,
    )
