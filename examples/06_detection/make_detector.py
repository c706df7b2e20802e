"""Writes pictures of coloured squares with YOLO's labels, a small detector for them, and two int8 versions of it."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from PIL import Image

NAMES, SIDE, SIZES, IMAGES = ["red", "green", "blue"], 320, (24, 40), 300
STRIDE, ZOOM = 8, 2
"""The model sees the pictures at twice their size, and has an anchor for every eighth of their pixels."""


def scene(random: np.random.Generator) -> tuple[NDArray[np.uint8], str]:
    """Return a mottled picture with a square in some of its quarters, and the text of its label file."""
    mottle = Image.fromarray(random.integers(0, 90, (8, 8), dtype=np.uint8)).resize((SIDE, SIDE))
    pixels, rows = np.array(mottle.convert("RGB")), []
    for quarter in random.permutation(4)[: random.integers(1, 5)]:
        label, size = random.integers(len(NAMES)), random.choice(SIZES)
        left, top = (
            np.array(divmod(quarter, 2)) * SIDE // 2 + STRIDE * random.integers(1, 14, 2) + random.integers(-1, 2, 2)
        )
        pixels[top : top + size, left : left + size, label] += np.uint8(random.integers(120, 160))
        rows.append(f"{label} {(left + size / 2) / SIDE} {(top + size / 2) / SIDE} {size / SIDE} {size / SIDE}\n")
    return pixels, "".join(rows)


def save_float_model() -> None:
    """A filter for each size looks for a colour that ends at a square's edge. The output is laid out as YOLO's."""
    reach, cells, filters = 3, SIDE // STRIDE, []
    distance = np.abs(np.mgrid[-reach : reach + 1, -reach : reach + 1]).max(axis=0) - 1
    for ring in range(len(SIZES)):
        inside, outside = distance == ring, distance == ring + 1
        filters.append(24 * (inside / inside.sum() - outside / outside.sum()))
    y, x = np.tile((np.mgrid[:cells, :cells].reshape(2, -1) + 0.5) * STRIDE, len(SIZES))
    sizes = np.repeat(SIZES, cells**2)
    constants = {
        "colours.weight": (1.5 * np.eye(3) - 0.5).reshape(3, 3, 1, 1),
        "edges.weight": np.tile(filters, (3, 1, 1))[:, None],
        "edges.bias": np.full(3 * len(SIZES), -8.5),
        "anchors": np.array([[x, y, sizes, sizes]]) * ZOOM,
    }
    cell = [STRIDE * ZOOM] * 2
    nodes = [
        helper.make_node("AveragePool", ["images"], ["cells"], "pool", kernel_shape=cell, strides=cell),
        helper.make_node("Conv", ["cells", "colours.weight"], ["pure"], "colours"),
        helper.make_node("Conv", ["pure", "edges.weight", "edges.bias"], ["maps"], "edges", group=3, pads=[reach] * 4),
        helper.make_node("Reshape", ["maps", "shape"], ["logits"], "flatten"),
        helper.make_node("Sigmoid", ["logits"], ["scores"], "sigmoid"),
        helper.make_node("Concat", ["anchors", "scores"], ["output0"], "join", axis=1),
    ]
    weights = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(
        nodes,
        "squares",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, SIDE * ZOOM, SIDE * ZOOM])],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, [1, 4 + len(NAMES), len(sizes)])],
        [*weights, numpy_helper.from_array(np.array([1, len(NAMES), -1], np.int64), "shape")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"names": str(dict(enumerate(NAMES)))})
    onnx.save(model, "detector.onnx")


class Calibration(CalibrationDataReader):
    def __init__(self) -> None:
        pictures = (scene(np.random.default_rng(seed))[0].repeat(ZOOM, 0).repeat(ZOOM, 1) for seed in range(1, 9))
        self.batches = ({"images": each.transpose(2, 0, 1)[None] / np.float32(255)} for each in pictures)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.batches, None)


def main() -> None:
    random = np.random.default_rng(0)
    for folder in ("images", "labels"):
        Path("squares", folder, "val").mkdir(parents=True, exist_ok=True)
    for at in range(IMAGES):
        pixels, labels = scene(random)
        Image.fromarray(pixels).save(f"squares/images/val/{at}.jpg", quality=90)
        Path(f"squares/labels/val/{at}.txt").write_text(labels)
    Path("squares/data.yaml").write_text(f"val: images/val\nnames: {NAMES}\n")
    save_float_model()
    for name, in_float in (("all_int8.onnx", []), ("body_int8.onnx", ["sigmoid", "join"])):
        quantize_static(
            "detector.onnx", name, Calibration(), per_channel=True, reduce_range=True, nodes_to_exclude=in_float
        )


if __name__ == "__main__":
    main()
