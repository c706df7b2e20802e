"""Whether the layers of a quantized model can be told apart."""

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
    """Those that round and compute in one step that cannot be taken apart."""
    return sorted(name for name in file.operators if name.startswith("QLinear") or name in _FUSED_OR_PACKED)


def can_explain(file: ModelFile) -> bool:
    """Whether `explain` and `repair` take it as the candidate: QDQ, dynamic or weight-only."""
    return file.quantized and file.compiled_for is None and file.path.suffix != ".ort" and not opaque_operators(file)
