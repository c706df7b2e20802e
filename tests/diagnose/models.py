"""Small classifiers of the digits, their QDQ forms, and faults to plant in those."""

import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quant_pre_process, quantize_dynamic, quantize_static

from olive_image_eval.data.digits import DigitsSource
from tests.runners.onnx.models import save

DIGITS = {"data": "sklearn:digits", "split": "test", "preprocess": "decode|value_range(0, 1)"}
WEIGHTED = ("Conv", "Gemm", "MatMul")


def training_set():
    digits = DigitsSource("train")
    pixels = np.stack(list(digits.read(range(len(digits.entries))))).transpose(0, 3, 1, 2) / np.float32(255)
    return pixels, np.array([entry.labels[0] for entry in digits.entries])


class Builder:
    """The layers are random, and only the head is fitted."""

    def __init__(self, seed=0, *, named=True):
        self.nodes, self.constants, self.named, self.rng = [], {}, named, np.random.default_rng(seed)

    def node(self, op_type, name, *inputs, **attributes):
        reads = [each if isinstance(each, str) else f"{name}.{at}" for at, each in enumerate(inputs)]
        self.constants |= {read: each for read, each in zip(reads, inputs, strict=True) if read is not each}
        self.nodes.append(helper.make_node(op_type, reads, [f"{name}_out"], name if self.named else "", **attributes))
        return f"{name}_out"

    def random(self, *shape, inputs):
        return (self.rng.normal(size=shape) * (1 / inputs) ** 0.5).astype(np.float32)

    def conv(self, name, x, inputs, outputs, gains=1):
        gains = np.broadcast_to(np.float32(gains), outputs)
        weight = self.random(outputs, inputs, 3, 3, inputs=inputs * 4) * gains[:, None, None, None]
        return self.node("Conv", name, x, weight, self.random(outputs, inputs=100) * gains, pads=[1] * 4)

    def dense(self, name, x, inputs, outputs):
        product = self.node("MatMul", name, x, self.random(inputs, outputs, inputs=inputs))
        return self.node("Add", f"{name}_bias", product, self.random(outputs, inputs=100))

    def norm(self, name, x, width):
        return self.node(
            "LayerNormalization", name, x, 1 + self.random(width, inputs=100), self.random(width, inputs=100)
        )

    def finish(self, path, features, batch="batch"):
        import onnxruntime

        pixels, labels = training_set()
        save(
            path,
            self.nodes,
            [("x", TensorProto.FLOAT, ["n", 3, 8, 8])],
            [(features, TensorProto.FLOAT, None)],
            self.constants,
        )
        (values,) = onnxruntime.InferenceSession(path).run(None, {"x": pixels})
        centred = values - values.mean(axis=0)
        gram = centred.T @ centred
        head = np.linalg.solve(gram + np.eye(len(gram)) * gram.diagonal().mean() / 2, centred.T @ np.eye(10)[labels])
        scores = self.node("Gemm", "head", features, np.float32(head), np.float32(-values.mean(axis=0) @ head))
        inputs, outputs = [("x", TensorProto.FLOAT, [batch, 3, 8, 8])], [(scores, TensorProto.FLOAT, [batch, 10])]
        return save(path, self.nodes, inputs, outputs, self.constants)


def cnn(path, *, unequal=1, outlier=0, batch="batch", **options):
    """With a residual block, a BatchNormalization that the quantizer folds, and Relus that it drops.

    One channel of conv2 has weights `unequal` times the others, yet stays dead. One channel of conv4 is `outlier`
    higher than the others, and nothing reads it: no setting helps with that but float.
    """
    net = Builder(**options)
    x = net.conv("conv1", "x", 3, 8)
    statistics = [np.float32(net.rng.uniform(0.5, 1, 8) * size) for size in (1, 0.1, 0.1, 1)]
    skip = net.node("Relu", "relu1", net.node("BatchNormalization", "norm1", x, *statistics))
    x = net.node("Relu", "relu2", net.conv("conv2", skip, 8, 8))
    net.constants["conv2.1"][0] = -np.abs(net.constants["conv2.1"][0]) * unequal
    x = net.node("Relu", "relu3", net.node("Add", "add", net.conv("conv3", x, 8, 8), skip))
    x = net.node("Relu", "relu4", net.conv("conv4", x, 8, 16))
    x = net.node("MaxPool", "pool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.node("Relu", "relu5", net.conv("conv5", x, 16, 16))
    net.constants["conv4.2"][0] += outlier
    net.constants["conv5.1"][:, 0] = 0
    return net.finish(path, net.node("Flatten", "flatten", x), batch)


def transformer(path, width=32, outlier=0, unused_weight=0, **options):
    """A vision transformer of two blocks, on 16 patches.

    One input channel of first.down is `outlier` higher than the others, and its weights are `unused_weight`.
    """
    net = Builder(**options)
    x = net.node("Conv", "patches", "x", net.random(width, 3, 2, 2, inputs=4), strides=[2, 2])
    x = net.node("Transpose", "tokens", net.node("Reshape", "rows", x, np.array([0, width, 16])), perm=[0, 2, 1])
    x = net.node("Add", "positions", x, net.random(16, width, inputs=16))
    for block in ("first", "second"):
        y = net.norm(f"{block}.norm1", x, width)
        query, key, value = (net.dense(f"{block}.{name}", y, width, width) for name in ("query", "key", "value"))
        y = net.node("MatMul", f"{block}.scores", query, net.node("Transpose", f"{block}.keys", key, perm=[0, 2, 1]))
        y = net.node("Softmax", f"{block}.softmax", net.node("Div", f"{block}.scaled", y, np.float32(width**0.5)))
        y = net.dense(f"{block}.project", net.node("MatMul", f"{block}.mix", y, value), width, width)
        x = net.node("Add", f"{block}.residual1", x, y)
        y = net.dense(f"{block}.up", net.norm(f"{block}.norm2", x, width), width, 2 * width)
        y = net.node("Mul", f"{block}.swish", y, net.node("Sigmoid", f"{block}.gate", y))
        x = net.node("Add", f"{block}.residual2", x, net.dense(f"{block}.down", y, 2 * width, width))
    if outlier:
        net.constants["first.up_bias.1"][0] += outlier
        net.constants["first.down.1"] *= 20
        net.constants["first.down.1"][0] = unused_weight
    return net.finish(path, net.node("Flatten", "flatten", net.norm("norm", x, width)))


class _Calibration:
    def __init__(self, brightness, batch):
        self.feeds = iter({"x": pixels * brightness} for pixels in training_set()[0][:64].reshape(-1, batch, 3, 8, 8))

    def get_next(self):
        return next(self.feeds, None)


def quantized(source, name="int8.onnx", *, prepare=True, brightness=1, batch=4, **options):
    """As Olive does it."""
    defaults = {"activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    target = source.with_name(name)
    if prepare:
        quant_pre_process(source, target, auto_merge=True)
    quantize_static(target if prepare else source, target, _Calibration(brightness, batch), **defaults | options)
    return target


def dynamic(source, name="dynamic.onnx", *, prepare=True, **options):
    target = source.with_name(name)
    if prepare:
        quant_pre_process(source, target, skip_symbolic_shape=True)
    quantize_dynamic(target if prepare else source, target, **{"per_channel": True, "reduce_range": True} | options)
    return target


def plant(source, target, faults):
    """`faults` maps a node's name to the part whose scale is multiplied, weights or activations, and the factor."""
    model = onnx.load(source)
    for name, (part, factor) in faults.items():
        node = next(node for node in model.graph.node if node.name == name)
        if part == "weights":
            step = next(each for each in model.graph.node if each.output[0] == node.input[1])
        else:
            step = next(each for each in model.graph.node if each.input[:1] == node.output[:1])
        scale = next(tensor for tensor in model.graph.initializer if tensor.name == step.input[1])
        scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(factor), scale.name))
    onnx.save(model, target)
    return target


def plant_by_seed(source, target, seed):
    """Returns the name of the layer, one of those with weights, and the part of it that is now wrong."""
    graph, rng = onnx.load(source).graph, random.Random(seed)
    constants = {tensor.name for tensor in graph.initializer}
    weights = {
        node.output[0] for node in graph.node if node.op_type == "DequantizeLinear" and node.input[0] in constants
    }
    name = rng.choice([node.name for node in graph.node if node.op_type in WEIGHTED and node.input[1] in weights])
    part, factor = rng.choice([("weights", 4), ("weights", 1 / 4), ("activations", 32), ("activations", 1 / 8)])
    plant(source, target, {name: (part, factor)})
    return name, part
