"""Seeded masks, and the files and models that judge them. A model looks its output up by the picture's colour."""

import numpy as np
from PIL import Image

SIDE = 16
PREPROCESS = "decode|resize((1, 1), 'nearest')|value_range(0, 255)"


def scenes(count=120, seed=0):
    """Masks of four classes: background, a band at the bottom, a square, and in every fourth picture a dot."""
    random, masks = np.random.default_rng(seed), np.zeros((count, SIDE, SIDE), np.uint8)
    for serial, mask in enumerate(masks):
        top, left, side = random.integers([2, 0, 4], [6, 9, 7])
        mask[random.integers(10, 13) :], mask[top : top + side, left : left + side] = 1, 2
        mask[0, random.integers(SIDE)] = 3 * (serial % 4 == 0)
    return masks


def speckled(masks, share, seed=1):
    """Some pixels of the first three classes take a random one of those."""
    random = np.random.default_rng(seed)
    return np.where((random.random(masks.shape) < share) & (masks < 3), random.integers(3, size=masks.shape), masks)


def logits(masks, classes=4):
    return np.moveaxis(np.eye(classes, dtype=np.float32)[masks], -1, 1) * 8 - 4


def write(folder, masks, size=SIDE):
    """Writes images/ and, for each mask that is not None, a file in masks/."""
    for name in ("images", "masks"):
        (folder / name).mkdir(exist_ok=True, parents=True)
    for serial, mask in enumerate(masks):
        Image.new("RGB", (size, size), (serial % 256, serial // 256, 0)).save(folder / f"images/{serial}.png")
        if mask is not None:
            Image.fromarray(mask.astype(np.uint8)).save(folder / f"masks/{serial}.png")


def judge(bench, truth, before, after, columns=None, activation=None, **options):
    """`before` and `after` are the models' outputs, and `truth` is None for images without masks."""
    write(bench.folder, [None] * len(before) if truth is None else truth)
    data = bench.folder / "images"
    if columns:
        rows = zip((f"images/{serial}.png" for serial in range(len(before))), *columns.values(), strict=True)
        (data := bench.folder / "list.csv").write_text("\n".join(map(",".join, [("path", *columns), *rows])))
    given = {"task": "segmentation"} if truth is None else {"masks": bench.folder / "masks"}
    models = bench.model("float", before, activation), bench.model("int8", after, activation)
    return bench.compare(*models, data, **{"preprocess": PREPROCESS, **given, **options})
