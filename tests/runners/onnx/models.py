"""Small ONNX models whose right answers are known."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

CLASSES = 5
SIZE = 8
WEIGHTS = np.random.default_rng(0).normal(size=(CLASSES, 3)).astype(np.float32)


def save(path, nodes, inputs, outputs, constants=(), **options):
    """Inputs and outputs are (name, ONNX type, shape)."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(*each) for each in inputs],
        [helper.make_tensor_value_info(*each) for each in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in dict(constants).items()],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path, **options)
    return path


def colour_model(
    path, shape=("batch", 3, SIZE, SIZE), *, nhwc=False, dtype=TensorProto.FLOAT, outputs=("y",), **options
):
    """Scores are `WEIGHTS` times the mean colour. Its outputs to choose from: y, pooled, logits, best and conv."""
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["nchw"], perm=[0, 3, 1, 2] if nhwc else [0, 1, 2, 3]),
        helper.make_node("Conv", ["nchw", "w"], ["conv"]),
        helper.make_node("GlobalAveragePool", ["conv"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["y"]),
        helper.make_node("Neg", ["y"], ["logits"]),
        helper.make_node("ArgMax", ["y"], ["best"], axis=1),
    ]
    declared = [(name, TensorProto.INT64 if name == "best" else TensorProto.FLOAT, None) for name in outputs]
    return save(path, nodes, [("x", dtype, shape)], declared, {"w": WEIGHTS[..., None, None]}, **options)


def colour_scores(images):
    return np.array([WEIGHTS @ image[0].mean(axis=(0, 1)) for image in images])


def conv_net(path, batch="batch", *, between="Relu", size=SIZE, width=8):
    """Conv, `between`, pooling and a Gemm: what accelerators and quantizers expect of a classifier."""
    rng = np.random.default_rng(1)
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["conv"], name="conv", kernel_shape=[3, 3]),
        helper.make_node(between, ["conv"], ["active"], name="between"),
        helper.make_node("GlobalAveragePool", ["active"], ["pooled"], name="pool"),
        helper.make_node("Flatten", ["pooled"], ["flat"], name="flatten"),
        helper.make_node("Gemm", ["flat", "head"], ["y"], name="head"),
    ]
    shapes = {"w": (width, 3, 3, 3), "b": (width,), "head": (width, CLASSES)}
    constants = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    inputs = [("x", TensorProto.FLOAT, [batch, 3, size, size])]
    return save(path, nodes, inputs, [("y", TensorProto.FLOAT, [batch, CLASSES])], constants)


def images(count, size=SIZE, seed=0):
    """Preprocessed images, each of its own colour."""
    rng = np.random.default_rng(seed)
    return [[(rng.normal(size=3) + rng.normal(size=(size, size, 3)) / 4).astype(np.float32)] for _ in range(count)]


class _Calibration(CalibrationDataReader):
    def __init__(self):
        self.feeds = iter({"x": image[0].transpose(2, 0, 1)[None]} for image in images(32))

    def get_next(self):
        return next(self.feeds, None)


def quantized(source, name="int8.onnx", **options):
    options = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8} | options
    quantize_static(source, source.with_name(name), _Calibration(), **options)
    return source.with_name(name)
