"""Outputs that a user's own script saved, and Python callables."""

from functools import partial

import numpy as np
import pytest
from PIL import Image

from olive_image_eval import EvalError, compare, evaluate
from olive_image_eval.report.overview import method_note
from tests.scripted import PREPROCESS, QUICK, make_world, rows


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return make_world(tmp_path_factory.mktemp("world"), both_right=18, lost=5)


@pytest.fixture(scope="module")
def answers(world):
    """The candidate's, in an order that is not the data's."""
    files = sorted(world.data.glob("*/*.png"), reverse=True)
    ids = [file.relative_to(world.data).as_posix() for file in files]
    return np.array(ids), np.array([np.asarray(Image.open(file))[0, :, 1] for file in files], np.float32)


def int8(batch):
    return batch[:, 1, 0]


@pytest.mark.parametrize("text", [str, bytes])
def test_an_npz_in_any_order_serves_on_either_side(world, answers, tmp_path, text):
    np.savez(tmp_path / "board.npz", id=answers[0].astype(text), output=answers[1])
    assert compare(world.reference, tmp_path / "board.npz", data=world.data, **QUICK).candidates[0].lost == 5
    assert compare(tmp_path / "board.npz", world.reference, data=world.data, **QUICK).candidates[0].gained == 5
    assert evaluate(tmp_path / "board.npz", data=world.data, max_samples=16).samples.evaluated == 16


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (lambda ids, scores: {"id": ids[1:], "output": scores[1:]}, "lacks the ids"),
        (lambda ids, scores: {"id": [*ids, ids[0]], "output": [*scores, scores[0]]}, "repeats"),
        (lambda ids, scores: {"id": [*ids, "stray.png"], "output": [*scores, scores[0]]}, "data lacks: 'stray.png'"),
        (lambda ids, scores: {"id": ids, "output": scores.T}, "one row for each id"),
        (lambda ids, scores: {"id": ids, "output": scores.argmax(1)}, "no output"),
        (lambda ids, scores: {"id": ids.astype(object), "output": scores}, "Python objects"),
        (lambda ids, scores: {"ids": ids, "output": scores}, "needs the arrays"),
    ],
)
def test_a_faulty_npz_is_refused(world, answers, tmp_path, arrays, message):
    np.savez(tmp_path / "board.npz", **arrays(*answers))
    with pytest.raises(EvalError, match=message):
        compare(world.reference, tmp_path / "board.npz", data=world.data, **QUICK)


@pytest.mark.parametrize("suffix", [".png.raw", ".npy"])
def test_files_may_be_named_by_their_images(world, answers, tmp_path, suffix):
    for image, scores in zip(*answers, strict=True):
        (file := tmp_path / image.replace(".png", suffix)).parent.mkdir(exist_ok=True)
        np.save(file, scores.astype(np.uint8)[None]) if suffix == ".npy" else scores.tofile(file)
    assert compare(world.reference, tmp_path, data=world.data, **QUICK).candidates[0].lost == 5


@pytest.mark.parametrize(
    "asked",
    [{"provider": "cpu"}, {"device": "npu"}, {"max_size_mb": 9}, {"max_latency_ms": 9}, {"max_fallback": 0}],
    ids=str,
)
def test_what_was_not_observed_cannot_be_asked_for(world, answers, tmp_path, asked):
    np.savez(tmp_path / "board.npz", id=answers[0], output=answers[1])
    for candidate in (tmp_path / "board.npz", *([] if "max_latency_ms" in asked else [int8])):
        with pytest.raises(EvalError, match=next(iter(asked)).replace("_", "-")):
            compare(world.reference, candidate, data=world.data, preprocess=QUICK["preprocess"], **asked)


@pytest.mark.parametrize(
    "function",
    [
        int8,
        lambda x: int8(x).tolist(),
        lambda x: [int8(x)],
        lambda x: int8(x).squeeze(),
        lambda x: {"logits": int8(x), "x": x[:, 0, 0]},
    ],
)
def test_a_callable_gives_the_records_of_its_model(world, tmp_path, function):
    compare(world.reference, world.candidate, data=world.data, out=tmp_path / "direct", **QUICK)
    compare(world.reference, function, data=world.data, out=tmp_path / "called", **QUICK)
    direct, called = ([row | {"model": ""} for row in rows(tmp_path / name)] for name in ("direct", "called"))
    assert [{name: row[name] for name in direct[0]} for row in called] == direct


def test_callables_are_told_apart_and_never_cached(world):
    report = compare(lambda x: x[:, 0, 0], [lambda x: x[:, 1, 0], lambda x: x[:, 2, 0]], data=world.data, **QUICK)
    assert [each.lost for each in report.candidates] == [5, 0]
    assert [each.cached for each in report.run.models] == [0, 0, 0]


@pytest.mark.parametrize(
    ("options", "timed"),
    [
        ({}, [False, False]),
        ({"max_latency_ms": 1e6}, [False, True]),
        ({"pick": "fastest"}, [False, True]),
        ({"min_speedup": 0.001}, [True, True]),
        ({"latency_seconds": 0.001}, [True, True]),
        ({"latency_seconds": 0.001, "no_latency": True}, [False, False]),
    ],
    ids=str,
)
def test_a_callable_is_timed_only_if_an_option_needs_it(world, options, timed):
    calls = [0, 0]

    def counting(place, batch):
        calls[place] += 1
        assert batch.any()
        scores, batch[:] = int8(batch).copy(), 0
        return scores

    report = compare(partial(counting, 0), partial(counting, 1), data=world.data, preprocess=PREPROCESS, **options)
    assert [each.latency is not None for each in report.models()] == [count > 19 for count in calls] == timed
    assert ("A callable is timed with its Python code" in method_note(report)) == any(timed)


def test_a_speedup_of_a_file_over_a_callable_says_what_it_compares(world):
    report = compare(int8, world.candidate, data=world.data, preprocess=PREPROCESS, latency_seconds=0.001)
    assert "speedup_not_like_for_like" in [each.code for each in report.findings]


def test_a_callable_may_reuse_its_buffer(world):
    buffer = np.zeros((1, 8), np.float32)
    report = evaluate(lambda x: np.add(int8(x), 0, out=buffer), data=world.data, batch_size=1, **QUICK)
    assert report.reference.top1 == 18 / 23


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[0, 1, 0], "batch_size=1"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: None, "no output"),
        (7, "not int"),
    ],
)
def test_a_faulty_callable_is_refused(world, function, message):
    with pytest.raises(EvalError, match=message):
        evaluate(function, data=world.data, **QUICK)
