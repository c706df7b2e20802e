"""A dataset that has grown since the baseline's run."""

import numpy as np

from olive_image_eval import evaluate, rejudge
from tests.gate.suite import PREPROCESS, broken, healthy
from tests.tasks import scenes

OLD = [n % 9 for n in range(450)]
"""The baseline's images. The models know a tenth class, which none of these has."""
GROWN = OLD + [n % 9 for n in range(450)]
WITH_A_CLASS = OLD + [9] * 20


def grown(bench, labels=GROWN, wrong=(), without=(), rescored=False, then=None, cameras=None, **options):
    """Judge a candidate, which is wrong on the images `wrong`, against a run on the old images or on all of them."""
    scored = labels if rescored else OLD
    reference, stored = bench.classifier("float", labels), bench.folder / "then"
    quick = {"preprocess": PREPROCESS, "no_latency": True, "group_by": "none"}
    evaluate(reference, data=bench.listing(scored), out=stored, **quick, **(then or {}))
    candidate = bench.classifier("int8", [(label + (at in wrong)) % 10 for at, label in enumerate(labels)])
    serials = [at for at in reversed(range(len(labels))) if at not in without]
    columns = {"camera": [cameras[at] for at in serials]} if cameras else {}
    return bench.compare(
        stored, candidate, bench.listing([labels[at] for at in serials], serials, **columns), **options
    )


def in_parts(bench):
    parts = [bench.folder / name for name in "ab"]
    for index, part in enumerate(parts):
        grown(bench, WITH_A_CLASS, num_parts=2, part_index=index, out=part)
    return rejudge(parts, out=bench.out)


def embeddings(bench, labels, **options):
    vectors = 5 * np.eye(16)[labels] + np.random.default_rng(0).normal(0, 0.3, (len(labels), 16))
    model, stored = bench.model("float", vectors), bench.folder / "then"
    evaluate(model, data=bench.listing(OLD), preprocess=PREPROCESS, out=stored, no_latency=True, task="embedding")
    return bench.compare(stored, bench.model("int8", vectors), bench.listing(labels), task="embedding", **options)


def masks(bench, value):
    """The masks of the 4 new images have a corner with this value, and the old ones have the classes 0 to 2."""
    truth = scenes.scenes(24) % 3
    truth[20:, :2, :2] = value
    outputs, stored = scenes.logits(truth), bench.folder / "then"
    scenes.judge(bench, truth[:20], outputs, outputs, out=stored, rule="point")
    scenes.write(bench.folder, truth)
    given = {"masks": bench.folder / "masks", "preprocess": scenes.PREPROCESS, "rule": "point"}
    return bench.compare(stored, bench.folder / "int8.onnx", bench.folder / "images", **given)


SMALL = GROWN[:500]
NIGHT_IS_NEW = {"labels": SMALL, "cameras": ["day"] * 450 + ["night"] * 50, "slice_by": ["camera"]}
NEW_CLASS_BROKEN = {"labels": WITH_A_CLASS, "wrong": range(450, 470)}
RESERVING = {"labels": SMALL, "then": {"reserve": 90}, "reserve": 90, "max_drop": "2%"}

PAIRS = [
    healthy("a dataset that has doubled", grown),
    broken("a loss on the shared images of a grown dataset", grown, "fail", "max_drop", wrong=range(30)),
    healthy("a grown dataset that keeps 95% of the baseline's", grown, labels=SMALL, without=range(22)),
    broken("a grown dataset that keeps less", grown, "error", "shares only", labels=SMALL, without=range(23)),
    broken("a grown dataset, sampled anew", grown, "error", "leave out --max-samples", max_samples=450),
    healthy("a grown dataset that reserves other images", grown, **RESERVING),
    broken("a class that only new images have", grown, "error", "baseline_lacks_classes", **NEW_CLASS_BROKEN),
    broken("that class, with the baseline scored again", grown, "fail", "max_drop", rescored=True, **NEW_CLASS_BROKEN),
    healthy("a sound new class, with the baseline scored again", grown, labels=WITH_A_CLASS, rescored=True),
    healthy("a new class is allowed", grown, labels=WITH_A_CLASS, allow=["baseline_lacks_classes"]),
    broken(
        "an allowed new class hides no loss",
        grown,
        "fail",
        "max_drop",
        labels=WITH_A_CLASS,
        wrong=range(30),
        allow=["baseline_lacks_classes"],
    ),
    broken("a new class in merged parts", in_parts, "error", "baseline_lacks_classes"),
    broken("a slice that only new images have", grown, "error", "baseline_lacks_slices", **NIGHT_IS_NEW),
    healthy("a new slice is allowed", grown, allow=["baseline_lacks_slices"], **NIGHT_IS_NEW),
    healthy("new images in the old slices", grown, labels=SMALL, cameras=["day", "night"] * 250, slice_by=["camera"]),
    broken("embedding: a new class", embeddings, "error", "baseline_lacks_classes", labels=WITH_A_CLASS),
    healthy("segmentation: a grown dataset", masks, value=1),
    broken("segmentation: a new class", masks, "error", "baseline_lacks_classes", value=3),
]
