"""Quantizes as Olive's OnnxStaticQuantization does with `prepare_qdq_config` off, but calibrates once per method."""

import inspect
import math
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_static

from olive_image_eval.diagnose.graph import Arrays, Graph
from olive_image_eval.diagnose.preparation import prepare, silenced
from olive_image_eval.diagnose.settings import Settings
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.images import Images
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.session import ort_errors
from olive_image_eval.runners.onnx.tensors import Feeder

_TYPES = {f"{sign.lower()}int{bits}": QuantType[f"Q{sign}Int{bits}"] for sign in ("", "U") for bits in (4, 8, 16)}
_AS_EXTRA_OPTIONS = {
    "activation_symmetric": "ActivationSymmetric",
    "weight_symmetric": "WeightSymmetric",
    "min_real_range": "MinimumRealRange",
    "tensor_quant_overrides": "TensorQuantOverrides",
}
# Older releases calibrate again for each model, which is only slower.
_CAN_REUSE_RANGES = "calibration_cache_path" in inspect.signature(quantize_static).parameters


class _Reader:
    def __init__(self, feeds: Iterator[Arrays]) -> None:
        self._feeds = feeds

    def get_next(self) -> Arrays | None:
        return next(self._feeds, None)


class Quantizer:
    def __init__(self, reference: ModelFile, start: Settings, calibration: Images, folder: Path) -> None:
        """All later settings must quantize the same operators as `start`, since they share their ranges."""
        for name in ("activation_type", "precision"):
            if start.get(name, "int8") not in _TYPES:
                raise EvalError(f"repair cannot quantize with the {name} {start[name]}, only {', '.join(_TYPES)}.")
        self._reference, self._calibration, self._folder = reference, calibration, folder
        # All are read now, so that a bad image is named before any work, and not inside the quantizer's error.
        *_, example = (image for _, image in calibration.tensors())
        self._feeder = Feeder(reference, example)
        self.original = Graph.load(reference.path)
        self._source = prepare(self.original.model, folder, skip=not start.get("quant_preprocess", True))
        self.prepared = Graph.load(self._source)

    def quantize(self, settings: Settings, name: str) -> ModelFile:
        method, path = settings.get("calibrate_method", "MinMax"), self._folder / f"{name}.onnx"
        ranges = {"calibration_cache_path": self._folder / f"{method}.json"} if _CAN_REUSE_RANGES else {}
        with silenced(), ort_errors(f"Cannot quantize {self._reference.path}", "Check the pass's settings."):
            quantize_static(self._source, path, _Reader(self._feeds()), **self._arguments(settings), **ranges)
        return inspect_model(path)

    def histogram_bytes(self) -> int:
        """Percentile calibration holds every activation of every image at once."""
        shapes = [value.type.tensor_type.shape.dim for value in self.prepared.model.graph.value_info]
        values = sum(math.prod(dim.dim_value or 1 for dim in shape) for shape in shapes)
        return 4 * values * len(self._calibration.selection)

    def _feeds(self) -> Iterator[Arrays]:
        for _, image in self._calibration.tensors():
            yield self._feeder.feed([image] * (self._reference.fixed_batch or 1))

    def _arguments(self, settings: Settings) -> dict[str, Any]:
        settings = {"activation_symmetric": False, **deepcopy(settings)}
        exposed = {extra: settings[name] for name, extra in _AS_EXTRA_OPTIONS.items() if settings.get(name) is not None}
        excluded_ops = settings.get("op_types_to_exclude") or ()
        return {
            "activation_type": _TYPES[settings.get("activation_type", "int8")],
            "weight_type": _TYPES[settings.get("precision", "int8")],
            "per_channel": settings.get("per_channel", False),
            "reduce_range": settings.get("reduce_range", False),
            "calibrate_method": CalibrationMethod[settings.get("calibrate_method", "MinMax")],
            "calibration_providers": settings.get("calibration_providers"),
            "op_types_to_quantize": settings.get("op_types_to_quantize"),
            "nodes_to_quantize": settings.get("nodes_to_quantize"),
            "nodes_to_exclude": [
                *(settings.get("nodes_to_exclude") or []),
                *(node.name for node in self.prepared.nodes if node.op_type in excluded_ops),
            ],
            "extra_options": {**(settings.get("extra_options") or {}), **exposed},
        }
