"""x86 CPUs without VNNI add pairs of 8-bit products in 16 bits, which overflow: the same file scores worse there."""

import functools

import numpy as np
from onnx import ModelProto, TensorProto

from olive_image_eval import codes
from olive_image_eval.facts import CPU
from olive_image_eval.findings import Finding
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.providers import Target


def saturation_warning(model: ModelFile, target: Target) -> Finding | None:
    """Return a warning if this model's 8-bit products overflow on this CPU, and None otherwise."""
    cured = target.session_options.get("session.x64quantprecision") == "1"
    if target.provider != CPU or not model.full_range_products or cured or not int8_saturates():
        return None
    return codes.INT8_SATURATES(
        f"{model.path.name} has int8 weights that use all 8 bits, and this CPU has no VNNI, so their products saturate "
        "and accuracy can be lower here than on other CPUs. Quantize with per_channel and reduce_range (which "
        "Olive ignores unless prepare_qdq_config is false), or run with the slower session option "
        "session.x64quantprecision=1."
    )


@functools.cache
def int8_saturates() -> bool:
    """Return whether this CPU overflows. It is tried out, since no portable call lists every kind of VNNI."""
    size = 16
    weights = {"name": "w", "data_type": TensorProto.INT8, "dims": [size, size], "int32_data": [127] * size**2}
    graph = {
        "node": [{"op_type": "MatMulInteger", "input": ["x", "w"], "output": ["y"]}],
        "input": [{"name": "x", "type": {"tensor_type": {"elem_type": TensorProto.UINT8}}}],
        "output": [{"name": "y", "type": {"tensor_type": {"elem_type": TensorProto.INT32}}}],
        "initializer": [weights],
    }
    model = ModelProto(ir_version=8, opset_import=[{"version": 13}], graph=graph)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, [CPU])
    (sums,) = session.run(None, {"x": np.full((size, size), 255, np.uint8)})
    return bool(sums[0, 0] != size * 255 * 127)
