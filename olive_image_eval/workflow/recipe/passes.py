"""A recipe's passes, and the images that they are fed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from olive_image_eval.workflow.file import Workflow, flat, values_named
from olive_image_eval.workflow.gating import Gating
from olive_image_eval.workflow.input_model import InputModel
from olive_image_eval.workflow.targets import CALIBRATION, TARGETS
from olive_image_eval.workflow.texts import TEXT_INPUTS

Settings = dict[str, Any]
AS_ARRAYS = '''

def as_arrays(batch):
    """NNCF takes a batch as NumPy arrays by name, without its labels."""
    return {name: tensor.numpy() for name, tensor in batch[0].items()}
'''


def each_pass(workflow: Workflow) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and settings of each pass. A search may list several alternatives under one name."""
    for name, settings in (workflow.get("passes") or {}).items():
        for each in settings if isinstance(settings, list) else [settings]:
            yield name, each


def avoid_qnn_crash(workflow: Workflow, start: InputModel) -> list[str]:
    """Move or replace a QNNPreprocess pass that would crash, and return a note on the change.

    ONNX Runtime's QNN preprocessing crashes on a model with metadata, and DynamicToFixedShape adds Olive's version to a
    model's metadata.
    """
    kinds = {name: _kind(settings) for name, settings in each_pass(workflow)}
    order = list(kinds)
    name = next((name for name in order if kinds[name] == "qnnpreprocess"), None)
    # Neither cure would keep a change of layout as it is meant.
    if name is None or any(values_named("channel_last", workflow["passes"][name])):
        return []
    if start.has_metadata:
        workflow["passes"][name] = instead = dict(TARGETS["qnn"].passes["opset"])
        return [f"The pass {name} is now an {instead['type']}, because QNNPreprocess crashes on a model with metadata."]
    place = order.index(name)
    if place == 0 or kinds[order[place - 1]] != "dynamictofixedshape":
        return []
    order.insert(place - 1, order.pop(place))
    workflow["passes"] = {each: workflow["passes"][each] for each in order}
    return [f"The pass {name} now runs before {order[place]}, because it would crash on the result of that pass."]


def feed_passes(workflow: Workflow, fed: InputModel, gating: Gating) -> list[str]:
    """Give our images to each pass that took the recipe's, and return a note on each.

    A pass gets them in the layout and batch size that the model has when that pass runs.
    """
    names: dict[tuple[str, int], str] = {}
    workflow["data_configs"], notes = [], []
    for pass_name, settings in each_pass(workflow):
        for holder in (settings, settings.get("config") or {}):
            for key in [key for key, value in holder.items() if key.endswith("data_config") and value]:
                form = fed.layout, fed.fixed_batch or 1
                if form not in names:
                    names[form] = f"{CALIBRATION}_{len(names) + 1}" if names else CALIBRATION
                    workflow["data_configs"].append(gating.data_config(names[form], fed))
                holder[key] = names[form]
                notes.append(
                    f"The pass {pass_name} now reads the gate's calibration images, as {fed.layout} in batches of "
                    f"{form[1]}."
                )
        fed = _after_pass(fed, flat(settings, "config"))
    return notes


def _after_pass(fed: InputModel, settings: Settings) -> InputModel:
    """Return the model's description with the layout and batch size that it has once this pass has run."""
    kind = _kind(settings)
    if kind == "inputnchwtonhwc" or (kind == "qnnpreprocess" and settings.get("inputs_to_make_channel_last")):
        return replace(fed, layout="HWC")
    if kind == "dynamictofixedshape":
        sizes = dict(zip(settings.get("dim_param") or [], settings.get("dim_value") or [], strict=False))
        shapes = dict(zip(settings.get("input_name") or [], settings.get("input_shape") or [], strict=False))
        io = fed.config.get("io_config") or {}
        image = next(name for name in fed.input_names if name not in TEXT_INPUTS)
        batch = (io.get("dynamic_axes") or {}).get(image, {}).get("0") or (fed.shape or [None])[0]
        return replace(fed, fixed_batch=shapes.get(image, [sizes.get(batch, fed.fixed_batch)])[0])
    return fed


def adapt_nncf(workflow: Workflow, script: str) -> list[str]:
    """Replace the `transform_fn` of each OpenVINO pass, which was written for the recipe's batches, by ours.

    Return a note on each such pass. If there is any, `script` must hold `AS_ARRAYS`.
    """
    notes = []
    for name, settings in each_pass(workflow):
        holder = settings.get("config") or settings
        if _kind(settings).startswith("openvino") and holder.get("data_config"):
            holder |= {"user_script": script, "transform_fn": "as_arrays"}
            notes.append(f"The pass {name} gets its batches through as_arrays, in {script}.")
    return notes


def tuning_on_labels(workflow: Workflow) -> Iterator[str]:
    """Yield an obstacle for each pass that would measure accuracy on our calibration images, which have no labels."""
    for name, settings in each_pass(workflow):
        if _kind(settings) == "openvinoquantizationwithaccuracy" or "metric" in flat(settings, "config"):
            yield (
                f"The pass {name} tunes on labelled data of its own, which the calibration images cannot replace. Use "
                "the variant of the pass that does not measure accuracy, or `olive-image-eval tune`."
            )


def exports_to_onnx(workflow: Workflow) -> bool:
    """Return whether any pass exports the model to ONNX."""
    return any(_kind(settings) in ("onnxconversion", "optimumconversion") for _, settings in each_pass(workflow))


def _kind(settings: Settings) -> str:
    return str(settings.get("type")).lower()
