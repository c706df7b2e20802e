"""The model that a workflow starts from, as `init` needs to know it."""

from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int | str | None, ...]
LOADER_SCRIPT = "load_model.py"
FEATURE_TASKS = ("embedding", "zero-shot")


@dataclass(frozen=True)
class InputModel:
    config: dict[str, Any]
    """Olive's `input_model`."""
    input_names: list[str]
    own_preprocessing: str | None
    is_onnx: bool = False
    has_attention: bool = False
    layout: str = "CHW"
    fixed_batch: int | None = None
    shape: Shape | None = None
    """Of a batch of images, where a recipe or a graph declares it."""
    text_shape: Shape | None = None
    """Of `input_ids`, if the graph takes texts too."""
    has_metadata: bool = False
    files: dict[str, str] = field(default_factory=dict)
    """The content of the scripts that `config` names."""
    implied: dict[str, Any] = field(default_factory=dict)
    """Options of the evaluator that follow from the model, such as its task. The user's outrank them."""
    notes: tuple[str, ...] = ()
    """What was decided or assumed, for the user to check."""


def layout_of(shape: Shape | None) -> str:
    return "HWC" if shape and len(shape) == 4 and shape[3] in (1, 3) and shape[1] not in (1, 3) else "CHW"


def io_config(input_name: str, shape: list[int], task: str | None = None) -> dict[str, Any]:
    output = {"embedding": "embedding", "zero-shot": "image_embeds"}.get(task or "", "logits")
    return {
        "input_names": [input_name],
        "input_shapes": [shape],
        "output_names": [output],
        "dynamic_axes": {input_name: {"0": "batch"}, output: {"0": "batch"}},
    }


def loaded_by(loader: str, path: str, io: dict[str, Any], **arguments: object) -> tuple[dict[str, Any], dict[str, str]]:
    """Olive's `input_model` and its script, for a `module.function` of `workflow.pytorch`."""
    module, function = loader.split(".")
    given = "".join(f", {name}={value!a}" for name, value in arguments.items() if value)
    script = (
        f"from olive_image_eval.workflow.pytorch.{module} import {function}\n\n\n"
        f"def load_model(path):\n    return {function}(path{given})\n"
    )
    config = {"type": "PyTorchModel", "model_path": path, "model_script": LOADER_SCRIPT, "model_loader": "load_model"}
    return {**config, "io_config": io}, {LOADER_SCRIPT: script}
