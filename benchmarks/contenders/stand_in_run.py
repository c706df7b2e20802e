"""Our run, from a folder to records, with two models on the stand-in device. Imports are left out."""

import argparse
import json
import time

from benchmarks.contenders.stand_in import BATCH_SIZE, MODELS, StandInDevice
from olive_image_eval.api.measure import measure
from olive_image_eval.facts import Output, Placement
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.base import Identity, Model, Opened


class StandInModel(Model):
    identity = Identity("stand-in", "")
    opened = Opened(
        (Output("scores", (1000,), "float32"),), BATCH_SIZE, Placement(provider="stand-in", device="gpu", nodes={})
    )

    def __init__(self, device):
        self._device = device

    def open(self, example):
        return self

    def run(self, batch, names):
        return {"scores": self._device.run(len(batch.ids))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--rate", type=float, required=True)
    parser.add_argument("--preprocess", default="imagenet")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    device = StandInDevice(given.rate)
    options = MeasureOptions(preprocess=given.preprocess, threads=given.threads, no_latency=True, no_cache=True)
    models = {str(number): StandInModel(device) for number in range(MODELS)}
    # Some libraries are imported on first use.
    measure(models, given.folder, options.replace(max_samples=1), None)
    start = time.perf_counter()
    records = measure(models, given.folder, options, None)
    print(json.dumps({"seconds": time.perf_counter() - start, "images": len(records.ids), **records.facts.seconds}))
