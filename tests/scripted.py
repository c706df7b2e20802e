"""Images that spell out what each model will answer, and models that read it off. Real files, real sessions.

Row 0 of an image holds one score per class in each colour channel; row 1 is noise that makes it unlike any other.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pyarrow.parquet as pq
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

CLASSES = 8
PREPROCESS = "decode|value_range(0, 1)"
QUICK = {"preprocess": PREPROCESS, "no_latency": True}


def save_image(path, answers, serial):
    """The model of channel k ranks answers[k] first, then the classes after it."""
    pixels = np.zeros((2, CLASSES, 3), np.uint8)
    for channel, answer in enumerate(answers):
        pixels[0, :, channel] = np.roll(np.linspace(250, 40, CLASSES), answer)
    pixels[1] = np.random.default_rng(serial).integers(0, 256, (CLASSES, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def save_model(path, channel, *, batch="n", scale=1.0, external=False):
    weights = np.zeros((3, 2, CLASSES, CLASSES), np.float32)
    weights[channel, 0] = np.eye(CLASSES)
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["x"], ["flat"], name="flatten"),
            helper.make_node("MatMul", ["flat", "weights"], ["product"], name="read"),
            helper.make_node("Mul", ["product", "scale"], ["output"], name="scale"),
        ],
        "scripted",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 3, 2, CLASSES])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [batch, CLASSES])],
        [
            numpy_helper.from_array(weights.reshape(-1, CLASSES), "weights"),
            numpy_helper.from_array(np.float32(scale), "scale"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    Path(f"{path}.data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=f"{Path(path).name}.data")
    return path


@dataclass
class World:
    root: Path
    data: Path
    reference: Path
    candidate: Path
    twin: Path
    """Another file that answers as the reference does."""

    @property
    def out(self):
        return self.root / "out"


def make_world(root, *, both_right, lost=0, gained=0, both_wrong=0):
    """A wrong answer is the class after the label, which ranks the label last."""
    outcomes = [(0, 0)] * both_right + [(0, 1)] * lost + [(1, 0)] * gained + [(1, 1)] * both_wrong
    for serial, (before, after) in enumerate(outcomes):
        label = serial % CLASSES
        save_image(
            root / "data" / str(label) / f"{serial:05}.png", (label + before, label + after, label + before), serial
        )
    models = [save_model(root / f"{name}.onnx", channel) for channel, name in enumerate(("float", "int8", "twin"))]
    return World(root, root / "data", *models)


def rows(folder):
    return pq.read_table(folder / "predictions.parquet").drop_columns("thumbnail").to_pylist()
