"""The parts of the speed benchmark that concern the feed: a stand-in device, memory, and our own bookkeeping."""

import statistics
import tempfile
from collections import defaultdict

from benchmarks import synthetic
from benchmarks.material import repeated
from benchmarks.stopwatch import WORK, contender, cpu_seconds, ours
from tests.scripted import PREPROCESS, make_world

_IMAGES = 2_000
_DEVICE_SPEEDS = (0.5, 1, 2)
"""As multiples of the rate of bare decoding."""
_FEW, _MANY = 2_000, 22_000
shares = defaultdict(list)


def stand_in_device(photos, speeds=_DEVICE_SPEEDS):
    folder = repeated(photos, _IMAGES, WORK / f"links-{_IMAGES}")
    decoding = contender("bare decoding", "bare_decoding", folder)
    for speed in speeds:
        rate, limit = speed * _IMAGES / decoding, max(decoding, decoding / speed)
        for name, module, flag in (("ours", "stand_in_run", "--rate"), ("loop", "dataloader_loop", "--stand-in")):
            name = f"{name}, with a device of {speed} times the speed of bare decoding"
            shares[name].append(limit / contender(name, module, folder, flag, rate))


def stand_in_memory():
    """The pictures are small, so that the device is the slower side and every queue fills."""
    photos = [synthetic.photo(number, (96, 72)) for number in range(synthetic.CLASSES)]
    for count in (5_000, 50_000):
        folder, name = synthetic.class_folders(WORK / f"small-{count}", photos, count), f"stand-in, {count:,} images"
        contender(f"({name})", "stand_in_run", folder, "--rate", 1000, "--preprocess", "imagenet(64)", process=name)


def bookkeeping():
    """With PNGs of 16 pixels and models of one multiplication, what a further image costs is ours."""
    for count in (_FEW, _MANY):
        folder = WORK / f"tiny-{count}"
        if not (folder / "twin.onnx").exists():
            make_world(folder, both_right=count - count // 5, lost=count // 200, both_wrong=count // 5 - count // 200)
        models = [folder / "float.onnx", folder / "int8.onnx"]
        with tempfile.TemporaryDirectory() as cache:
            for state in ("cold", "cached"):
                ours(f"{count:,} tiny, {state}", models, folder / "data", "--cache-dir", cache, preprocess=PREPROCESS)


def summarize():
    for name, values in shares.items():
        spread = f"{statistics.median(values):.0%} ({min(values):.0%} to {max(values):.0%})"
        print(f"{name}: {spread} of the slower of the two")
    for state, goal in (("cold", " (goal: under 0.25)"), ("cached", "")):
        pairs = zip(*(cpu_seconds[f"{count:,} tiny, {state}"] for count in (_FEW, _MANY)), strict=True)
        if slopes := [(many - few) / (_MANY - _FEW) * 1000 for few, many in pairs]:
            spread = f"{statistics.median(slopes):.3f} ({min(slopes):.3f} to {max(slopes):.3f})"
            print(f"our own CPU time, {state}: {spread} ms per image{goal}")
