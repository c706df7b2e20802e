"""A verdict on float32 against float16 ResNet-50, beside a DataLoader loop, bare inference and bare decoding.

    python -m benchmarks.gpu

It makes its own models and photos (6 GB in build/bench for 50,000), and needs no network. Linux only.
"""

import argparse
import tempfile

import numpy as np

from benchmarks import synthetic
from benchmarks.contenders.sessions import PROVIDERS, open_session
from benchmarks.material import ready_tensors
from benchmarks.stopwatch import WORK, contender, ours, seconds
from olive_image_eval.api.output import read_report
from olive_image_eval.errors import EvalError
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.onnx.doctor import try_target
from olive_image_eval.runners.onnx.providers import candidate_target

_IMAGES_PER_CLASS = 50


def prepare(count, provider):
    folder = WORK / f"gpu-{count}"
    folder.mkdir(parents=True, exist_ok=True)
    classes = min(synthetic.CLASSES, max(10, count // _IMAGES_PER_CLASS))
    photos = [synthetic.photo(number) for number in range(classes)]
    tensors = ready_tensors(photos, folder / "tensors.npy")
    backbone, inputs = (
        open_session(synthetic.resnet50(folder / "backbone.onnx", np.float32), provider),
        np.load(tensors),
    )
    features = np.concatenate([backbone.run(None, {"x": inputs[at : at + 20]})[0] for at in range(0, classes, 20)])
    models = [synthetic.resnet50(folder / f"{each.__name__}.onnx", each, features) for each in (np.float32, np.float16)]
    return synthetic.class_folders(folder / "photos", photos, count), tensors, models


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--provider", choices=PROVIDERS, default="cuda", help="cpu only tries the benchmark out")
    parser.add_argument("--images", type=int, default=50_000)
    given = parser.parse_args()
    count, provider = given.images, given.provider
    try:
        try_target(candidate_target(RuntimeOptions(provider=provider)))
    except EvalError as error:
        raise SystemExit(str(error)) from None
    photos, tensors, models = prepare(count, provider)

    contender("bare decoding", "bare_decoding", photos)
    contender("bare inference", "bare", tensors, *models, "--provider", provider, "--images", count)
    loop = ("dataloader_loop", photos, *models, "--provider", provider)
    contender("DataLoader loop, without imports", *loop, process="DataLoader loop")
    with tempfile.TemporaryDirectory() as cache:
        ours("ours", models, photos, "--provider", provider, "--reference-provider", provider, "--cache-dir", cache)

    report = read_report(WORK / "out")
    machine, hardware = report.run.environment, report.run.models[-1].placement.hardware
    print(f"\n{count:,} images on {hardware or provider}, with {machine.cpus} CPUs ({machine.cpu})\n")
    limit = max(seconds["bare decoding"] + seconds["bare inference"])
    for name in ("ours", "DataLoader loop", "DataLoader loop, without imports", "bare inference", "bare decoding"):
        [taken] = seconds[name]
        print(f"{name:33}{taken:7.1f} s{count / taken:8,.0f} images/s{limit / taken:6.0%} of the slower bare rate")
    print(f"\n{report.summary}\nOur busy seconds: {report.run.seconds}")
    if report.verdict == "error":
        raise SystemExit(1)


if __name__ == "__main__":
    main()
