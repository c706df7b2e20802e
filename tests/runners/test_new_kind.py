"""A kind of model that the package does not have needs one class and one line of the table."""

import hashlib

import numpy as np
import pytest

from olive_image_eval import compare
from olive_image_eval.facts import Output
from olive_image_eval.runners import kinds
from olive_image_eval.runners.base import Identity, Model, Opened
from tests.scripted import CLASSES, PREPROCESS, make_world


class ChannelFile(Model):
    """A file that holds the channel to read the scores from, and the milliseconds that this takes."""

    can_be_timed = True
    opened = Opened((Output("scores", (CLASSES,), "float32"),))

    def __init__(self, path, options, is_reference):
        self.path = path
        self.channel, self.milliseconds = map(int, path.read_text().split())

    @property
    def identity(self):
        return Identity(str(self.path), hashlib.sha256(self.path.read_bytes()).hexdigest(), cacheable=True)

    def open(self, example):
        return self

    def run(self, batch, names):
        return {"scores": np.stack([image[0, :, self.channel] for (image,) in batch.tensors])}

    def stopwatch(self, images, batch_size, threads, beside=None):
        return SteadyStopwatch(self.milliseconds)


class SteadyStopwatch:
    provider, device, batch_size, startup_ms = "channels", "cpu", 1, 0

    def __init__(self, milliseconds):
        self.run = lambda: milliseconds

    def restart(self):
        pass


def test_it_is_scored_cached_and_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(kinds, "FILE_KINDS", (*kinds.FILE_KINDS, (lambda path: path.suffix == ".channel", ChannelFile)))
    data = make_world(tmp_path, both_right=18, lost=5).data
    pair = tmp_path / "slow.channel", tmp_path / "fast.channel"
    for file, content in zip(pair, ("0 6", "1 2"), strict=True):
        file.write_text(content)
    for cached in (0, 23):
        report = compare(*pair, data=data, preprocess=PREPROCESS, min_speedup=2, latency_seconds=0.001)
        (fast,) = report.candidates
        assert (fast.lost, fast.speedup.estimate, report.run.models[1].cached) == (5, pytest.approx(3), cached)
