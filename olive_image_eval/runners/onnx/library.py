"""Imports ONNX Runtime for the other modules, and raises `EvalError` if it is missing, broken or too old."""

from olive_image_eval.errors import EvalError
from olive_image_eval.telemetry import turn_off_telemetry

__all__ = ["ort"]

try:
    import onnxruntime as ort

    _version = ort.__version__
except (ImportError, AttributeError) as error:
    if isinstance(error, ModuleNotFoundError) and error.name == "onnxruntime":
        raise EvalError(
            "ONNX Runtime is not installed. Run `pip install onnxruntime` for the CPU, or install the wheel for your "
            "device: onnxruntime-gpu[cuda,cudnn], onnxruntime-directml, onnxruntime-openvino or onnxruntime-qnn."
        ) from None
    raise EvalError(
        f"ONNX Runtime does not import ({error}). Uninstall every wheel that `pip list` shows as onnxruntime or "
        "onnxruntime-*, then install the one that you need."
    ) from None

if not hasattr(ort.InferenceSession, "get_provider_graph_assignment_info"):
    raise EvalError(f"ONNX Runtime {_version} cannot tell where a model ran. Install version 1.24 or later.")

# Some Windows builds ignore the environment variable, and obey only a call that is made after they have loaded.
turn_off_telemetry()
