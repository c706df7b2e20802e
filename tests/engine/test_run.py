import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olive_image_eval import EvalError, compare, evaluate, register_op, rejudge
from olive_image_eval.store.records_file import read_records
from tests.scripted import PREPROCESS, QUICK, make_world, rows, save_model


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return make_world(tmp_path_factory.mktemp("small"), both_right=30, lost=4, gained=1, both_wrong=2)


@settings(derandomize=True, database=None, deadline=None, max_examples=20)
@given(st.integers(1, 50), st.integers(1, 4), st.sampled_from(["n", 1, 5, 64]))
def test_each_image_is_scored_once_whatever_the_batches(small, batch_size, threads, model_batch):
    candidate = save_model(small.root / "batched.onnx", 1, batch=model_batch)
    options = {"batch_size": batch_size, "threads": threads, "no_cache": True, **QUICK}
    report = compare(small.reference, candidate, data=small.data, out=small.out, **options)
    files = sorted(path.relative_to(small.data).as_posix() for path in small.data.glob("*/*"))
    assert [row["id"] for row in rows(small.out)] == files * 2
    assert (report.reference.top1, report.candidates[0].lost, report.candidates[0].gained) == (34 / 37, 4, 1)


def test_an_image_is_decoded_once_for_all_models(small):
    seen = []

    @register_op
    def count_calls():
        return lambda sample: seen.append(1) or sample

    options = {"preprocess": f"{PREPROCESS}|count_calls", "no_latency": True, "no_cache": True}
    compare(small.reference, [small.candidate, small.twin], data=small.data, **options)
    assert len(seen) == 37 + 8  # Eight more, to open and time the models with.


def test_a_run_says_where_its_time_went(small):
    compare(small.reference, small.candidate, data=small.data, **QUICK)
    seconds = compare(small.reference, small.twin, data=small.data, **QUICK).run.seconds
    assert list(seconds) == ["reading", "decoding", "model float", "model twin"]
    assert [part for part, taken in seconds.items() if not taken] == ["model float"]  # It came from the cache.


@pytest.fixture
def spoiled(small, tmp_path):
    data = shutil.copytree(small.data, tmp_path / "data")
    (data / "0" / "00000.png").write_bytes(b"")
    (data / "3" / "00003.png").write_bytes(b"<html>")
    return data


def test_an_invalid_image_stops_the_run_and_is_named(small, spoiled):
    with pytest.raises(EvalError, match=r"0/00000\.png.*--skip-invalid"):
        compare(small.reference, small.candidate, data=spoiled, **QUICK)


@pytest.mark.parametrize("limit", [2, "2", "6%", 0.06])
def test_skipped_images_are_listed_and_left_out_for_every_model(small, spoiled, tmp_path, limit):
    out = tmp_path / "out"
    report = compare(small.reference, small.candidate, data=spoiled, out=out, skip_invalid=limit, **QUICK)
    assert (report.samples.evaluated, report.samples.skipped, report.candidates[0].lost) == (35, 2, 4)
    assert [image.id for image in report.run.data.skipped] == ["0/00000.png", "3/00003.png"]
    assert len(rows(out)) == 70


@pytest.mark.parametrize("limit", [0, 1, "5%"])
def test_too_many_invalid_images(small, spoiled, limit):
    with pytest.raises(EvalError, match="more than --skip-invalid"):
        compare(small.reference, small.candidate, data=spoiled, skip_invalid=limit, **QUICK)


def test_nothing_but_invalid_images_is_no_score(small, tmp_path):
    (tmp_path / "a.png").write_bytes(b"no")
    with pytest.raises(EvalError, match="Every image is invalid"):
        evaluate(small.reference, data=tmp_path, skip_invalid="100%", **QUICK)


def test_thumbnails_are_of_lost_images_and_can_be_switched_off(small):
    compare(small.reference, small.candidate, data=small.data, out=small.out, thumbnails=True, **QUICK)
    assert sorted(name[2:7] for name in read_records(small.out).thumbnails) == ["00030", "00031", "00032", "00033"]
    compare(small.reference, small.candidate, data=small.data, out=small.out, no_thumbnails=True, **QUICK)
    assert read_records(small.out).thumbnails == {}
    assert "data:image/jpeg" not in (small.out / "report.html").read_text()


def test_early_stop_ends_at_the_same_image_whatever_the_batches_and_threads(tmp_path):
    world = make_world(tmp_path, both_right=800, lost=100, both_wrong=100)
    stored = []
    for options in ({"batch_size": 1, "threads": 1}, {"batch_size": 37, "threads": 3}):
        report = compare(
            world.reference, world.candidate, data=world.data, out=world.out, early_stop=True, **QUICK, **options
        )
        stored.append(rows(world.out))
    assert stored[0] == stored[1]
    assert (report.verdict, report.method, report.samples.selected) == ("fail", "anytime", 1000)
    assert report.samples.evaluated <= 300
    assert report.candidates[0].drop.low < 0.1 < report.candidates[0].drop.high
    assert len(np.unique([row["label"] for row in stored[0][:25]])) > 4


def test_early_stop_does_not_fall_back_to_the_fixed_sample_test(tmp_path):
    world = make_world(tmp_path, both_right=300)
    assert compare(world.reference, world.twin, data=world.data, **QUICK).verdict == "pass"
    report = compare(world.reference, world.twin, data=world.data, out=world.out, early_stop=True, **QUICK)
    assert (report.verdict, report.samples.evaluated) == ("inconclusive", 300)
    assert rejudge(world.out).verdict == "inconclusive"
    with pytest.raises(EvalError, match="--early-stop"):
        rejudge(world.out, rule="point")
