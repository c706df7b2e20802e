"""Quantizes a model for the trials of `repair`, without loading Olive.

The result is that of Olive's dynamic pass, or of its static pass without `prepare_qdq_config`.
"""

import inspect
import math
from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import onnx
import psutil
from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_dynamic, quantize_static

from olive_image_eval.diagnose.feeding import feeds_of
from olive_image_eval.diagnose.graph import Arrays, IndexedGraph
from olive_image_eval.diagnose.graph_needs import Passes
from olive_image_eval.diagnose.layers import LayeredModel, split_into_layers
from olive_image_eval.diagnose.preparation import after_passes, prepare, silenced
from olive_image_eval.diagnose.settings import Settings
from olive_image_eval.engine.images import Images
from olive_image_eval.errors import EvalError
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.runners.onnx.quantization import MIN_QUANTIZED_SHARE
from olive_image_eval.runners.onnx.session import ort_errors

_TYPES = {f"{sign.lower()}int{bits}": QuantType[f"Q{sign}Int{bits}"] for sign in ("", "U") for bits in (4, 8, 16)}
_AS_EXTRA_OPTIONS = {
    "activation_symmetric": "ActivationSymmetric",
    "weight_symmetric": "WeightSymmetric",
    "min_real_range": "MinimumRealRange",
    "tensor_quant_overrides": "TensorQuantOverrides",
}
# Older releases calibrate again for each model, which is only slower.
_CAN_REUSE_RANGES = "calibration_cache_path" in inspect.signature(quantize_static).parameters


BARELY_QUANTIZED = f"under {MIN_QUANTIZED_SHARE:.0%} of the weights were quantized"
NO_MEMORY_FOR_PERCENTILE = "Percentile calibration was not tried: it needs more memory, or fewer images."


def percentile_fits_memory(reference: ModelFile, images: int) -> bool:
    """Return whether there is memory for percentile calibration, which holds all activations of all images at once."""
    model = onnx.load(reference.path, format="protobuf", load_external_data=False)
    for value in model.graph.input:
        for batch in value.type.tensor_type.shape.dim[:1]:
            batch.dim_value = batch.dim_value or 1
    values = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
    count = sum(math.prod(dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim) for value in values)
    return bool(4 * count * images < psutil.virtual_memory().available / 2)


def is_barely_quantized(model: ModelFile) -> bool:
    """Return whether too few of a trial's weights are quantized for it to be published as a quantized model."""
    return model.quantized_share is not None and model.quantized_share < MIN_QUANTIZED_SHARE


class _CalibrationReader:
    def __init__(self, feeds: Iterator[Arrays]) -> None:
        self._feeds = feeds

    def get_next(self) -> Arrays | None:
        return next(self._feeds, None)


class Quantizer:
    """Quantizes one reference with one setting after another, and calibrates only once for each method."""

    def __init__(
        self, reference: ModelFile, before: Passes, start: Settings, calibration: Images | None, folder: Path
    ) -> None:
        """Prepare the reference with the passes `before`. Without `calibration`, quantization is dynamic.

        All later settings must quantize the same operators as `start`, since they share the calibrated ranges.
        """
        for name in ("activation_type", "precision"):
            if start.get(name, "int8") not in _TYPES:
                raise EvalError(f"repair cannot quantize with the {name} {start[name]}, only {', '.join(_TYPES)}.")
        self._reference, self._calibration, self._folder = reference, calibration, folder
        # All are read now, so that a bad image is named before any work, and not inside the quantizer's error.
        deque(self._feeds(), maxlen=0)
        model = after_passes(IndexedGraph.load(reference.path).model, before)
        self._source = prepare(model, folder, skip=not start.get("quant_preprocess", True))
        self._prepared = IndexedGraph.load(self._source)

    def quantize(self, settings: Settings, name: str) -> ModelFile:
        """Quantize with the settings of an Olive pass, and return the model, which is saved as `name`.onnx."""
        path = self._folder / f"{name}.onnx"
        with silenced(), ort_errors(f"Cannot quantize {self._reference.path}", "Check the pass's settings."):
            if self._calibration is None:
                quantize_dynamic(self._source, path, **self._arguments(settings))
            else:
                static = self._static_arguments(settings) | self._arguments({"activation_symmetric": False, **settings})
                quantize_static(self._source, path, _CalibrationReader(self._feeds()), **static)
        return inspect_model(path)

    def layers_of(self, model: ModelFile) -> LayeredModel:
        """Return the layers of a model made here, with the node names that `nodes_to_exclude` takes."""
        return split_into_layers(self._reference, model, lambda _: [self._prepared])

    def _feeds(self) -> Iterator[Arrays]:
        images = self._calibration.tensors() if self._calibration else ()
        return feeds_of(self._reference, (image for _, image in images))

    def _static_arguments(self, settings: Settings) -> dict[str, Any]:
        method = settings.get("calibrate_method", "MinMax")
        return {
            "activation_type": _TYPES[settings.get("activation_type", "int8")],
            "calibrate_method": CalibrationMethod[method],
            "calibration_providers": settings.get("calibration_providers"),
            **({"calibration_cache_path": self._folder / f"{method}.json"} if _CAN_REUSE_RANGES else {}),
        }

    def _arguments(self, settings: Settings) -> dict[str, Any]:
        settings = deepcopy(settings)
        exposed = {extra: settings[name] for name, extra in _AS_EXTRA_OPTIONS.items() if settings.get(name) is not None}
        excluded_ops = settings.get("op_types_to_exclude") or ()
        return {
            "weight_type": _TYPES[settings.get("precision", "int8")],
            "per_channel": settings.get("per_channel", False),
            "reduce_range": settings.get("reduce_range", False),
            "op_types_to_quantize": settings.get("op_types_to_quantize"),
            "nodes_to_quantize": settings.get("nodes_to_quantize"),
            "nodes_to_exclude": [
                *(settings.get("nodes_to_exclude") or []),
                *(node.name for node in self._prepared.nodes if node.op_type in excluded_ops),
            ],
            "extra_options": {**(settings.get("extra_options") or {}), **exposed},
        }
