"""The model that a workflow starts from, as `init` needs to know it."""

import json
from dataclasses import dataclass, field
from typing import Any

from olive_image_eval.diagnose.graph_needs import GraphNeeds
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.tasks import task_type

Shape = tuple[int | str | None, ...]
LOADER_SCRIPT = "load_model.py"
_LEAST_DENSE_SHARE = 0.2


@dataclass(frozen=True)
class InputModel:
    """What `init` knows of the model that a workflow starts from."""

    config: dict[str, Any]
    """The workflow's `input_model` section."""
    input_names: list[str]
    own_preprocessing: str | None
    """The value of `--preprocess` that belongs to the model, if it has one."""
    file: ModelFile | None = None
    """The model's file, if it is an ONNX model already."""
    network: Any = None
    """The PyTorch module of a state dict."""
    usual_preprocessing: str = ""
    """What the library uses for its own weights of a state dict's architecture. It is offered, and never assumed."""
    needs: GraphNeeds = field(default_factory=GraphNeeds)
    """What an ONNX model needs before it can be quantized. A fresh export of a classifier needs nothing."""
    output_count: int | None = None
    """The number of scores that a model gives which is not exported yet, if its configuration or weights tell."""
    output_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The shape of each output for one image, if a detector or segmenter was exported on trial."""
    has_attention: bool = False
    has_free_size: bool = False
    """It is exported with a free height and width, because its preprocessing gives pictures of several sizes."""
    layout: str = "CHW"
    fixed_batch: int | None = None
    shape: Shape | None = None
    """The shape of a batch of images, where a recipe or a graph declares it."""
    text_shape: Shape | None = None
    """The shape of `input_ids`, if the graph takes texts too."""
    has_metadata: bool = False
    files: dict[str, str] = field(default_factory=dict)
    """The content of the scripts that `config` names."""
    implied: dict[str, Any] = field(default_factory=dict)
    """Options of the evaluator that follow from the model, such as its task. The user's outrank them."""
    notes: tuple[str, ...] = ()
    """What was decided or assumed, for the user to check."""


def is_mostly_a_transformer(needs: GraphNeeds) -> bool:
    """Return whether dense layers hold enough of a detector's weights for dynamic quantization. YOLO11's hold none."""
    return needs.multiplies_activations and needs.dense_share > _LEAST_DENSE_SHARE


def layout_of(shape: Shape | None) -> str:
    """Return the layout of a batch of this shape: HWC if the channels clearly come last, and otherwise CHW."""
    return "HWC" if shape and len(shape) == 4 and shape[3] in (1, 3) and shape[1] not in (1, 3) else "CHW"


def io_config(input_name: str, shape: list[int], task: str | None = None) -> dict[str, Any]:
    """Return Olive's `io_config` for exporting a model with one input, the task's outputs and a free batch size."""
    outputs = list(task_type(task).exported_outputs)
    return {
        "input_names": [input_name],
        "input_shapes": [shape],
        "output_names": outputs,
        "dynamic_axes": {name: {"0": "batch"} for name in (input_name, *outputs)},
    }


def loaded_by(loader: str, path: str, io: dict[str, Any], **arguments: object) -> tuple[dict[str, Any], dict[str, str]]:
    """Return Olive's `input_model` for a model that one of our functions loads, and the script that calls it.

    `loader` names the function as `module.function` in `workflow.pytorch`, and `arguments` are passed to it.
    """
    module, function = loader.split(".")
    spelled = {name: json.dumps(each) if isinstance(each, list) else ascii(each) for name, each in arguments.items()}
    given = "".join(f", {name}={spelled[name]}" for name, each in arguments.items() if each)
    script = (
        f"from olive_image_eval.workflow.pytorch.{module} import {function}\n\n\n"
        f"def load_model(path):\n    return {function}(path{given})\n"
    )
    config = {"type": "PyTorchModel", "model_path": path, "model_script": LOADER_SCRIPT, "model_loader": "load_model"}
    return {**config, "io_config": io}, {LOADER_SCRIPT: script}
