"""Times `compare` against the alternatives, in alternating rounds, and prints the ratios. Linux only.

    python -m benchmarks.speed DATA

DATA holds test/ and validation/, each with class folders named by synset. Run nothing else meanwhile.
`--only goals --rounds 2` measures just the three goals. The true limit is bare inference plus bare exact decoding.
"""

import argparse
import compileall
import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks import box_decoding, detection, feed, segmentation
from benchmarks.material import ready_tensors, repeated, resnet18_pair, tiny_pair
from benchmarks.stopwatch import OURS, ROOT, WORK, contender, measure, megabytes, ours, seconds
from olive_image_eval.runners.onnx.machine import describe_environment

WITH_MODELS = ("goals", "loop", "cache", "olive", "scale")
PARTS = (*WITH_MODELS, "device", "memory", "detection", "nms", "segmentation")
RATIOS = [
    ("cold run", "true limit", " (goal: at most 1.15)"),
    ("cached rerun", "cold run", " (goal: at most 0.10)"),
    ("ResNet-18 compare", "ResNet-18 loop, process", ""),
    ("ResNet-18 compare", "ResNet-18 loop, without imports", ""),
    ("tiny compare", "tiny loop, process", ""),
    ("tiny compare", "tiny loop, without imports", ""),
    ("new candidate", "candidate alone", ""),
    ("olive run, stock", "olive run, ours", ""),
    ("50,000 images", "5,000 images", ""),
]


def one_round(parts, photos, tensors, pairs):
    if "goals" in parts:
        inference = contender("bare inference", "bare", tensors, *pairs["ResNet-18"])
        seconds["true limit"].append(inference + contender("bare decoding", "bare_decoding", photos))
        with tempfile.TemporaryDirectory() as cache:
            for name in ("cold run", "cached rerun"):
                ours(name, pairs["ResNet-18"], photos, "--cache-dir", cache)
        feed.bookkeeping()
    if "loop" in parts:
        for name, models in pairs.items():
            ours(f"{name} compare", models, photos, "--no-cache")
            loop = f"{name} loop"
            contender(f"{loop}, without imports", "dataloader_loop", photos, *models, process=f"{loop}, process")
    if "cache" in parts:
        reference, candidate = pairs["ResNet-18"]
        with tempfile.TemporaryDirectory() as cache:
            ours("filling the cache", [reference, candidate], photos, "--cache-dir", cache)
            # A trailing protobuf field (doc_string) makes it another model to the cache, and the same to run.
            new = shutil.copy(candidate, Path(cache, "new.onnx"))
            new.write_bytes(new.read_bytes() + b"\x32\x03new")
            ours("new candidate", [reference, new], photos, "--cache-dir", cache)
            ours("candidate alone", [new], photos, "--no-cache")
    if "olive" in parts:
        for evaluator in ("stock", "ours"):
            contender(f"olive run, {evaluator}", "olive_run", evaluator, photos, cwd=WORK / "resnet18")
    if "device" in parts:
        feed.stand_in_device(photos)


def summarize():
    machine = describe_environment()
    print(f"\n{machine.cpu}, {machine.cpus} CPUs. Medians of the rounds, and the range of the ratio.\n")
    for first, second, goal in RATIOS:
        if ratios := [a / b for a, b in zip(seconds[first], seconds[second], strict=True)]:
            times = " / ".join(f"{statistics.median(seconds[name]):.2f} s" for name in (first, second))
            spread = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
            print(f"{first} / {second}: {times} = {spread}{goal}")
    feed.summarize()
    sizes = [f"{kind}{count:,} images" for kind in ("", "stand-in, ") for count in (5_000, 50_000)]
    for name in ("ResNet-18 compare", "ResNet-18 compare with latency", *sizes):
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
    tensors, pairs = None, {}
    if set(given.only) & set(WITH_MODELS):
        tensors = ready_tensors([photo.read_bytes() for photo in sorted(photos.glob("*/*"))], WORK / "tensors.npy")
        pairs = {"ResNet-18": resnet18_pair(given.data, WORK / "resnet18"), "tiny": tiny_pair(tensors, WORK)}
    for number in range(1, given.rounds + 1):
        print(f"Round {number}")
        one_round(given.only, photos, tensors, pairs)
    if "scale" in given.only:
        whole = [*OURS, "compare", *pairs["ResNet-18"], "--data", photos, "--out", WORK / "out", "--no-cache"]
        measure("ResNet-18 compare with latency", [*whole, "--preprocess", "imagenet"], exit_codes=(0, 3, 4))
        for count in (5_000, 50_000):
            ours(f"{count:,} images", pairs["tiny"], repeated(photos, count, WORK / f"links-{count}"), "--no-cache")
    if "memory" in given.only:
        feed.stand_in_memory()
    if "detection" in given.only:
        detection.run()
    if "segmentation" in given.only:
        segmentation.run()
    if "nms" in given.only:
        box_decoding.run()
    summarize()


if __name__ == "__main__":
    main()
