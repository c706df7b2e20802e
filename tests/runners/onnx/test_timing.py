"""What is measured and in which order. How long anything takes is the benchmarks' matter."""

import pytest

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import CPU
from olive_image_eval.options.runtime import LatencyOptions
from olive_image_eval.runners.onnx import stopwatch
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import Target
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.timing import ROUNDS, time_models
from tests.runners.onnx import models

IMAGES = models.images(3)
BRIEF = LatencyOptions(latency_seconds=1e-6, latency_batch_size=4)


@pytest.fixture
def model(tmp_path):
    def make(batch, **target):
        return OnnxModel(inspect_model(models.conv_net(tmp_path / f"{batch}.onnx", batch)), Target(**target))

    return make


def timed(*listed, options=BRIEF, threads=1):
    return time_models(listed, [IMAGES] * len(listed), options, threads)


def test_every_model_gets_every_round_however_short_the_time(model):
    timings = timed(model(1), model("n"), model(2), threads=2)
    assert [(each.provider, each.batch_size, each.threads) for each in timings] == [
        (CPU, size, 2) for size in (1, 4, 2)
    ]
    for each in timings:
        assert len(each.blocks_ms) == ROUNDS
        assert all(len(block) >= 2 and min(block) > 0 for block in each.blocks_ms)


def test_the_runs_of_a_fast_model_are_bounded(model):
    (only,) = timed(model(1), options=LatencyOptions(latency_seconds=600))
    assert all(500 <= len(block) < 600 for block in only.blocks_ms)


def test_each_round_has_fresh_sessions_in_another_order(model, monkeypatch):
    opened, real = [], stopwatch.open_session
    monkeypatch.setattr(stopwatch, "open_session", lambda file, *rest: opened.append(file) or real(file, *rest))
    first, second = model(1), model(2)
    timed(first, second)
    assert opened == [second.file, first.file, first.file, second.file] * (ROUNDS // 2)


def test_the_reference_takes_the_fixed_batch_of_the_candidates(model):
    assert [each.batch_size for each in timed(model("n"), model(2))] == [2, 2]


def test_a_missing_provider_is_not_timed_on_the_cpu(model):
    with pytest.raises(EvalError, match="not available"):
        timed(model(1), model(1, provider="Absent", device=None))


def test_a_reference_that_fails_beside_the_candidates_is_not_timed_elsewhere(model, monkeypatch):
    reference, real = model("n"), stopwatch.open_session

    def refusing(file, target, *rest):
        if file is reference.file and target.session_options:
            raise EvalError("an option is misspelt")
        return real(file, target, *rest)

    monkeypatch.setattr(stopwatch, "open_session", refusing)
    with pytest.raises(EvalError, match="misspelt"):
        timed(reference, model(1, session_options={"a.b": "1"}))


def test_the_reference_may_have_inputs_of_its_own(model, tmp_path):
    larger = OnnxModel(inspect_model(models.conv_net(tmp_path / "larger.onnx", 1, size=16)))
    timings = time_models([larger, model(1)], [models.images(2, size=16), IMAGES], BRIEF, 1)
    assert [len(each.blocks_ms) for each in timings] == [ROUNDS] * 2
