"""What is measured and in which order. How long anything takes is the benchmarks' matter."""

import pytest

from olive_image_eval.errors import EvalError
from olive_image_eval.options.runtime import LatencyOptions
from olive_image_eval.runners.onnx import timing
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import CPU, Target
from tests.runners.onnx import models

IMAGES = models.images(3)
BRIEF = LatencyOptions(latency_seconds=1e-6, latency_batch_size=4)


@pytest.fixture
def model(tmp_path):
    return lambda batch: inspect_model(models.conv_net(tmp_path / f"{batch}.onnx", batch))


def test_every_model_gets_every_round_however_short_the_time(model):
    timings = timing.time_models([(model("n"), Target()), (model(2), Target())], IMAGES, BRIEF, threads=2)
    assert [(each.provider, each.batch_size, each.threads) for each in timings] == [(CPU, 4, 2), (CPU, 2, 2)]
    for each in timings:
        assert len(each.blocks_ms) == timing.ROUNDS
        assert all(len(block) >= 2 and min(block) > 0 for block in each.blocks_ms)


def test_the_runs_of_a_fast_model_are_bounded(model):
    (only,) = timing.time_models([(model(1), Target())], IMAGES, LatencyOptions(latency_seconds=600), threads=1)
    assert all(500 <= len(block) < 600 for block in only.blocks_ms)


def test_each_round_has_fresh_sessions_in_another_order(model, monkeypatch):
    opened, open_session = [], timing.open_session
    monkeypatch.setattr(timing, "open_session", lambda file, *rest: opened.append(file) or open_session(file, *rest))
    first, second = model(1), model(2)
    timing.time_comparison(first, Target(), [second], Target(), IMAGES, BRIEF, threads=1)
    assert opened == [first, second, second, first] * (timing.ROUNDS // 2)


def test_the_reference_takes_the_fixed_batch_of_the_candidates(model):
    timings = timing.time_comparison(model("n"), Target(), [model(2)], Target(), IMAGES, BRIEF, threads=1)
    assert [each.batch_size for each in timings] == [2, 2]


def test_a_missing_provider_is_not_timed_on_the_cpu(model):
    with pytest.raises(EvalError, match="not available"):
        timing.time_comparison(model(1), Target(), [model(1)], Target("Absent", None), IMAGES, BRIEF, threads=1)


def test_a_reference_that_fails_beside_the_candidates_is_not_timed_elsewhere(model, monkeypatch):
    reference, candidates, open_session = model("n"), Target(session_options={"a.b": "1"}), timing.open_session

    def refusing(file, target, *rest):
        if file is reference and target.session_options:
            raise EvalError("an option is misspelt")
        return open_session(file, target, *rest)

    monkeypatch.setattr(timing, "open_session", refusing)
    with pytest.raises(EvalError, match="misspelt"):
        timing.time_comparison(reference, Target(), [model(1)], candidates, IMAGES, BRIEF, threads=1)


def test_the_reference_may_have_inputs_of_its_own(model, tmp_path):
    larger, own = inspect_model(models.conv_net(tmp_path / "larger.onnx", 1, size=16)), models.images(2, size=16)
    timings = timing.time_comparison(
        larger, Target(), [model(1)], Target(), IMAGES, BRIEF, threads=1, reference_images=own
    )
    assert [len(each.blocks_ms) for each in timings] == [timing.ROUNDS] * 2
