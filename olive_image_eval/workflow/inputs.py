"""Describes the model that `init` is given: the demo, an ONNX file, a state dict, or a configured model."""

from pathlib import Path

from olive_image_eval.diagnose.graph_needs import GraphNeeds
from olive_image_eval.errors import EvalError
from olive_image_eval.installs import needing
from olive_image_eval.preprocess.model_config.files import split_revision
from olive_image_eval.preprocess.resolve import input_shape, resolve_preprocessing
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.tasks import task_type, task_with_boxes
from olive_image_eval.tasks.choice import task_of_checkpoint
from olive_image_eval.tasks.unsupported import refuse_unsupported_graph
from olive_image_eval.workflow.configured import configured_input
from olive_image_eval.workflow.input_model import (
    LOADER_SCRIPT,
    InputModel,
    io_config,
    is_mostly_a_transformer,
    layout_of,
    loaded_by,
)
from olive_image_eval.workflow.paths import seen_from

DEMO = "demo"
DEMO_PREPROCESSING = "decode|value_range(0, 1)"
_DEMO_SCRIPT = "digits_model.py"
_FILE_SUFFIXES = (".pth", ".pt", ".ckpt", ".safetensors")


def describe_input(
    model: str, preprocess: str | None, folder: Path, *, task: str | None = None, architecture: str | None = None
) -> InputModel:
    """Describe the model that the user named, with paths that count from `folder`, where the workflow will lie.

    With `architecture`, `model` is the file of a state dict.
    """
    path = Path(model).expanduser()
    if architecture:
        return _checkpoint_input(path, architecture, preprocess, folder, task)
    if model == DEMO:
        return _demo_input()
    if model.lower().endswith(".onnx"):
        return onnx_input(model, folder, task)
    if path.is_file():
        return _input_of_any_name(model, folder, task)
    if not path.is_dir() and (split_revision(model)[0].count("/") != 1 or path.suffix in _FILE_SUFFIXES):
        raise EvalError(
            f"{model} is not a model. Give an .onnx file, a state dict, a model folder, a Hub id (owner/name) or "
            "`demo`."
        )
    return configured_input(model, preprocess, folder, task)


def _demo_input() -> InputModel:
    config = {
        "type": "PyTorchModel",
        "model_script": _DEMO_SCRIPT,
        "model_loader": "load_digits_model",
        "io_config": io_config("x", [1, 3, 8, 8]),
    }
    script = "from olive_image_eval.plugin.demo import load_digits_model  # noqa: F401\n"
    return InputModel(config, ["x"], DEMO_PREPROCESSING, files={_DEMO_SCRIPT: script})


def _input_of_any_name(model: str, folder: Path, task: str | None) -> InputModel:
    try:
        inspect_model(model)
    except EvalError:
        cure = ", or give its folder" if Path(model).with_name("config.json").exists() else ""
        raise EvalError(
            f"{model} is not an ONNX model. If it is a state dict, name its network, as in --architecture "
            f"resnet50{cure}."
        ) from None
    return onnx_input(model, folder, task)


def onnx_input(model: str, folder: Path, task: str | None) -> InputModel:
    """Describe a float ONNX model from its graph. A quantized one is refused."""
    file = inspect_model(model)
    if file.quantized:
        raise EvalError(f"{model} is already quantized. Give its float model, or judge it with `compare`.")
    image = next((each for each in file.inputs if len(each.shape or ()) == 4), file.inputs[0])
    batch = image.shape[0] if image.shape else None
    if task is None:
        refuse_unsupported_graph(model, file.metadata, file.outputs)
    needs = GraphNeeds.read(file.path, is_detector=task_type(task).setup.reads_boxes)
    # A classifier may end in a Softmax, so attention takes a second one.
    softmaxes = file.operators.get("Softmax", 0) + file.operators.get("Attention", 0)
    has_attention = softmaxes > 1 and needs.multiplies_activations
    return InputModel(
        {"type": "ONNXModel", "model_path": seen_from(folder, model)},
        [each.name for each in file.inputs],
        own_preprocessing=None,
        file=file,
        needs=needs,
        has_attention=is_mostly_a_transformer(needs) if needs.is_detector else has_attention,
        implied={"task": task_with_boxes()} if needs.is_detector else {},
        layout=layout_of(image.shape),
        shape=image.shape,
        text_shape=next((each.shape for each in file.inputs if each.name == "input_ids"), None),
        fixed_batch=batch if isinstance(batch, int) and batch > 0 else None,
    )


def _checkpoint_input(
    file: Path, architecture: str, preprocess: str | None, folder: Path, task: str | None
) -> InputModel:
    if not file.is_file() or file.suffix.lower() == ".onnx":
        raise EvalError(
            f"--architecture applies only to the file of a PyTorch state dict, and {file} is not one. Leave the flag "
            "out, or check the path."
        )
    with needing("A state dict"):
        from olive_image_eval.workflow.pytorch.attention import has_attention
        from olive_image_eval.workflow.pytorch.checkpoint import may_rescale, open_checkpoint, usual_preprocessing

    size = input_shape(resolve_preprocessing(preprocess))[:2] if preprocess else None
    features = task_type(task).is_backbone
    found = open_checkpoint(file, architecture, size, features=features)
    head = f"{found.classes:,} outputs" if found.classes else "no classifier"
    notes = [f"The weights fit {found.architecture}, with {head}.", *found.notes]
    if rescales := may_rescale(found.architecture):
        notes.append(
            f"If training did not start from torchvision's weights, set transform_input=False in {LOADER_SCRIPT}."
        )
    if not found.classes and task and not features:
        raise EvalError(
            f"{file} has no classifier, and a new one would have random weights. Use --task embedding to judge its "
            "features."
        )
    if task is None and (recognised := task_of_checkpoint({"num_classes": found.classes})):
        task = recognised[0]
        notes.append(f"So the task is {task}.")
    usual = "" if preprocess else usual_preprocessing(found)
    height, width, channels = input_shape(resolve_preprocessing(preprocess or usual))
    if rescales:
        found.network.transform_input = True
    shape = [1, channels, height, width]
    path, io = seen_from(folder, str(file)), io_config("x", shape, task)
    config, files = loaded_by(
        "checkpoint.load_checkpoint",
        path,
        io,
        architecture=found.architecture,
        size=size,
        features=features,
        transform_input=rescales,
    )
    return InputModel(
        config,
        ["x"],
        preprocess,
        output_count=None if features else found.classes,
        has_attention=has_attention(found.network, shape),
        network=found.network,
        usual_preprocessing=usual,
        shape=tuple(shape),
        files=files,
        implied={"task": task} if task else {},
        notes=tuple(notes),
    )
