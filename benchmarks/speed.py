"""Times `compare` against the alternatives, in alternating rounds, and prints the ratios. Linux only.

    python -m benchmarks.speed DATA

DATA holds test/ and validation/, each with class folders named by synset. Run nothing else meanwhile.
"""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.material import OURS, ready_tensors, repeated, resnet18_pair, tiny_pair
from olive_image_eval.runners.onnx.machine import describe_environment

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build" / "bench"
PARTS = ("limit", "cache", "olive", "scale")
RATIOS = [
    ("ResNet-18 compare", "ResNet-18 limit"),
    ("ResNet-18 compare", "ResNet-18 loop, process"),
    ("ResNet-18 compare", "ResNet-18 loop, without imports"),
    ("tiny compare", "tiny limit"),
    ("tiny compare", "tiny loop, process"),
    ("tiny compare", "tiny loop, without imports"),
    ("unchanged rerun", "cold run"),
    ("new candidate", "candidate alone"),
    ("olive run, stock", "olive run, ours"),
    ("50,000 images", "5,000 images"),
]
seconds, megabytes = defaultdict(list), defaultdict(list)

# A child's peak memory starts at that of the process that forked it, so a small one stands between.
_MEASURE = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)"""


def measure(name, command, cwd=ROOT, exit_codes=(0,)):
    """Notes the whole process's time and peak memory, and returns the last line that it printed."""
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", _MEASURE, *command]
    done = subprocess.run(command, cwd=cwd, env={**os.environ, "PYTHONPATH": ROOT}, capture_output=True, text=True)
    seconds[name].append(time.perf_counter() - start)
    if done.returncode not in exit_codes:
        sys.exit(f"{name} failed:\n{done.stdout}{done.stderr}")
    *_, last_line, peak_kb = done.stdout.splitlines()
    megabytes[name].append(int(peak_kb) * 1024 / 1e6)
    print(f"  {name}: {seconds[name][-1]:.2f} s {last_line if last_line.startswith('{') else ''}", flush=True)
    return last_line


def contender(name, module, *arguments, cwd=ROOT, process=None):
    line = measure(process or f"({name})", [sys.executable, "-m", f"benchmarks.contenders.{module}", *arguments], cwd)
    seconds[name].append(json.loads(line)["seconds"])


def ours(name, models, photos, *flags):
    out = WORK / "out"
    words = ["compare" if len(models) > 1 else "evaluate", *models, "--data", photos, "--out", out]
    # The tiny model guesses, so its verdict is an error; the records show that the run was whole all the same.
    measure(name, [*OURS, *words, "--preprocess", "imagenet", "--no-latency", *flags], exit_codes=(0, 2, 3, 4))
    if not (out / "predictions.parquet").exists():
        sys.exit(f"{name} failed: see {out}")


def one_round(parts, photos, tensors, pairs):
    if "limit" in parts:
        for name, models in pairs.items():
            ours(f"{name} compare", models, photos, "--no-cache")
            contender(f"{name} limit", "bare", tensors, *models)
            loop = f"{name} loop"
            contender(f"{loop}, without imports", "dataloader_loop", photos, *models, process=f"{loop}, process")
    if "cache" in parts:
        reference, candidate = pairs["ResNet-18"]
        with tempfile.TemporaryDirectory() as cache:
            ours("cold run", [reference, candidate], photos, "--cache-dir", cache)
            ours("unchanged rerun", [reference, candidate], photos, "--cache-dir", cache)
            # A trailing protobuf field (doc_string) makes it another model to the cache, and the same to run.
            new = shutil.copy(candidate, Path(cache, "new.onnx"))
            new.write_bytes(new.read_bytes() + b"\x32\x03new")
            ours("new candidate", [reference, new], photos, "--cache-dir", cache)
            ours("candidate alone", [new], photos, "--no-cache")
    if "olive" in parts:
        for evaluator in ("stock", "ours"):
            contender(f"olive run, {evaluator}", "olive_run", evaluator, photos, cwd=WORK / "resnet18")


def summarize():
    machine = describe_environment()
    print(f"\n{machine.cpu}, {machine.cpus} CPUs. Medians of the rounds, and the range of the ratio.\n")
    for first, second in RATIOS:
        if ratios := [a / b for a, b in zip(seconds[first], seconds[second], strict=True)]:
            times = " / ".join(f"{statistics.median(seconds[name]):.2f} s" for name in (first, second))
            spread = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
            print(f"{first} / {second}: {times} = {spread}")
    for name in ("ResNet-18 compare", "ResNet-18 compare with latency", "5,000 images", "50,000 images"):
        if megabytes[name]:
            print(f"{name}: peak {max(megabytes[name]):.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    photos = given.data / "test"
    # As pip does when it installs. Where PYTHONDONTWRITEBYTECODE is set, a checkout would be compiled in every run.
    compileall.compile_dir(ROOT / "olive_image_eval", quiet=1)
    WORK.mkdir(parents=True, exist_ok=True)
    tensors = ready_tensors(photos, WORK / "tensors.npy")
    pairs = {"ResNet-18": resnet18_pair(given.data, WORK / "resnet18"), "tiny": tiny_pair(tensors, WORK)}
    for number in range(1, given.rounds + 1):
        print(f"Round {number}")
        one_round(given.only, photos, tensors, pairs)
    if "scale" in given.only:
        whole = [*OURS, "compare", *pairs["ResNet-18"], "--data", photos, "--out", WORK / "out", "--no-cache"]
        measure("ResNet-18 compare with latency", whole, exit_codes=(0, 3, 4))
        for count in (5_000, 50_000):
            ours(f"{count:,} images", pairs["tiny"], repeated(photos, count, WORK / f"links-{count}"), "--no-cache")
    summarize()


if __name__ == "__main__":
    main()
