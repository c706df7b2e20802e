import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from olive_image_eval import EvalError, compare, evaluate, register_op
from olive_image_eval.api.output import read_report
from olive_image_eval.engine.cache import cache_size, trim_cache
from olive_image_eval.runners.onnx import model_file, runner
from tests.scripted import PREPROCESS, QUICK, make_world, rows, save_image, save_model


@pytest.fixture
def world(tmp_path):
    return make_world(tmp_path, both_right=60, lost=8, both_wrong=12)


@pytest.fixture
def cache():
    return Path(os.environ["OLIVE_IMAGE_EVAL_CACHE"])


def run(world, candidate=None, **options):
    options = {"data": world.data, "out": world.out, **QUICK, **options}
    report = compare(world.reference, candidate or world.candidate, **options)
    return [model.cached for model in report.run.models]


def test_only_what_is_new_is_scored(world):
    assert run(world, max_samples=30) == [0, 0]
    assert run(world) == [30, 30]
    mixed = rows(world.out)
    assert run(world) == [80, 80]
    assert run(world, world.twin) == [80, 0]
    assert run(world, no_cache=True) == [0, 0]
    assert rows(world.out) == mixed


@pytest.mark.parametrize(
    "change",
    [
        {"preprocess": "decode|value_range(0, 2)"},
        {"batch_size": 3},
        {"subset_argmax": True},
        {"session_options": {"session.x64quantprecision": "1"}},
    ],
)
def test_whatever_can_change_an_answer_misses(world, change):
    run(world)
    assert run(world, **change)[1] == 0


def test_the_seed_counts_only_for_random_preprocessing(world):
    run(world)
    assert run(world, seed=1) == [80, 80]
    run(world, preprocess=f"{PREPROCESS}|flip_lr")
    assert run(world, preprocess=f"{PREPROCESS}|flip_lr", seed=1) == [0, 0]


def test_what_a_custom_op_feeds_is_never_served_from_the_cache(world):
    """The op is edited between the runs, under one name: the second swaps the channels that the two models read."""
    for channels, lost in (([0, 1, 2], 8), ([1, 0, 2], 0)):
        register_op("edited")(lambda order=channels: lambda image: image[..., order])
        options = {"data": world.data, "preprocess": f"{PREPROCESS}|edited", "no_latency": True}
        report = compare(world.reference, world.candidate, **options)
        assert ([model.cached for model in report.run.models], report.candidates[0].lost) == ([0, 0], lost)


@pytest.mark.parametrize("external", [False, True])
def test_a_model_replaced_at_the_same_path_gives_a_new_result(world, external):
    for channel, accuracy in ((0, 68 / 80), (1, 60 / 80)):
        model = save_model(world.root / "model.onnx", channel, external=external)
        assert evaluate(model, data=world.data, **QUICK).reference.top1 == accuracy


def test_a_replaced_image_is_scored_again_and_labels_are_joined_afresh(world):
    run(world)
    save_image(world.data / "0" / "00000.png", (5, 5, 5), 0)
    shutil.move(world.data / "1" / "00001.png", world.data / "2")
    report = evaluate(world.reference, data=world.data, **QUICK)
    assert (report.run.models[0].cached, report.reference.top1) == (79, 66 / 80)


def test_a_damaged_entry_is_scored_again(world, cache):
    run(world)
    clean = rows(world.out)
    for path in cache.glob("*.sqlite"):
        with closing(sqlite3.connect(path)) as database, database:
            (first, _), (second, entry), (third, _) = database.execute("SELECT * FROM entries LIMIT 3").fetchall()
            changes = [(entry, first), (bytes([entry[0] ^ 1]) + entry[1:], second), (None, third)]
            database.executemany("UPDATE entries SET entry = ? WHERE image = ?", changes)
    assert run(world) == [77, 77]
    assert rows(world.out) == clean
    assert run(world) == [80, 80]


@pytest.mark.parametrize("damage", [lambda content: b"junk" * 999, lambda content: content[: len(content) // 2]])
def test_a_damaged_file_is_started_anew(world, cache, damage):
    run(world)
    clean = rows(world.out)
    for path in cache.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    run(world)
    assert rows(world.out) == clean
    assert run(world) == [80, 80]


def test_a_cache_that_cannot_be_written_costs_only_a_warning(world):
    report = compare(world.reference, world.candidate, data=world.data, cache_dir=world.reference / "x", **QUICK)
    assert report.candidates[0].lost == 8
    assert "cache_unusable" in {each.code for each in report.findings}


def test_the_cache_is_bounded_and_keeps_other_files(world, cache):
    (cache / "notes.txt").write_text("mine")
    run(world)
    two_models = cache_size(cache)
    run(world, world.twin, cache_size_mb=two_models * 1.2 / 1e6)
    assert run(world, world.twin) == [80, 80]
    assert cache_size(cache) <= two_models * 1.2
    trim_cache(cache, 0)
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]


@pytest.fixture
def work(monkeypatch):
    """Lists each parsing of a model and each session that is opened for scoring."""
    done = []
    for module, name in ((model_file, "_parse"), (runner, "open_session")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, f=real, **more: done.append(f.__name__) or f(*given, **more))
    return done


def test_a_model_is_parsed_once_and_opened_only_for_images_that_are_not_cached(world, work):
    cold = compare(world.reference, world.candidate, data=world.data, **QUICK)
    assert work == ["_parse", "_parse", "open_session", "open_session"]
    work.clear()
    again = compare(world.reference, world.candidate, data=world.data, **QUICK)
    assert work == []
    assert [each.replace(cached=0) for each in again.run.models] == cold.run.models
    assert (again.candidates, again.findings) == (cold.candidates, cold.findings)
    save_image(world.data / "7" / "new.png", (7, 0, 7), 999)
    assert compare(world.reference, world.candidate, data=world.data, **QUICK).candidates[0].lost == 9
    assert work == ["open_session"] * 2


@pytest.mark.parametrize("change", [{"no_cache": True}, {"session_options": {"enable_mem_pattern": "0"}}])
def test_without_the_cache_or_with_settings_of_its_own_a_model_is_always_opened(world, work, change):
    run(world, **change)
    work.clear()
    run(world, **change)
    assert "open_session" in work


def test_what_is_remembered_of_a_model_is_not_believed_once_it_is_altered(world, cache):
    run(world)
    clean = read_report(world.out).run.models
    for path in cache.glob("*.facts"):
        path.write_bytes(path.read_bytes().replace(b'"class_names":null', b'"class_names":["a"]'))
    assert run(world) == [80, 80]
    assert [each.replace(cached=0) for each in read_report(world.out).run.models] == clean


def test_a_model_that_opens_otherwise_than_remembered_stops_the_run_once(world, monkeypatch):
    run(world)
    save_image(world.data / "7" / "new.png", (7, 0, 7), 999)
    monkeypatch.setattr(runner, "_MAX_DEFAULT_BATCH", 5)
    with pytest.raises(EvalError, match="Run again"):
        run(world)
    assert run(world) == [0, 0]


def test_runs_can_share_the_cache_at_once(world):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: run(world, out=world.root / str(number)), range(4)))
    assert all(rows(world.root / str(number)) == rows(world.root / "0") for number in range(4))
    assert run(world) == [80, 80]


INTERRUPTED = """
import os, resource, signal, sys, time
from olive_image_eval import compare
from olive_image_eval.runners.onnx.runner import OnnxRunner
seen, run = set(), OnnxRunner.run

def tripping(self, batch, names):
    before, how = len(seen), os.environ["TRIP"]
    seen.update(batch.ids)
    if how and before < 200 <= len(seen):
        time.sleep(1.1)  # Past the interval at which the cache saves.
    if how and before < 500 <= len(seen):
        if how == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        else:
            os.kill(os.getpid(), getattr(signal, how))
    return run(self, batch, names)

OnnxRunner.run = tripping
signal.signal(signal.SIGINT, signal.default_int_handler)
*models, data, out = sys.argv[1:]
compare(*models, data=data, out=out, preprocess="decode|value_range(0, 1)", no_latency=True, batch_size=4, threads=1)
"""


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT", "full disk"])
def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, how):
    world = make_world(tmp_path, both_right=580, lost=8, both_wrong=12)
    script = world.root / "script.py"
    script.write_text(INTERRUPTED)
    command = [sys.executable, script, world.reference, world.candidate, world.data, world.out]
    run(world, no_cache=True, max_drop="50%")
    uninterrupted = rows(world.out)

    assert subprocess.run(command, env={**os.environ, "TRIP": how}, capture_output=True).returncode != 0
    # A full disk has no room for a report of the error, so there the earlier verdict is only removed.
    assert not (world.out / "report.json").exists() if how == "full disk" else read_report(world.out).verdict == "error"
    subprocess.run(command, env={**os.environ, "TRIP": ""}, check=True)
    assert 100 <= read_report(world.out).run.models[0].cached < 600
    assert rows(world.out) == uninterrupted
