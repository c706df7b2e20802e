"""The same two objects as each family of detectors would give them, and small models and data sets around that."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader
from PIL import Image

SIZE = (64, 96)
BOXES = np.array([[8, 16, 40, 48], [50, 12, 90, 32]], np.float32)
SCORES, CLASSES = np.array([0.9, 0.6], np.float32), np.array([2, 0])
NAMES = ["cat", "dog", "bird"]
ANCHORS = 126
_UNIT = np.array([96, 64, 96, 64], np.float32)


def outputs_of(decoder):
    """Return the outputs by name. Those before NMS hold a weaker copy of the first box."""
    boxes, scores, classes = np.vstack([BOXES, BOXES[0] + 1]), np.append(SCORES, 0.5), np.append(CLASSES, 2)
    centred = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
    by_class = np.eye(3)[classes] * scores[:, None]
    with_objectness = np.column_stack([centred, np.sqrt(scores), np.sqrt(by_class)])
    # YOLOX's first anchors are the cells (0, 0), (1, 0) and (2, 0) of the grid with a stride of 8.
    on_grid = np.column_stack(
        [centred[:, :2] / 8 - [[0, 0], [1, 0], [2, 0]], np.log(centred[:, 2:] / 8), with_objectness[:, 4:]]
    )
    likely = padded(by_class[:2], 10).clip(1e-6)
    with_no_object = np.column_stack([likely, 1 - likely.sum(axis=1)])
    queries = {"pred_boxes": padded(centred[:2] / _UNIT, 10)}
    outputs = {
        "yolo": {"output0": padded(np.hstack([centred, by_class])).T},
        "yolo-split": {"boxes": padded(centred).T, "scores": padded(by_class).T},
        "yolo-end2end": {"output0": padded(np.column_stack([BOXES, SCORES, CLASSES]), 10)},
        "ultralytics-rt-detr": {"output0": padded(np.column_stack([centred[:2] / _UNIT, SCORES, CLASSES]), 10)},
        "yolov5": {"output0": padded(with_objectness)},
        "yolox": {"output": padded(on_grid)},
        "detr": {"logits": np.log(with_no_object), **queries},
        "deformable-detr": {"logits": np.log(likely / (1 - likely)), **queries},
        "rt-detr": {"logits": np.log(likely / (1 - likely)), **queries},
        "boxes": {"boxes": padded(BOXES, 5), "scores": padded(SCORES, 5), "classes": padded(CLASSES, 5)},
        "ai-hub": {"boxes": boxes, "scores": scores, "class_idx": classes},
        "torchvision": {"boxes": BOXES, "labels": CLASSES + 1, "scores": SCORES},
        "tensorflow": {
            "detection_boxes:0": (boxes / _UNIT)[:, [1, 0, 3, 2]],
            "detection_classes:0": classes + 1.0,
            "detection_scores:0": scores,
            "num_detections:0": np.array(2.0),
        },
    }[decoder]
    return {name: each.astype(np.float32) if each.dtype.kind == "f" else each for name, each in outputs.items()}


def padded(rows, count=ANCHORS):
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])


def save(path, nodes, outputs, constants, metadata=None, shape=(1, 3, *SIZE), inputs=()):
    image = helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)
    graph = helper.make_graph(
        nodes,
        "detector",
        [image, *inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def fixed_model(path, outputs, metadata=None, **how):
    """A model that gives these outputs for any picture."""
    nodes = [helper.make_node("Identity", [f"all/{name}"], [name]) for name in outputs]
    return save(path, nodes, outputs, {f"all/{name}": each[None] for name, each in outputs.items()}, metadata, **how)


def ultralytics(**changes):
    """The metadata of one of Ultralytics' exports."""
    said = {"author": "Ultralytics", "task": "detect", "head": "Detect", "imgsz": list(SIZE), "end2end": False}
    return {key: str(value) for key, value in (said | {"names": dict(enumerate(NAMES))} | changes).items()}


def small_yolo(path, metadata):
    """A network that ends as YOLOv8 does. It finds a box of 8x8 on each cell that is red, green or blue."""
    rows, columns = np.indices((SIZE[0] // 8, SIZE[1] // 8), np.float32).reshape(2, 1, 1, -1)
    constants = {
        "stem.w": np.float32(np.eye(3)[..., None, None] * np.ones((8, 8)) / 64),
        "cls.w": np.float32(np.eye(3) * 8)[..., None, None],
        "cls.b": np.float32([-5] * 3),
        "box.w": np.full((4, 3, 1, 1), 0.001, np.float32),
        "by_anchor": np.int64([1, -1, rows.size]),
        "anchors": np.hstack([columns + 0.5, rows + 0.5, rows * 0 + 1, rows * 0 + 1]),
        "stride": np.float32(8),
    }
    constants["anchors"][0, 2, -1] = 80  # The last cell's box is 640 wide, as the largest of a real YOLO are.
    steps = [
        ("Conv", ["images", "stem.w"], "stem", {"strides": [8, 8]}),
        ("Conv", ["stem", "cls.w", "cls.b"], "cls", {}),
        ("Conv", ["stem", "box.w"], "box", {}),
        ("Reshape", ["cls", "by_anchor"], "logits", {}),
        ("Reshape", ["box", "by_anchor"], "offsets", {}),
        ("Sigmoid", ["logits"], "scores", {}),
        ("Add", ["offsets", "anchors"], "cells", {}),
        ("Mul", ["cells", "stride"], "pixels", {}),
        ("Concat", ["pixels", "scores"], "output0", {"axis": 1}),
    ]
    nodes = [helper.make_node(kind, inputs, [name], f"/{name}/{kind}", **how) for kind, inputs, name, how in steps]
    return save(path, nodes, ["output0"], constants, metadata)


def write_coco(folder, pictures, objects, names=NAMES):
    """Write the pictures, and their objects as pairs of corners and a name. Return the annotation file."""
    (folder / "images").mkdir()
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / "images" / f"{number}.png")
    found = [(number, *each) for number, of_image in enumerate(objects) for each in of_image]
    content = {
        "images": [
            {"id": at, "file_name": f"{at}.png", "height": each.shape[0], "width": each.shape[1]}
            for at, each in enumerate(pictures)
        ],
        "categories": [{"id": 10 * at + 1, "name": name} for at, name in enumerate(names)],
        "annotations": [
            {"id": at, "image_id": image, "category_id": 10 * names.index(name) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for at, (image, (x1, y1, x2, y2), name) in enumerate(found, 1)
        ],
    }
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


def squares(folder, count):
    """Write dark pictures with three coloured cells each, and return the annotation file and the pictures."""
    random, objects = np.random.default_rng(0), []
    pictures = random.integers(20, size=(count, *SIZE, 3), dtype=np.uint8)
    for picture in pictures:
        cells = [(8 * (cell % 12), 8 * (cell // 12)) for cell in random.choice(95, 3, replace=False).tolist()]
        for colour, (x, y) in enumerate(cells):
            picture[y : y + 8, x : x + 8, colour] = 255
        objects.append([((x, y, x + 8, y + 8), name) for (x, y), name in zip(cells, NAMES, strict=True)])
    return str(write_coco(folder, list(pictures), objects)), pictures


class Pictures(CalibrationDataReader):
    def __init__(self, pictures):
        self.feeds = ({"images": each.transpose(2, 0, 1)[None] / np.float32(255)} for each in pictures)

    def get_next(self):
        return next(self.feeds, None)
