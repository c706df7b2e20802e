"""Rebuilds a torchvision or timm network around the weights of a state dict. No weight is ever made up."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.preprocess.grammar import unparse
from olive_image_eval.preprocess.model_config.timm import timm_ops
from olive_image_eval.workflow.pytorch.state_dicts import State, read_state, with_plain_head, without_wrapper

_TORCHVISION = "torchvision/"
_TIMM = "timm/"
_PROBE_CLASSES = 1013
"""A prime that is the width of no hidden layer, so it marks the classifier."""
_RESCALING = ("googlenet", "inception_v3")
"""torchvision makes these two rescale their input when it loads pretrained weights, and a state dict does not tell."""


@dataclass(frozen=True)
class Checkpoint:
    """A network with the weights of a state dict loaded into it."""

    network: Any
    architecture: str
    """The architecture's name with its library, as in `timm/resnet18`."""
    classes: int
    """The number of the classifier's outputs, or 0 if the weights have no classifier."""
    channels: int
    notes: list[str]
    """Sentences on what was assumed, for the user to check."""


def load_checkpoint(
    file: str,
    architecture: str,
    size: tuple[int, int] | None = None,
    *,
    features: bool = False,
    transform_input: bool = False,
) -> Any:
    """Return the network of a state dict. The script that `init` writes calls this.

    `size` is the images' height and width. With `features` the network gives what its classifier would be fed.
    """
    network = open_checkpoint(Path(file), architecture, size, features=features).network
    if may_rescale(architecture):
        network.transform_input = transform_input
    return network


def may_rescale(architecture: str) -> bool:
    """Return whether the architecture has torchvision's `transform_input`, which a state dict does not record."""
    return architecture.removeprefix(_TORCHVISION) in _RESCALING


def open_checkpoint(file: Path, architecture: str, size: tuple[int, int] | None, *, features: bool) -> Checkpoint:
    """Load a state dict into its architecture, or raise an error that says why the weights do not fit.

    A name without a library is tried in torchvision first, and then in timm.
    """
    candidates = _with_library(architecture)
    (state, notes), misfits = read_state(file), []
    for candidate in candidates:
        try:
            found = _fit(state, candidate, size, features=features)
            return replace(found, notes=notes + found.notes)
        except (AssertionError, RuntimeError, ValueError) as error:
            misfits.append(f"{candidate}: {' '.join(str(error).split()):.300}")
    raise EvalError(
        f"The weights in {file} do not fit {'; nor '.join(misfits)}. Check --architecture, and the image size of "
        "--preprocess. For a network with layers of your own, export it with torch.onnx.export and give that file."
    )


def usual_preprocessing(checkpoint: Checkpoint) -> str:
    """Return, as an op string, the preprocessing that the library uses for its own weights of this architecture."""
    library, name = checkpoint.architecture.split("/", 1)
    if f"{library}/" == _TORCHVISION:
        usual = torchvision.models.get_model_weights(name).DEFAULT.transforms()
        return f"imagenet({usual.crop_size[0]}, {usual.resize_size[0]}, {usual.interpolation.value!r})"
    if checkpoint.channels != 3:
        raise EvalError(
            f"These weights take {checkpoint.channels} channel(s). Give the --preprocess that the model was trained "
            "with."
        )
    return unparse(timm_ops({"pretrained_cfg": checkpoint.network.pretrained_cfg}))


def _with_library(architecture: str) -> list[str]:
    known = [_TORCHVISION + name for name in torchvision.models.list_models(torchvision.models)]
    known += [_TIMM + name for name in (*timm.list_models(), *timm.list_pretrained())]
    spellings = [architecture, _TORCHVISION + architecture, _TIMM + architecture]
    if found := [each for each in spellings if each in known]:
        return found
    hint = suggest(architecture, known if "/" in architecture else {each.split("/")[1] for each in known})
    raise EvalError(f"--architecture {architecture} is known to neither torchvision nor timm.{hint}")


def _fit(state: State, architecture: str, size: tuple[int, int] | None, *, features: bool) -> Checkpoint:
    probe = _build(architecture, _PROBE_CLASSES, 3, size).state_dict()
    head = [name for name, value in probe.items() if value.shape[:1] == (_PROBE_CLASSES,)]
    first_filter = next((name for name, value in probe.items() if value.ndim == 4 and value.shape[1] == 3), "")
    state, notes = with_plain_head(without_wrapper(state, next(iter(probe))), head)
    classes = next((len(state[name]) for name in head if name in state), 0)
    channels = state[first_filter].shape[1] if first_filter in state else 3
    network = _build(architecture, classes or 2, channels, size)
    if features or not classes:
        state = {name: value for name, value in state.items() if name not in head}
        for layer in {name.rpartition(".")[0] for name in head}:
            network.set_submodule(layer, torch.nn.Identity())
    missing, unexpected = network.load_state_dict(state, strict=False)
    faults = {"the file lacks": missing, "it has no place for": unexpected}
    if missing or unexpected:
        raise ValueError(", and ".join(f"{fault} {_some(names)}" for fault, names in faults.items() if names))
    return Checkpoint(network.eval(), architecture, classes, channels, notes)


def _some(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if names[1:] else "")


def _build(architecture: str, classes: int, channels: int, size: tuple[int, int] | None) -> Any:
    name = architecture.split("/", 1)[1]
    settings: dict[str, Any] = {}
    if architecture.startswith(_TORCHVISION):
        if name in _RESCALING:
            settings = {"aux_logits": False, "init_weights": False}
        elif size and name.startswith("vit_"):
            settings = {"image_size": size[0]}
        return torchvision.models.get_model(name, num_classes=classes, **settings)
    if size and getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        settings = {"img_size": size}
    return timm.create_model(name, num_classes=classes, in_chans=channels, **settings)
