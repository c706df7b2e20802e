"""Writes what the tutorial and the examples use into the current folder. It downloads nothing.

The pictures are scikit-learn's handwritten digits (Alpaydin and Kaynak, UCI, CC BY 4.0).
"""

import csv
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from PIL import Image
from sklearn.datasets import load_digits

FEATURES, TRAINED_ON, AT_NIGHT = 256, 700, 60


def as_input(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """What `--preprocess "decode(1)|value_range(0, 1)"` gives."""
    return pixels[:, None] / np.float32(255)


def save_float_model(pixels: NDArray[np.uint8], labels: NDArray[np.int64]) -> None:
    """Random features and a fitted head. Without biases, it reads a dim picture as it reads a bright one."""
    hidden = np.random.default_rng(0).normal(size=(64, FEATURES)) / 8
    features = np.maximum(0, as_input(pixels).reshape(-1, 64) @ hidden)
    head = np.linalg.solve(features.T @ features + np.eye(FEATURES), features.T @ np.eye(10)[labels]) * 10
    nodes = [
        helper.make_node("Flatten", ["image"], ["flat"], "flatten"),
        helper.make_node("MatMul", ["flat", "hidden.weight"], ["sums"], "hidden"),
        helper.make_node("Relu", ["sums"], ["features"], "relu"),
        helper.make_node("MatMul", ["features", "head.weight"], ["logits"], "head"),
    ]
    weights = {"hidden.weight": hidden, "head.weight": head}
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), "float.onnx")


class Calibration(CalibrationDataReader):
    def __init__(self, pixels: NDArray[np.uint8]) -> None:
        self.batches = iter([{"image": as_input(pixels)}])

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.batches, None)


def save_picture(path: str, pixels: NDArray[np.uint8]) -> str:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def main() -> None:
    digits = load_digits()
    order = np.random.RandomState(0).permutation(len(digits.target))
    pixels, labels = np.rint(digits.images[order] * 255 / 16).astype(np.uint8), digits.target[order]
    save_float_model(pixels[:TRAINED_ON], labels[:TRAINED_ON])
    for name, seen in (("int8.onnx", pixels[:100]), ("clipped.onnx", pixels[:100] // 8)):
        quantize_static("float.onnx", name, Calibration(seen), per_channel=True, reduce_range=True)

    rows = [("path", "label", "lighting")]
    for at in range(100):
        save_picture(f"calibration/{at}.png", pixels[at])
    for at in range(TRAINED_ON, len(labels)):
        save_picture(f"inbox/{at}.png", pixels[at])
        rows.append((save_picture(f"images/{labels[at]}/{at}.png", pixels[at]), labels[at], "day"))
    for at in range(TRAINED_ON, TRAINED_ON + AT_NIGHT):
        rows.append((save_picture(f"night/{at}.png", pixels[at] // 130), labels[at], "night"))
    with Path("shots.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main()
