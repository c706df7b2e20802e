"""The order of testing, and the error rate of the choice."""

import numpy as np
import pytest

from olive_image_eval.facts import Timing
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.options.tune import parse_duration
from olive_image_eval.tasks.classification.judge import TOP1_DROP
from olive_image_eval.tuning.sequence import Standing, last_to_pass, order_of_testing


def standing(name, distance, size, ms, noise=0.0):
    blocks = [[ms * (1 + noise * (-1) ** (at + len(name)))] for at in range(6)]
    timing = Timing(provider="cpu", batch_size=1, threads=1, startup_ms=0, blocks_ms=blocks)
    return Standing(name, distance, size, timing)


def names(models, goal):
    return [each.name for each in order_of_testing(models, goal)]


def test_the_closest_comes_first_and_each_further_one_is_better():
    models = [
        standing("fast", 0.3, 100, 5),
        standing("far and slow", 0.4, 50, 8),
        standing("close", 0.1, 400, 9),
        standing("between", 0.2, 100, 7),
    ]
    assert names(models, "fastest") == ["close", "between", "fast"]
    assert names(models, "smallest") == ["close", "between", "fast", "far and slow"]


def test_timing_decides_only_beyond_its_noise_and_ties_go_to_the_smaller():
    close = standing("a", 0.1, 100, 10, noise=0.1)
    assert names([close, standing("bb", 0.2, 100, 9.5, noise=0.1)], "fastest") == ["a"]
    assert names([close, standing("bb", 0.2, 50, 10.5, noise=0.1)], "fastest") == ["a", "bb"]
    assert names([close, standing("bb", 0.2, 98, 10.5, noise=0.1)], "fastest") == ["a"]
    assert names([close, standing("bb", 0.2, 50, 20, noise=0.1)], "fastest") == ["a"]
    assert names([close, standing("bb", 0.2, 200, 5, noise=0.1)], "fastest") == ["a", "bb"]


def test_nothing_after_the_first_failure_is_tested():
    tested = []
    assert last_to_pass([1, 2, 3, 4], lambda each: tested.append(each) or each != 3) == 2
    assert tested == [1, 2, 3]
    assert last_to_pass([1, 2], lambda each: each == 2) is None


@pytest.mark.heavy
def test_of_twenty_candidates_on_the_limit_one_is_published_in_at_most_one_run_of_twenty():
    """Each loses 4% of 500 images and gains 1%, under a limit of 3%. Each is faster than the closer ones."""
    rng, runs, images = np.random.default_rng(17), 2000, 500
    verdicts = {}

    def passes(counts):
        if counts not in verdicts:
            lost, gained = counts
            kinds = np.repeat([0, 1, 2, 3], [lost, gained, 400 - lost, 100 - gained])
            outcomes = Outcomes.count(np.isin(kinds, (0, 2)), np.isin(kinds, (1, 2)), np.ones(images))
            verdicts[counts] = TOP1_DROP.decide(0.03, outcomes, "interval") == "pass"
        return verdicts[counts]

    order = order_of_testing([standing(f"{at:02}", at, 100, 100 - 4 * at) for at in range(20)], "fastest")
    assert len(order) == 20
    published = first_to_pass = 0
    for _ in range(runs):
        drawn = rng.multinomial(images, [0.04, 0.01, 0.95], 20)[:, :2]
        results = {each.name: passes(tuple(counts)) for each, counts in zip(order, drawn.tolist(), strict=True)}
        published += last_to_pass([each.name for each in order], results.get) is not None
        first_to_pass += any(results.values())
    print(f"published in {published / runs:.1%} of runs; taking any that passes, in {first_to_pass / runs:.1%}")
    assert published / runs <= 0.05
    assert first_to_pass / runs > 0.4


@pytest.mark.parametrize(
    ("text", "seconds"), [("10m", 600), ("90", 90), ("1h30m", 5400), ("1.5 Min", 90), ("2 hours", 7200), ("45s", 45)]
)
def test_budgets(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "soon", "-5m", "10ms", "1h30", "1,5m", "1:30"])
def test_what_is_no_budget(text):
    with pytest.raises(ValueError, match="not a length of time"):
        parse_duration(text)
