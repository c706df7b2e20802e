"""Providers that come as a library of their own, beside the `onnxruntime` wheel."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.runners.onnx.library import ort


def register_plugin(provider: str, module: str | None, library: str | None = None) -> None:
    """Load the user's `library`, or else that of the package `module` if it is installed. Repeats do nothing."""
    if not library and not (module and importlib.util.find_spec(module)):
        return
    if library and not Path(library).is_file():
        raise EvalError(f"--provider-library: {library} is not a file. Name the provider's .so, .dll or .dylib.")
    if provider in ort.get_available_providers():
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
                f"The plugin {library or module} did not load: {str(error).strip().rstrip('.')}. "
                f"Use a build of it for this system and for ONNX Runtime {ort.__version__}."
            ) from None


def plugin_devices(provider: str) -> list[Any]:
    """The `OrtEpDevice`s through which a plugin is reached; none for a provider that is built in."""
    return [each for each in ort.get_ep_devices() if each.ep_name == provider and _library(each)]


def device_kind(plugin_device: Any) -> str:
    return str(plugin_device.device.type.name).lower()


def _library(plugin_device: Any) -> str:
    return str(plugin_device.ep_metadata.get("library_path", ""))
