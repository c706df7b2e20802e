"""Does `explain` find a planted fault, and what does it cost beside `compare`?

    python benchmarks/explain.py FLOAT.onnx QDQ.onnx DATA --split test --preprocess timm/resnet18.a1_in1k

Flags that it does not know go to both commands. The QDQ model should be a healthy one. Exits 1 unless the planted layer
ranks first in nine of ten trials, and `explain` takes at most three times as long as `compare`, in under 2 GB.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from olive_image_eval.runners.onnx.machine import describe_environment

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.diagnose.models import plant_by_seed

IMAGES_PER_TRIAL = 24


def run(command, reference, candidate, flags):
    """The report, the seconds and the peak memory in MB of one command, without the prediction cache."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as log:
        line = [sys.executable, "-m", "olive_image_eval", command, reference, candidate, *flags, "--no-cache"]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([*line, "--out", out], stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if process.returncode in (1, 2):
            log.seek(0)
            sys.exit(log.read().decode())
        return json.loads(Path(out, "report.json").read_bytes()), seconds, peak / 1e6


def finds_planted_faults(given, flags):
    found = 0
    for seed in range(given.trials):
        with tempfile.TemporaryDirectory() as folder:
            bad = Path(folder, "planted.onnx")
            name, part = plant_by_seed(given.candidate, bad, seed)
            report, _, _ = run("explain", given.reference, bad, [*flags, "--max-samples", str(IMAGES_PER_TRIAL)])
        worst = report["layers"][0]
        found += worst["name"] == name
        print(f"{seed:3}  planted in the {part} of {name}; first: {worst['name']} ({worst['damage']:.0%})", flush=True)
    print(f"The planted layer ranks first in {found} of {given.trials} trials.")
    return found >= 0.9 * given.trials


def is_cheap(given, flags):
    report, compare_seconds, _ = run("compare", given.reference, given.candidate, flags)
    _, seconds, peak_mb = run("explain", given.reference, given.candidate, flags)
    print(
        f"On {report['samples']['evaluated']:,} images: compare {compare_seconds:.1f} s, explain {seconds:.1f} s "
        f"({seconds / compare_seconds:.2f} times) in {peak_mb:,.0f} MB."
    )
    return seconds <= 3 * compare_seconds and peak_mb < 2000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reference")
    parser.add_argument("candidate")
    parser.add_argument("data")
    parser.add_argument("--trials", type=int, default=10, help="faults to plant; 0 for the cost alone")
    parser.add_argument("--no-cost", action="store_true", help="the planted faults alone")
    given, flags = parser.parse_known_args()
    flags = ["--data", given.data, *flags]
    machine = describe_environment()
    print(f"{machine.cpus} threads of {machine.cpu}")
    results = [given.no_cost or is_cheap(given, flags), not given.trials or finds_planted_faults(given, flags)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
