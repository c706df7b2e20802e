"""Score the same tiny images from class folders and from a zip of them, where reading counts the most.

    python benchmarks/archives.py

Exits 1 if the zip takes over 1.2 times the folder's time or memory, or gives other predictions.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

LIMIT = 1.2


def make(work, count):
    import numpy as np
    import onnx
    from PIL import Image

    graph = "g (float[n, 3, 8, 8] x) => (float[n, 3] y) { y = ReduceMean <axes = [2, 3], keepdims = 0> (x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {graph}'), work / "model.onnx")
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(work / "images.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(count):
            file, name = io.BytesIO(), f"images/{number % 3}/photo_{number:08}.png"
            Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(file, "PNG")
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_bytes(file.getvalue())
            archive.writestr(name, file.getvalue())


def measure(work, data):
    """Seconds and peak megabytes of one whole command."""
    command = [sys.executable, "-m", "olive_image_eval", "evaluate", "model.onnx", "--data", data]
    options = ["--preprocess", "decode|value_range", "--no-cache", "--no-latency", "--out", f"{data}.out"]
    start = time.perf_counter()
    process = subprocess.Popen([*command, *options], cwd=work, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Scoring {data} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--work", type=Path, help="a folder that keeps the images for the next run")
    parser.add_argument("--make", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.make:
        return make(given.make, given.images)

    with tempfile.TemporaryDirectory() as name:
        work, runs = given.work or Path(name), {"images": [], "images.zip": []}
        # In a process of its own, since a child's peak memory starts at its parent's.
        if not (work / "images.zip").exists():
            work.mkdir(parents=True, exist_ok=True)
            subprocess.run([sys.executable, __file__, "--make", work, "--images", str(given.images)], check=True)
        for _ in range(given.rounds):
            for data, results in runs.items():
                results.append(measure(work, data))
                print(f"{data:11}{results[-1][0]:6.1f} s{results[-1][1]:6.0f} MB", flush=True)
        import pyarrow.parquet as pq

        first, second = (pq.read_table(work / f"{data}.out/predictions.parquet") for data in runs)
    folder, archive = (map(min, zip(*results, strict=True)) for results in runs.values())
    seconds, memory = (zipped / plain for zipped, plain in zip(archive, folder, strict=True))
    same = first.equals(second)
    print(f"Zip against folder: {seconds:.2f} times the time, {memory:.2f} times the memory. Same records: {same}.")
    return 0 if same and max(seconds, memory) <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
