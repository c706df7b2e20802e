"""Providers that come as a library of their own, beside the `onnxruntime` wheel."""

import contextlib
import importlib
import importlib.util
import io
import sys
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.messages import plain_reason
from olive_image_eval.runners.onnx.provider_table import CUDA, OPENVINO, TENSORRT

WHEEL_LIBRARIES = Path(ort.__file__).parent / "capi"


def available_providers() -> list[str]:
    """Return the names of all providers. ONNX Runtime 1.24 lists those of plugins only in `get_ep_devices`."""
    return list(dict.fromkeys([*ort.get_available_providers(), *(each.ep_name for each in ort.get_ep_devices())]))


def preload_libraries(provider: str) -> None:
    """Load what a provider of the wheel links to, from the folders where pip put it and the system does not look."""
    if provider in (CUDA, TENSORRT):
        with contextlib.redirect_stdout(io.StringIO()):
            ort.preload_dlls()
    if provider == OPENVINO and sys.platform == "win32" and not plugin_devices(provider):
        with contextlib.suppress(ImportError):  # Intel's setupvars.bat may have put them on the path instead.
            importlib.import_module("openvino")


def register_plugin(provider: str, module: str | None, library: str | None = None) -> None:
    """Load the user's `library`, or else that of the package `module` if it is installed, unless it is loaded."""
    if not library and not (module and importlib.util.find_spec(module)):
        return
    if library and not Path(library).is_file():
        raise EvalError(f"--provider-library: {library} is not a file. Name the provider's .so, .dll or .dylib.")
    if provider in available_providers():
        if library and not any(Path(library).samefile(_library(each)) for each in plugin_devices(provider)):
            raise EvalError(f"--provider-library: another {provider} is installed. Uninstall it, or drop the option.")
        return
    try:
        path = library or importlib.import_module(str(module)).get_library_path()
        ort.register_execution_provider_library(provider, path)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        # A plugin that finds no device stays registered without being listed.
        if "already registered" not in str(error):
            raise EvalError(
                f"The plugin {library or module} did not load: {plain_reason(error).rstrip('.')}. "
                f"It needs its device's driver, and a build for this system and for ONNX Runtime {ort.__version__}."
            ) from None


def plugin_devices(provider: str) -> list[Any]:
    """Return the `OrtEpDevice`s through which a plugin is reached. A provider of the wheel has none.

    On Windows, Olive registers the wheel's own providers as plugins, and reached that way they refuse their options.
    """
    named = [each for each in ort.get_ep_devices() if each.ep_name == provider and _library(each)]
    return [each for each in named if (WHEEL_LIBRARIES / _library(each)).parent.resolve() != WHEEL_LIBRARIES.resolve()]


def device_kind(plugin_device: Any) -> str:
    """Return cpu, gpu or npu for an `OrtEpDevice`."""
    return str(plugin_device.device.type.name).lower()


def _library(plugin_device: Any) -> str:
    return str(plugin_device.ep_metadata.get("library_path", ""))
