"""Decoding apart from inference. Overlap is shown by events that wait for each other, never by the clock."""

import os
import threading
import time
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from olive_image_eval.api.measure import measure
from olive_image_eval.engine import decoding
from olive_image_eval.engine.decoding import ImageDecoder
from olive_image_eval.engine.processors import BATCHES_ON_DEVICE
from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.facts import Output, Placement
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.pipeline import image_transform
from olive_image_eval.preprocess.registry import register_op
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.runners.base import Identity, Model, Opened
from tests.scripted import CLASSES, PREPROCESS, make_world

BATCH = 4


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return make_world(tmp_path_factory.mktemp("feed"), both_right=110, lost=8)


class Device(Model):
    """The scripted model of one channel, on a GPU that calls `before` with each batch."""

    identity = Identity("device", "")

    def __init__(self, channel, before):
        self.channel, self.before = channel, before
        placement = Placement(provider="test", device="gpu", nodes={"test": 1})
        self.opened = Opened((Output("scores", (CLASSES,), "float32"),), BATCH, placement)

    def open(self, example):
        return self

    def run(self, batch, names):
        self.before(batch)
        return {"scores": np.stack([image[0, :, self.channel] for (image,) in batch.tensors])}


def score(models, world, preprocess=PREPROCESS):
    options = MeasureOptions(preprocess=preprocess, no_latency=True, no_cache=True, threads=1)
    return measure(dict(zip("ab", models, strict=True)), world.data, options, None)


def test_one_core_decodes_on_while_the_device_is_busy_but_only_so_far(world):
    decoded, waiting, sizes, at_release = [], [], [], []
    far_ahead, released = threading.Event(), threading.Event()

    def count(image):
        decoded.append(1)
        if len(decoded) == 8 + 6 * BATCH:  # Eight are decoded to open the models with.
            far_ahead.set()
        return image

    def hold(batch):
        waiting.append(1)
        sizes.append(len(batch.ids))
        assert released.wait(30)

    def release():
        far_ahead.wait(20)
        time.sleep(0.2)  # Time enough for a feed without bounds to give itself away.
        at_release.extend((len(decoded), len(waiting)))
        released.set()

    register_op("count")(lambda: count)
    threading.Thread(target=release).start()
    records = score([Device(0, hold), Device(1, hold)], world, f"{PREPROCESS}|count")
    assert 8 + 6 * BATCH <= at_release[0] < 60
    assert at_release[1] == BATCHES_ON_DEVICE
    assert sorted(sizes) == [2, 2] + [BATCH] * 58
    on_cpu = score([world.reference, world.candidate], world)
    assert records.ids == on_cpu.ids
    np.testing.assert_array_equal(records.predictions, on_cpu.predictions)


def test_a_device_that_fails_ends_the_run_and_its_threads(world):
    def fail(batch):
        raise EvalError("out of GPU memory")

    threads = set(threading.enumerate())
    with pytest.raises(EvalError, match="out of GPU memory"):
        score([Device(0, lambda batch: None), Device(1, fail)], world)
    assert set(threading.enumerate()) <= threads


@pytest.fixture
def always_crowded(monkeypatch):
    monkeypatch.setattr(decoding, "CROWDED_SECONDS", 0)


def with_process_id(transform):
    def noting(image):
        if image == b"refused":
            raise EvalError("the op does not fit")
        print("noise")
        return [*transform(image), np.array(os.getpid())]

    return noting


def worker_of(decoder, image):
    deadline = time.monotonic() + 120
    while (process := int(decoder.decode([image])[0][-1])) == os.getpid():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return psutil.Process(process)


@pytest.mark.usefixtures("always_crowded")
def test_a_worker_gives_the_same_pixels_and_errors_and_may_be_lost(world):
    transform = image_transform(resolve_preprocessing("imagenet|flip_lr"), seed=3)
    images = [path.read_bytes() for path in sorted(world.data.glob("0/*"))]
    with closing(ImageDecoder(with_process_id(transform), portable=True)) as decoder:
        worker = worker_of(decoder, images[0])
        with pytest.raises(EvalError, match="does not fit"):
            decoder.decode([b"refused"])
        for process in (worker.pid, os.getpid()):
            invalid, *made = decoder.decode([b"<html>", *images])
            assert isinstance(invalid, InvalidImageError)
            assert [int(each[1]) for each in made] == [process] * len(images)
            np.testing.assert_array_equal([each[0] for each in made], [transform(image)[0] for image in images])
            with suppress(psutil.NoSuchProcess):  # Windows keeps no trace of a process that has ended.
                worker.kill()
    assert not worker.is_running()


@pytest.mark.parametrize(("portable", "crowded_seconds"), [(False, 0), (True, decoding.CROWDED_SECONDS)])
def test_no_worker_starts_for_a_users_op_or_a_short_run(monkeypatch, portable, crowded_seconds):
    monkeypatch.setattr(decoding, "CROWDED_SECONDS", crowded_seconds)
    before = psutil.Process().children()
    with closing(ImageDecoder(lambda image: [np.zeros(1)], portable=portable)) as decoder:
        decoder.decode([b""])
        assert set(psutil.Process().children()) <= set(before)
