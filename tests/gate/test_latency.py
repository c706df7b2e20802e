import math

import numpy as np
import pytest
from scipy import stats

from olive_image_eval.facts import Timing
from olive_image_eval.gate.latency import speedup, summarize_latency


def timing(blocks, batch_size=1, provider="CPUExecutionProvider"):
    return Timing(
        provider=provider, batch_size=batch_size, threads=2, startup_ms=5, blocks_ms=np.array(blocks).tolist()
    )


def test_median_and_throughput_ignore_a_stall():
    latency = summarize_latency(timing([[10, 10, 900], [10, 10, 10]], batch_size=4))
    assert (latency.median_ms, latency.images_per_second, latency.runs) == pytest.approx((10, 400, 6))
    assert (latency.low_ms, latency.high_ms) == pytest.approx((10, 10))


def test_a_fast_spell_with_many_runs_does_not_outvote_the_other_rounds():
    blocks = Timing(provider="p", batch_size=1, threads=1, startup_ms=1, blocks_ms=[[1] * 99, [8], [8]])
    assert summarize_latency(blocks).median_ms == pytest.approx(4)


@pytest.mark.parametrize(
    ("runs", "names"),
    [(98, ""), (100, "p90"), (200, "p90 p95"), (998, "p90 p95"), (1000, "p90 p95 p99"), (10000, "p90 p95 p99 p99.9")],
)
def test_a_percentile_needs_ten_runs_beyond_it(runs, names):
    percentiles = summarize_latency(timing(np.arange(1, runs + 1).reshape(2, -1))).percentiles_ms
    assert list(percentiles) == names.split()
    assert all(abs(value - float(name[1:]) * runs / 100) < 1 for name, value in percentiles.items())


@pytest.mark.parametrize("blocks", range(2, 12))
def test_the_interval_is_the_paired_t_interval(blocks):
    slow, fast = np.random.default_rng(blocks).lognormal([[2], [1]], 0.05, (2, blocks))
    found = speedup(timing(slow[:, None]), timing(fast[:, None]))
    expected = stats.ttest_rel(np.log(slow), np.log(fast)).confidence_interval(0.99)
    assert (found.low, found.high) == pytest.approx(np.exp(expected), rel=1e-3)


def test_a_slow_spell_that_hits_both_models_cancels():
    found = speedup(timing([[10], [30], [10]]), timing([[5], [15], [5]]))
    assert (found.low, found.estimate, found.high, found.cross_device) == pytest.approx((2, 2, 2, False))


def test_speedup_is_per_image_and_says_when_devices_differ():
    found = speedup(timing([[10], [10]]), timing([[20], [20]], batch_size=8, provider="QNNExecutionProvider"))
    assert (found.estimate, found.cross_device) == (pytest.approx(4), True)


def test_luck_per_session_does_not_fake_a_speedup():
    rng = np.random.default_rng(0)

    def lucky():
        return timing(np.exp(rng.normal(0, 0.05, (6, 1)) + rng.normal(0, 0.01, (6, 20))))

    found = [speedup(lucky(), lucky()) for _ in range(500)]
    assert sum(each.low <= 1 <= each.high for each in found) >= 485
    assert math.isclose(np.median([each.estimate for each in found]), 1, abs_tol=0.01)
