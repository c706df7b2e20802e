"""Bare decoding: a process on each core reads and preprocesses photos as we do, and throws the tensors away."""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

from olive_image_eval.preprocess.pipeline import image_transform
from olive_image_eval.preprocess.resolve import resolve_preprocessing

TRANSFORM = image_transform(resolve_preprocessing("imagenet"), seed=0)


def decode(file):
    TRANSFORM(file.read_bytes())


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("*/*"))
    decode(files[0])
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        start = time.perf_counter()
        pool.map(decode, files, chunksize=16)
        print(json.dumps({"seconds": time.perf_counter() - start, "images": len(files)}))
