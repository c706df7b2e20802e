"""A model's own preprocessing and class names, read from its configuration files as plain JSON."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.binding import why_invalid
from olive_image_eval.preprocess.grammar import Call
from olive_image_eval.preprocess.model_config.files import read_json
from olive_image_eval.preprocess.model_config.timm import timm_ops
from olive_image_eval.preprocess.model_config.transformers import transformers_ops


@dataclass(frozen=True)
class ModelConfig:
    """The ops that a model's configuration asks for, a phrase that says where they came from, and its class names."""

    calls: list[Call]
    origin: str
    class_names: list[str] | None


def read_model_config(model: str) -> ModelConfig:
    """Read the preprocessing and the class names of a timm or transformers model, in a folder or on the Hub."""
    config = read_json(model, "config.json") or {}
    # Older timm files hold the preprocessing at the top level.
    is_timm = "pretrained_cfg" in config or {"architecture", "input_size"} <= config.keys()
    library = "timm" if is_timm else "transformers"
    file, settings = ("config.json", config) if is_timm else _image_processor(model)
    if settings is None:
        raise EvalError(
            f"{model} has neither timm's config.json nor transformers' preprocessor_config.json. "
            "Name the model that it was made from, or give a preset or an op string."
        )
    try:
        calls = timm_ops(settings) if is_timm else transformers_ops(settings, str(config.get("model_type")))
    except ValueError as error:
        raise EvalError(
            f"Cannot reproduce {file} of {model}: {_reason(error)}. Give its steps as an op string."
        ) from None
    return ModelConfig(calls, f"the {library} configuration of {model}", _class_names(config))


def _image_processor(model: str) -> tuple[str, dict[str, Any] | None]:
    """Return the name and the settings of the file that transformers would use. It prefers processor_config.json."""
    older = read_json(model, "preprocessor_config.json", fetch=False)
    nested = (read_json(model, "processor_config.json", fetch=older is None) or {}).get("image_processor")
    if isinstance(nested, dict):
        return "processor_config.json", nested
    return "preprocessor_config.json", older or read_json(model, "preprocessor_config.json")


def _reason(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    name = problem["loc"][0] if problem["loc"] else "a setting"
    return f"{name} is {problem['input']!r:.80} ({why_invalid(error)})"


def _class_names(config: dict[str, Any]) -> list[str] | None:
    names = config.get("label_names") or config.get("id2label") or config.get("labels")
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or None in names or all(re.fullmatch(r"LABEL_\d+", str(name)) for name in names):
        return None
    return [str(name) for name in names]
