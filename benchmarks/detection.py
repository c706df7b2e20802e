"""CPU time and memory to judge two detectors on 5,000 images, against pycocotools' time for one model's mAP.

Each image has 100 detections and about 7 objects, of 80 classes. Inference and decoding are left out. Our time covers
all that `report` does with stored records: reading them, matching, intervals, guards and writing the reports.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.stopwatch import OURS, cpu_seconds, measure, megabytes
from olive_image_eval import compare
from olive_image_eval.api.output import read_report
from olive_image_eval.records import label_table
from olive_image_eval.store.records_file import RECORDS_FILE, read_records, write_records
from olive_image_eval.tasks.detection.detections import Detections, as_targets
from tests.tasks.detection import scenes

IMAGES, CLASSES, DETECTIONS = 5000, 80, 100


def store(folder: Path, truth: list, models: list[list[Detections]]) -> None:
    """A real run of a few images lends its facts to the seeded records."""
    names = [f"class {label}" for label in range(CLASSES)]
    files = [scenes.model(folder / f"{at}.onnx", found[:20], names) for at, found in enumerate(models)]
    compare(*files, data=scenes.Pictures(truth[:20], names), out=folder / "run", no_cache=True, **scenes.QUICK)
    small = read_records(folder / "run")
    small.facts.data.selected = small.facts.data.available = IMAGES
    small.facts.labels.mapping = {name: label for label, name in enumerate(names)}
    records = replace(
        small,
        ids=list(map(str, range(IMAGES))),
        image_hashes=np.random.default_rng(0).integers(256, size=(IMAGES, 32), dtype=np.uint8),
        labels=label_table([np.unique(each.classes) for each in truth]),
        predictions=list(map(scenes.records_of, models)),
        targets=as_targets(truth),
        thumbnails={},
    )
    write_records(records, folder / "run" / RECORDS_FILE)


def run() -> None:
    truth = scenes.scenes(IMAGES, CLASSES, objects=7, crowds=0.01)
    found = scenes.detector(truth, CLASSES, skill=0.3, clutter=DETECTIONS)
    found = [Detections(*(part[:DETECTIONS] for part in vars(each).values())) for each in found]
    with tempfile.TemporaryDirectory() as scratch:
        store(Path(scratch), truth, [found, scenes.noisy(found)])
        measure("ours", [*OURS, "report", Path(scratch, "run"), "--out", Path(scratch, "out")], exit_codes=(0, 3, 4))
        ours = read_report(Path(scratch, "out")).reference.map
    evaluate, start = scenes.pycocotools_of(found, truth, CLASSES), time.process_time()
    theirs = evaluate().stats[0]
    print(f"pycocotools, one model: {time.process_time() - start:.1f} CPU seconds, mAP {theirs:.9f}")
    print(f"ours, two models: {cpu_seconds['ours'][0]:.1f} CPU seconds, mAP {ours:.9f}, {megabytes['ours'][0]:.0f} MB")
    print("Goal: less CPU time than pycocotools, in under 1,000 MB.")


if __name__ == "__main__":
    run()
