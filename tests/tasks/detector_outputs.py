"""The same two objects, as each family of detectors would give them for one image."""

import numpy as np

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
