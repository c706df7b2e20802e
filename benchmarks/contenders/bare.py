"""Bare inference: runs the models on tensors that are ready, in the best setting tried, and prints the seconds."""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.contenders.sessions import open_session


def seconds(given, tensors, count, streams, threads, batch_size):
    """For `count` images. Every batch is full, because a GPU tunes itself anew for each size."""
    sessions = [open_session(model, given.provider, threads) for model in given.models]
    rows = np.arange(max(batch_size, len(tensors) // batch_size * batch_size)).reshape(-1, batch_size)
    ready = [{sessions[0].get_inputs()[0].name: tensors.take(each, axis=0, mode="wrap")} for each in rows]
    feeds = [ready[at % len(ready)] for at in range(max(1, count // batch_size))]
    with ThreadPoolExecutor(streams) as pool:
        for some in (feeds[:streams], feeds):  # The first warms up.
            start = time.perf_counter()
            for session in sessions:
                list(pool.map(lambda feed, session=session: session.run(None, feed) and None, some))
    return (time.perf_counter() - start) * count / (len(feeds) * batch_size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tensors")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--provider", default="cpu")
    parser.add_argument("--images", type=int)
    given = parser.parse_args()
    tensors, cpus = np.load(given.tensors), len(os.sched_getaffinity(0))
    count = given.images or len(tensors)
    if given.provider == "cpu":
        trial, settings = 48, [(streams, cpus // streams, batch) for streams in {1, cpus} for batch in (1, 4, 16)]
    else:
        trial, settings = 1536, [(streams, 1, batch) for streams in (1, 3) for batch in (32, 128)]
    best = min(settings, key=lambda setting: seconds(given, tensors, min(trial, count), *setting))
    print(json.dumps({"seconds": seconds(given, tensors, count, *best), "streams, threads, batch": best}))
