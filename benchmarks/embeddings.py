"""Time and memory to store, read back and judge two models' embeddings, at one size and at ten times that.

Each size runs in a process of its own, whose peak memory is reported. Inference and decoding are left out.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from olive_image_eval import compare, rejudge
from olive_image_eval.store.records_file import RECORDS_FILE, read_records, write_records

CLASSES = 100


def store(folder: Path, images: int, size: int) -> None:
    """A real run of a few images lends its facts to seeded records."""
    random = np.random.default_rng(0)
    for label in range(CLASSES):
        (folder / "images" / str(label)).mkdir(parents=True)
        Image.new("RGB", (1, 1), (label, 0, 0)).save(folder / "images" / str(label) / "0.png")

    def model(batch: np.ndarray) -> np.ndarray:
        return random.normal(size=(len(batch), size))

    given = {"task": "embedding", "min_cosine": 0.98, "preprocess": "decode|value_range(0, 1)", "no_latency": True}
    compare(model, [model], data=folder / "images", out=folder / "run", no_thumbnails=True, **given)
    small = read_records(folder / "run")
    labels, centres = np.arange(images, dtype=np.int32) % CLASSES, random.normal(size=(CLASSES, size))
    predictions = np.ones((2, images), small.predictions[0].dtype)
    for label in range(CLASSES):
        vectors = centres[label] + random.normal(size=(len(labels[label::CLASSES]), size))
        predictions["embedding"][:, label::CLASSES] = vectors, vectors + random.normal(0, 0.05, vectors.shape)
    small.facts.data.selected = small.facts.data.available = images
    hashes, ids = random.integers(256, size=(images, 32), dtype=np.uint8), list(map(str, range(images)))
    records = replace(small, ids=ids, image_hashes=hashes, labels=labels[:, None], predictions=list(predictions))
    write_records(records, folder / "run" / RECORDS_FILE)


def measure(images: int, size: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        store(Path(scratch), images, size)
        start = time.perf_counter()
        report = rejudge(Path(scratch) / "run")
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return {"images": images, "verdict": report.verdict, "seconds": round(seconds, 2), "peak_mb": round(peak)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--size", type=int, default=768)
    parser.add_argument("--once", action="store_true", help="Only this size, in this process.")
    arguments = parser.parse_args()
    if arguments.once:
        print(json.dumps(measure(arguments.images, arguments.size)))
        return
    command = [sys.executable, __file__, "--once", "--size", str(arguments.size), "--images"]
    counts = arguments.images // 10, arguments.images
    few, many = (json.loads(subprocess.check_output([*command, str(count)])) for count in counts)
    print(few, many, f"Ten times the images take {many['seconds'] / few['seconds']:.1f} times as long.", sep="\n")


if __name__ == "__main__":
    main()
