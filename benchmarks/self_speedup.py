"""Time a model against itself, where the true speed-up is 1, to see whether the interval can be trusted.

    python benchmarks/self_speedup.py MODEL.onnx

Exits 1 unless nine in ten intervals hold 1.0 and the median error of the estimate is within 5%.
"""

import argparse
import statistics
import sys
import time

import numpy as np

from olive_image_eval.gate.latency import speedup
from olive_image_eval.options.runtime import LatencyOptions, RuntimeOptions
from olive_image_eval.runners.onnx.machine import describe_environment
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import candidate_target
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.timing import time_models


def main():
    machine = describe_environment()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--size", type=int, default=224, help="the side of its RGB input")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--provider", default="cpu")
    parser.add_argument("--threads", type=int, default=machine.cpus)
    parser.add_argument("--latency-seconds", type=float, default=LatencyOptions().latency_seconds)
    given = parser.parse_args()

    model, target = inspect_model(given.model), candidate_target(RuntimeOptions(provider=given.provider))
    options = LatencyOptions(latency_seconds=given.latency_seconds)
    images = [[image] for image in np.random.default_rng(0).normal(size=(8, given.size, given.size, 3))]
    print(f"{model.path.name} on {target.provider}, {given.threads} threads of {machine.cpu}")
    results = []
    for run in range(1, given.runs + 1):
        start = time.perf_counter()
        found = speedup(*time_models([OnnxModel(model, target)] * 2, [images] * 2, options, given.threads))
        print(
            f"{run:3}  {found.estimate:.3f} ({found.low:.3f} to {found.high:.3f})  {time.perf_counter() - start:.1f} s"
        )
        results.append(found)

    held = sum(found.low <= 1 <= found.high for found in results)
    error = statistics.median(abs(found.estimate - 1) for found in results)
    reach = statistics.median(found.high / found.estimate - 1 for found in results)
    print(f"{held} of {given.runs} intervals hold 1.0. Median error {error:.1%}; median half-width {reach:.1%}.")
    return 0 if held >= 0.9 * given.runs and error <= 0.05 else 1


if __name__ == "__main__":
    sys.exit(main())
