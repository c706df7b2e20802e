"""Photos and models that need no network. They cost what the real ones cost, and mean nothing."""

import io
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

CLASSES = 1000
FEATURES = 2048


def photo(number: int, size: tuple[int, int] = (500, 375)) -> bytes:
    """Blotches and grain. At this size it has about 110 KB, much as ImageNet's photos have."""
    rng = np.random.default_rng(number)
    blotches = rng.integers(0, 256, (*rng.integers(2, 12, 2), 3), np.uint8)
    pixels = np.asarray(Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC))
    grainy = pixels + rng.integers(-22, 23, (*pixels.shape[:2], 1), np.int16)
    file = io.BytesIO()
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue()


def class_folders(folder: Path, photos: list[bytes], count: int) -> Path:
    """Photo k is class k. Bytes after its end make each of its files another image to the gate and the cache."""
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        for number in range(count):
            label = number % len(photos)
            (unfinished / str(label)).mkdir(parents=True, exist_ok=True)
            (unfinished / str(label) / f"{number}.jpg").write_bytes(photos[label] + number.to_bytes(4))
        unfinished.rename(folder)
    return folder


class _Graph:
    def __init__(self, dtype):
        self.dtype, self.nodes, self.weights, self._rng = np.dtype(dtype), [], [], np.random.default_rng(0)

    def node(self, kind, *inputs, **attributes):
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def weight(self, values):
        self.weights.append(numpy_helper.from_array(values.astype(self.dtype), f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def conv(self, x, before, after, side=1, stride=1, gain=1.0):
        kernel = self._rng.standard_normal((after, before, side, side), np.float32) * gain * (2 / before) ** 0.5 / side
        weights = self.weight(kernel), self.weight(np.zeros(after))
        return self.node("Conv", x, *weights, strides=[stride] * 2, pads=[side // 2] * 4)


def resnet50(path: Path, dtype: type, class_features: np.ndarray | None = None) -> Path:
    """The layers of ResNet-50 with random weights, and float32 at both ends.

    Without `class_features` it gives its features. With them, it answers k for the photo whose features are row k.
    """
    graph = _Graph(dtype)
    x = graph.node("Cast", "x", to=helper.np_dtype_to_tensor_dtype(graph.dtype))
    x = graph.node("Relu", graph.conv(x, 3, 64, 7, 2))
    x, channels = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = graph.node("Relu", graph.conv(x, channels, width))
            y = graph.node("Relu", graph.conv(y, width, width, 3, stride))
            y = graph.conv(y, width, 4 * width, gain=0.2)  # Damped, or the sums would outgrow float16.
            shortcut = x if block else graph.conv(x, channels, 4 * width, stride=stride)
            x, channels = graph.node("Relu", graph.node("Add", y, shortcut)), 4 * width
    x = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    if class_features is not None:
        mean, directions = class_features.mean(axis=0), np.zeros((CLASSES, FEATURES))
        centred = class_features - mean
        directions[: len(centred)] = centred / np.linalg.norm(centred, axis=1, keepdims=True)
        x = graph.node("MatMul", graph.node("Sub", x, graph.weight(mean)), graph.weight(directions.T))
    graph.nodes.append(helper.make_node("Cast", [x], ["logits"], to=onnx.TensorProto.FLOAT))
    shapes = {"x": ["n", 3, 224, 224], "logits": ["n", FEATURES if class_features is None else CLASSES]}
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name, shape in shapes.items()]
    whole = helper.make_graph(graph.nodes, "resnet50", *ends, graph.weights)
    onnx.save(helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path
