"""Seeded outputs of each task, and the ways to judge them: through real files, or straight from records."""

import csv

import numpy as np

from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.records import NO_CLASS


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def noisy(values, scale, seed=1):
    return values + np.random.default_rng(seed).normal(scale=scale, size=values.shape)


def binary(count=600, positives=0.5, apart=4.0):
    """Labels, and a logit for each."""
    truth = (np.arange(count) < positives * count).astype(int)
    return truth, noisy(apart * (2.0 * truth[:, None] - 1), 1, seed=0)


def multilabel(count=600, labels=4, share=0.4, apart=4.0):
    truth = np.random.default_rng(2).random((count, labels)) < share
    return truth, noisy(apart * (2.0 * truth - 1), 1, seed=0)


def clustered(count=600, classes=6, size=24, common=0.0):
    """Labels, and vectors around a centre for each class, with a part that all have in `common`."""
    truth, random = np.arange(count) % classes, np.random.default_rng(3)
    return truth, noisy(random.normal(size=(classes, size))[truth], 0.5, seed=0) + common


def columns_of(bench, truth, names=None, serials=None, **more):
    """A list with a 0 or 1 column for each label, and the options that name them."""
    names = names or [f"tag{at}" for at in range(truth.shape[1])]
    pictures = map(bench.picture, range(len(truth)) if serials is None else serials)
    rows = [[path, *row, *rest] for path, row, *rest in zip(pictures, truth.astype(int), *more.values(), strict=True)]
    with (bench.folder / "tags.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path", *names, *more], *rows])
    return bench.folder / "tags.csv"


def judge(bench, truth, before, after, activation=None, columns=None, **options):
    """`truth` is None, a label for each image, or a table of yes and no."""
    if truth is not None and truth.ndim == 2:
        data = columns_of(bench, truth, **columns or {})
    else:
        data = bench.listing([None] * len(before) if truth is None else truth, **columns or {})
    models = bench.model("float", before, activation), bench.model("int8", after, activation)
    return bench.compare(*models, data, **options)


def evidence_of(reference, candidate, labels=None, content=None):
    rows = np.arange(len(reference))
    labels = np.full((len(rows), 1), NO_CLASS) if labels is None else np.asarray(labels).reshape(len(rows), -1)
    return Evidence(reference, candidate, True, labels, "interval", rows if content is None else content, rows < 0, {})
