"""Run by test_ray.py, in a network namespace that has only loopback: a cluster that loses a node mid-run."""

import json
import os
import sys
import threading
import time
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

from olive_image_eval import compare, register_op

reference, candidate, data, root = map(Path, sys.argv[1:])
log = root / "workers"
log.mkdir()


@register_op
def note_worker(folder):
    def op(sample):
        with Path(folder, str(os.getpid())).open("a") as file:
            file.write(".")
        time.sleep(0.02)
        return sample

    return op


def work_done():
    return [path.stat().st_size for path in log.iterdir() if path.name != str(os.getpid())]


def kill_midway():
    while len(work_done()) < 2 or min(work_done()) < 20:
        time.sleep(0.01)
    cluster.remove_node(doomed, allow_graceful=False)


node = {"node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000}
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **node})
try:
    _, doomed = (cluster.add_node(num_cpus=1, **node) for _ in range(2))
    cluster.wait_for_nodes()
    threading.Thread(target=kill_midway, daemon=True).start()
    preprocess = f"decode|value_range(0, 1)|note_worker({str(log)!r})"
    options = {"preprocess": preprocess, "ray": cluster.address, "latency_seconds": 0.01, "no_cache": True}
    compare(reference, candidate, data=data, out=root / "cluster", batch_size=4, **options)
    (root / "work.json").write_text(json.dumps(sorted(work_done())))
finally:
    ray.shutdown()
    cluster.shutdown()
