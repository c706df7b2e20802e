"""Limits on speed, for results that come from a device and for callables."""

import json
import runpy
import sys
from unittest import mock

import numpy as np

from olive_image_eval import export
from tests.gate.suite import PREPROCESS, broken, healthy, right

ROWS = right(6)
LOOSE = {"max_drop": "10%"}


def models_and_data(bench, names):
    return [bench.classifier(name, [row.before for row in ROWS]) for name in names], bench.data(ROWS)


def on_device(*commands):
    """Each command of the kit's script is a dict of the models that it runs, with the milliseconds that they take."""

    def run(bench, **options):
        kit, results = bench.folder / "kit", []
        for speeds in commands:
            models, data = models_and_data(bench, speeds)
            export(models[0], data=data, out=kit, preprocess=PREPROCESS)
            words = ["run.py", *models, bench.folder / "device", "--latency-seconds", 0, "--threads", 1]
            with mock.patch.object(sys, "argv", list(map(str, words))):
                assert runpy.run_path(str(kit / "run.py"))["main"]() == 0
            results += [with_speed(bench.folder / "device" / f"{name}.npz", ms) for name, ms in speeds.items()]
        return bench.compare(results[0], results[1:], data, no_latency=False, **LOOSE, **options)

    return run


def with_speed(file, milliseconds):
    """Replace the measured times, so that no verdict depends on this machine."""
    arrays = dict(np.load(file))
    facts = json.loads(str(arrays["run"]))
    facts["timing"]["blocks_ms"] = [[milliseconds] for _ in facts["timing"]["blocks_ms"]]
    np.savez(file, **arrays | {"run": np.array(json.dumps(facts))})
    return file


def called(batch):
    return np.eye(10)[np.rint(batch[:, 0, 0, 0]).astype(int) // 6]


def after_a_callable(candidate=None):
    def run(bench, **options):
        (model,), data = models_and_data(bench, ["int8"])
        timed = {"no_latency": False, "latency_seconds": 0.001, "min_speedup": 0.001, "rule": "point"}
        return bench.compare(called, candidate or model, data, **timed, **LOOSE, **options)

    return run


PAIRS = [
    healthy("faster on the device", on_device({"float": 9, "int8": 3}), min_speedup=2),
    broken("slower on the device", on_device({"float": 3, "int8": 9}), "fail", "min_speedup", min_speedup=1),
    broken("faster on another day", on_device({"float": 9}, {"int8": 3}), "error", "not timed beside", min_speedup=2),
    broken(
        "faster than the reference of another command",
        on_device({"float": 9, "a": 3}, {"b": 1, "c": 1}),
        "error",
        "not timed beside",
        min_speedup=2,
    ),
    healthy("the fastest on the device", on_device({"float": 9}, {"a": 3, "b": 2}), pick="fastest"),
    broken(
        "the fastest of models that were timed apart",
        on_device({"float": 9, "a": 3}, {"b": 2}),
        "error",
        "not timed together",
        pick="fastest",
    ),
    healthy("a speed-up of one callable over another", after_a_callable(called)),
    broken("a speed-up of a file over a callable", after_a_callable(), "error", "callable_timed_beside_model"),
    healthy("a speed-up over a callable, as meant", after_a_callable(), allow=["callable_timed_beside_model"]),
]
