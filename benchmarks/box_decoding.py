"""CPU time to decode a YOLO11n's output at 640 pixels, NMS included, as a share of its inference on one thread.

    python -m benchmarks.box_decoding [yolo11n.onnx]

Without a file, the inference is that of a stand-in with YOLO11n's 3.25 billion multiplications, which is faster than
the real network and so overstates the share. The scores are always simulated, in the pattern of a trained model's: many
anchors answer for each object and for similar classes, and the background has patches of weak scores.
"""

import argparse
import statistics
import time

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from olive_image_eval.preprocess.geometry import Geometry
from olive_image_eval.tasks.detection.decoders import DECODERS
from olive_image_eval.tasks.detection.decoders.base import MIN_SCORE
from olive_image_eval.tasks.detection.detections import as_records

SIDE, CLASSES, IMAGES = 640, 80, 20
GEOMETRY = Geometry((480, 640), (SIDE, SIDE), offset=(80, 0))
SCENES = {"7 objects, as in COCO": 7, "a crowd of 60 objects": 60}


def stand_in() -> bytes:
    """Convolutions with SiLU that narrow the picture to a grid of 80x80, and then 32 more of 64 channels."""
    stem = [(16, 3, 2), (32, 3, 2), (32, 1, 1), (16, 3, 1), (32, 3, 1), (64, 1, 1), (64, 3, 2)]
    random, nodes, shapes = np.random.default_rng(0), [], []
    for at, (channels, side, stride) in enumerate(stem + [(64, 3, 1), *[(64, 1, 1)] * 3] * 8):
        shapes.append((channels, shapes[-1][0] if shapes else 3, side, side))
        nodes += [
            helper.make_node("Conv", [f"x{at}", f"w{at}"], [f"c{at}"], pads=[side // 2] * 4, strides=[stride] * 2),
            helper.make_node("Sigmoid", [f"c{at}"], [f"s{at}"]),
            helper.make_node("Mul", [f"c{at}", f"s{at}"], [f"x{at + 1}"]),
        ]
    graph = helper.make_graph(
        nodes,
        "stand-in",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info(f"x{len(shapes)}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(random.normal(0, 0.1, each).astype("f"), f"w{at}") for at, each in enumerate(shapes)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def simulated_output(random: np.random.Generator, objects: int) -> np.ndarray:
    """Return an output of 84x8400. A third of the objects have one class, as COCO's people do."""
    strides = np.repeat([8, 16, 32], [6400, 1600, 400])
    cells = np.hstack([np.indices((SIDE // stride,) * 2).reshape(2, -1) for stride in (8, 16, 32)]).T
    points = (cells + 0.5) * strides[:, None]
    boxes = np.hstack([points, strides[:, None] * random.uniform(2, 8, points.shape)])
    logits = random.normal(-14, 1.5, (len(points), CLASSES))
    for peak in [*random.normal(-5, 1, 30), *random.normal(0.5, 1.5, objects)]:
        centre, size = random.uniform(0, SIDE, 2), np.exp(random.uniform(np.log(16), np.log(300))) * np.ones(2)
        away = np.abs(points - centre).max(axis=1) / (size[0] / 2)
        near = np.flatnonzero((away < 1) & (strides > size[0] / 16))
        boxes[near] = np.hstack([centre, size]) + random.normal(0, 0.15, (len(near), 4)) * size[0] * away[near, None]
        labels = [random.integers(CLASSES) * (random.random() > 1 / 3), *random.integers(CLASSES, size=3)]
        for label, lower in zip(labels, (0, 3, 4, 5), strict=True):
            logits[near, label] = peak - lower - 4 * away[near] + random.normal(0, 0.7, len(near))
    return np.ascontiguousarray(np.hstack([boxes, 1 / (1 + np.exp(-logits))]).T, np.float32)


def cpu_ms(function, *arguments) -> float:
    start = time.thread_time()
    function(*arguments)
    return (time.thread_time() - start) * 1000


def decode(output: np.ndarray) -> None:
    as_records([DECODERS["yolo"].detections({"output0": output}, GEOMETRY)], [GEOMETRY])


def run(model: str | None = None) -> None:
    options, random = onnxruntime.SessionOptions(), np.random.default_rng(0)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model or stand_in(), options, ["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: random.random((1, 3, SIDE, SIDE), np.float32)}
    session.run(None, feed)
    for scene, objects in SCENES.items():
        rows = []
        for output in (simulated_output(random, objects) for _ in range(IMAGES)):
            rows.append((cpu_ms(session.run, None, feed), cpu_ms(decode, output), (output[4:] > MIN_SCORE).sum()))
        inference, decoding, candidates = map(statistics.fmean, zip(*rows, strict=True))
        print(
            f"Decoding and NMS / {model or 'a stand-in for YOLO11n'}, {scene} ({candidates:,.0f} candidates): "
            f"{decoding:.1f} ms / {inference:.1f} ms = {decoding / inference:.1%} (goal: at most 10%)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?")
    run(parser.parse_args().model)
