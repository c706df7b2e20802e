"""Finds out which providers work on this machine, by running a tiny model on each."""

import importlib.metadata
import importlib.util
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Placement
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.base import ImageBatch
from olive_image_eval.runners.onnx.machine import installed_wheels
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.plugins import available_providers
from olive_image_eval.runners.onnx.provider_table import PROVIDERS, short_name
from olive_image_eval.runners.onnx.providers import (
    Target,
    candidate_target,
    find_provider,
    register_plugin_providers,
)
from olive_image_eval.runners.onnx.runner import OnnxModel

# The first calls web services, and the second does not say where a model ran.
_NOT_FOR_MODELS = r"AzureExecutionProvider|OpenVINOExecutionProvider\.AUTO"
_CLASSES = 4


class WrongAnswerError(EvalError):
    """The device is there and runs the model, but wrongly."""


@dataclass(frozen=True)
class ProviderCheck:
    """Whether one provider works here and, if not, what to do about it."""

    name: str
    """The name that `--provider` takes."""
    works: bool
    simulated: bool
    detail: str
    cure: str | None
    installed: bool = True


def wheel_clash() -> str | None:
    """Return a message if several installed wheels hold the package `onnxruntime` and overwrite each other."""
    owners = [name for name in installed_wheels() if name.startswith("onnxruntime") and _holds_the_runtime(name)]
    if len(owners) < 2:
        return None
    wanted = next(name for name in owners if name != "onnxruntime")
    return (
        f"{' and '.join(owners)} are installed together and overwrite each other's files. "
        f"Run `pip uninstall -y {' '.join(owners)}`, then install only one, such as `pip install {wanted}`."
    )


def _holds_the_runtime(wheel: str) -> bool:
    return "onnxruntime/__init__.py" in (importlib.metadata.distribution(wheel).read_text("RECORD") or "")


def check_providers() -> list[ProviderCheck]:
    """Try each provider of the table, and any other that is installed."""
    register_plugin_providers()
    installed = available_providers()
    names = dict.fromkeys([*(provider.name for provider in PROVIDERS), *installed])
    return [_check(name, name in installed) for name in names if not re.fullmatch(_NOT_FOR_MODELS, name)]


def _check(name: str, installed: bool) -> ProviderCheck:
    provider = find_provider(name)
    if not installed and not (provider.plugin_module and importlib.util.find_spec(provider.plugin_module)):
        return ProviderCheck(short_name(name), False, False, "not installed", provider.cure, installed=False)
    placements = []
    failures = []
    for device in provider.devices or [None]:
        try:
            placements.append(try_target(candidate_target(RuntimeOptions(provider=name, device=device))))
        except WrongAnswerError as error:
            return ProviderCheck(short_name(name), False, False, str(error), "Update its driver and its wheel.")
        except EvalError as error:
            failures.append(str(error).split(". ")[0])
    if not placements:
        return ProviderCheck(short_name(name), False, False, failures[0], provider.needs or provider.how_to_get)
    devices = ", ".join(map(_device_in_words, placements))
    return ProviderCheck(
        short_name(name), True, all(each.simulated for each in placements), f"runs on: {devices}", None
    )


def _device_in_words(placement: Placement) -> str:
    note = "simulated" if placement.simulated else placement.hardware.get("name")
    return f"{placement.device} ({note})" if note else placement.device


def try_target(target: Target) -> Placement:
    """Run a tiny model on the target and return where it ran. Raise if it did not run, or answered wrongly."""
    batch = ImageBatch(["white"], [b""], [[np.ones((8, 8, 3), np.float32)]])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "tiny.onnx"
        try:
            runner = OnnxModel(_tiny_model(path), target).open(batch)
            answer = runner.run(batch, ["y_dq"])["y_dq"].argmax()
        except EvalError as error:
            # The user has never seen this file.
            raise EvalError(str(error).replace(str(path), "a tiny test model")) from None
    if answer != _CLASSES - 1:
        raise WrongAnswerError(f"{target.provider} gives a wrong answer on the {runner.opened.placement.device}.")
    return runner.opened.placement


def _tiny_model(path: Path) -> ModelFile:
    """A convolution in symmetric int8 QDQ, the one form that GPUs and NPUs all take. Its last class wins."""
    weights = np.arange(_CLASSES, dtype=np.int8).repeat(3).reshape(_CLASSES, 3, 1, 1)
    constants: dict[str, NDArray[Any]] = {
        "w": weights,
        "scale": np.array(1 / 8, np.float32),
        "zero": np.array(0, np.int8),
    }

    def quantized(name: str) -> list[onnx.NodeProto]:
        return [
            helper.make_node("QuantizeLinear", [name, "scale", "zero"], [f"{name}_q"]),
            helper.make_node("DequantizeLinear", [f"{name}_q", "scale", "zero"], [f"{name}_dq"]),
        ]

    nodes = [
        *quantized("x"),
        helper.make_node("DequantizeLinear", ["w", "scale", "zero"], ["w_dq"]),
        helper.make_node("Conv", ["x_dq", "w_dq"], ["conv"], kernel_shape=[1, 1]),
        *quantized("conv"),
        helper.make_node("GlobalAveragePool", ["conv_dq"], ["y"]),
        *quantized("y"),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 8, 8])],
        [helper.make_tensor_value_info("y_dq", TensorProto.FLOAT, [1, _CLASSES, 1, 1])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return inspect_model(path)
