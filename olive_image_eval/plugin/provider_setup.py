"""Makes the providers ready for Olive, which checks the target's right after it has loaded the user script."""

import logging

from olive.common.ort_inference import ort_supports_ep_devices

from olive_image_eval.runners.onnx.plugins import WHEEL_LIBRARIES, available_providers, preload_libraries
from olive_image_eval.runners.onnx.providers import register_plugin_providers

_TENSORRT_LIBRARY = "onnxruntime_providers_tensorrt.dll"


def prepare_providers() -> None:
    """Register the installed plugin providers with ONNX Runtime, and load the libraries that Olive will need."""
    register_plugin_providers()
    if not ort_supports_ep_devices():
        return
    # On Windows, Olive loads every provider of the wheel as a plugin, and stops at the first that fails.
    for provider in available_providers():
        preload_libraries(provider)
    if (library := WHEEL_LIBRARIES / _TENSORRT_LIBRARY).exists():
        logging.getLogger(__name__).warning(
            "Olive will stop at %s, because it loads that library as a plugin although it is not one. Delete that "
            "file. To judge on TensorRT, run `olive-image-eval compare` in another environment.",
            library,
        )
