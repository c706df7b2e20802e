"""Tells whether the layers of a quantized model can be taken apart, without loading ONNX Runtime's quantizer."""

from olive_image_eval.runners.onnx.model_file import ModelFile

_FUSED_OR_PACKED = (
    "QGemm",
    "QAttention",
    "DynamicQuantizeMatMul",
    "DynamicQuantizeLSTM",
    "MatMulIntegerToFloat",
    "MatMulBnb4",
    "GatherBlockQuantized",
)


def opaque_operators(file: ModelFile) -> list[str]:
    """Return the model's operators that round and compute in one step, which cannot be taken apart."""
    return sorted(name for name in file.operators if name.startswith("QLinear") or name in _FUSED_OR_PACKED)


def can_explain(file: ModelFile) -> bool:
    """Return whether `explain` and `repair` take this candidate, which must be QDQ, dynamic or weight-only."""
    return file.quantized and file.compiled_for is None and file.path.suffix != ".ort" and not opaque_operators(file)
