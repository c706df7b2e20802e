"""Writes the same labelled pictures as COCO, YOLO, Pascal VOC and a column of objects."""

import json

import numpy as np
from PIL import Image

NAMES = ["dog", "no", "cat"]
WIDTH, HEIGHT = 80, 40
OBJECTS = {
    "b": [("cat", 50, 20, 80, 40), ("dog", 0, 0, 10, 5)],
    "a": [("no", 30, 10, 40, 30)],
    "empty": [],
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8", newline="")
    return path


def picture(path, size=(WIDTH, HEIGHT), orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[274] = orientation
    noise = np.random.default_rng(list(path.stem.encode())).integers(0, 256, (*size[::-1], 3), np.uint8)
    Image.fromarray(noise).save(path, **({"exif": exif} if orientation > 1 else {}))
    return path


def coco_document(objects=OBJECTS):
    ids = {"dog": 1, "no": 18, "cat": 90}
    return {
        "images": [
            {"id": at, "file_name": f"{stem}.png", "width": WIDTH, "height": HEIGHT, "camera": f"c{at % 2}"}
            for at, stem in enumerate(objects)
        ],
        "annotations": [
            {"image_id": at, "category_id": ids[name], "bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": []}
            for at, boxes in enumerate(objects.values())
            for name, x1, y1, x2, y2 in boxes
        ],
        "categories": [{"id": number, "name": name} for name, number in reversed(ids.items())],
    }


def coco(root, objects=OBJECTS, split="val2017"):
    for stem in objects:
        picture(root / split / f"{stem}.png")
    return write(root / "annotations" / f"instances_{split}.json", coco_document(objects))


def yolo(root, objects=OBJECTS, images="images/val", labels="labels/val", yaml="train: images/train\nval: images/val"):
    for stem, boxes in objects.items():
        picture(root / images / f"{stem}.png")
        rows = [
            (NAMES.index(name), (x1 + x2) / 2 / WIDTH, (y1 + y2) / 2 / HEIGHT, (x2 - x1) / WIDTH, (y2 - y1) / HEIGHT)
            for name, x1, y1, x2, y2 in boxes
        ]
        write(root / labels / f"{stem}.txt", "".join(" ".join(map(str, row)) + "\n" for row in rows))
    return write(root / "data.yaml", f"{yaml}\nnames: [{', '.join(NAMES)}]\n")


def voc_xml(boxes, inside="", first=1):
    objects = "".join(
        f"<object>{inside}<name>{name}</name><bndbox><xmin>{x1 + first}</xmin><ymin>{y1 + first}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for name, x1, y1, x2, y2 in boxes
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>\n<filename>old.jpg</filename>\n{size}\n{objects}</annotation>\n"


def voc(root, objects=OBJECTS, images="JPEGImages", annotations="Annotations", split="val"):
    for stem, boxes in objects.items():
        picture(root / images / f"{stem}.png")
        write(root / annotations / f"{stem}.xml", voc_xml(boxes))
    if split:
        write(root / "ImageSets" / "Main" / f"{split}.txt", "\n".join(objects))
    return root


def column(root, objects=OBJECTS):
    """Its boxes are xyxy."""
    rows = [
        {
            "file_name": picture(root / f"{stem}.png").name,
            "objects": {"bbox": [box[1:] for box in boxes], "category": [box[0] for box in boxes]},
        }
        for stem, boxes in sorted(objects.items())
    ]
    return write(root / "metadata.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def objects_of(source):
    """The objects of a source, in the form of `OBJECTS`."""
    found = {}
    for position, entry in enumerate(source.entries):
        boxes = source.boxes(position)
        pairs = zip(boxes.classes, boxes.corners.round(3).tolist(), strict=True)
        stem = entry.id.rpartition("/")[2].partition(".")[0].lower()
        found[stem] = [(source.class_names[label], *box) for label, box in pairs]
    return found
