"""Runs each contender as a process of its own, and notes what it took. Linux only."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build" / "bench"
OURS = [sys.executable, "-m", "olive_image_eval"]
seconds, cpu_seconds, megabytes = defaultdict(list), defaultdict(list), defaultdict(list)

# A child's peak memory starts at that of the process that forked it, so a small one stands between.
_MEASURE = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss, used.ru_utime + used.ru_stime)
sys.exit(code)"""


def measure(name, command, cwd=ROOT, exit_codes=(0,)):
    """Notes the whole process's time, CPU time and peak memory, and returns the last line that it printed."""
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
    done = subprocess.run(command, cwd=cwd, env={**os.environ, "PYTHONPATH": ROOT}, capture_output=True, text=True)
    seconds[name].append(time.perf_counter() - start)
    if done.returncode not in exit_codes:
        sys.exit(f"{name} failed:\n{done.stdout}{done.stderr}")
    *_, last_line, used = done.stdout.splitlines()
    peak_kb, cpu = map(float, used.split())
    megabytes[name].append(peak_kb * 1024 / 1e6)
    cpu_seconds[name].append(cpu)
    print(f"  {name}: {seconds[name][-1]:.2f} s {last_line if last_line.startswith('{') else ''}", flush=True)
    return last_line


def contender(name, module, *arguments, cwd=ROOT, process=None):
    """Notes and returns the seconds that it reports itself, which leave out its imports."""
    line = measure(process or f"({name})", [sys.executable, "-m", f"benchmarks.contenders.{module}", *arguments], cwd)
    seconds[name].append(json.loads(line)["seconds"])
    return seconds[name][-1]


def ours(name, models, photos, *flags, preprocess="imagenet"):
    out = WORK / "out"
    words = ["compare" if len(models) > 1 else "evaluate", *models, "--data", photos, "--out", out]
    # Thumbnails are asked for because `make` sets CI, which would leave that work out.
    # The tiny model guesses, so its verdict is an error; the records show that the run was whole all the same.
    measure(
        name,
        [*OURS, *words, "--preprocess", preprocess, "--no-latency", "--thumbnails", *flags],
        exit_codes=(0, 2, 3, 4),
    )
    if not (out / "predictions.parquet").exists():
        sys.exit(f"{name} failed: {json.loads((out / 'report.json').read_text())['summary']}")
    return seconds[name][-1]
