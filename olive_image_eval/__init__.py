"""Gate quantized image classifiers on accuracy, latency and placement."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from olive_image_eval.errors import EvalError
from olive_image_eval.telemetry import turn_off_telemetry

if TYPE_CHECKING:
    from olive_image_eval.api.compare import compare, evaluate
    from olive_image_eval.api.explain import explain
    from olive_image_eval.api.export import export
    from olive_image_eval.api.rejudge import rejudge
    from olive_image_eval.preprocess.pipeline import pipeline
    from olive_image_eval.preprocess.registry import register_op
    from olive_image_eval.search.repair import repair
    from olive_image_eval.search.tune import tune
    from olive_image_eval.tasks.detection.decoders import register_decoder

# This must come before any of our modules loads a library, because most read their switch only once.
turn_off_telemetry()

__version__ = "0.3.0"
__all__ = [
    "EvalError",
    "compare",
    "evaluate",
    "explain",
    "export",
    "pipeline",
    "register_decoder",
    "register_op",
    "rejudge",
    "repair",
    "tune",
]

_MODULES = {
    "compare": "api.compare",
    "evaluate": "api.compare",
    "explain": "api.explain",
    "export": "api.export",
    "pipeline": "preprocess.pipeline",
    "register_decoder": "tasks.detection.decoders",
    "register_op": "preprocess.registry",
    "rejudge": "api.rejudge",
    "repair": "search.repair",
    "tune": "search.tune",
}


def __getattr__(name: str) -> Any:
    """Import a public function when it is first used, so that `--help` does not wait for ONNX Runtime."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
