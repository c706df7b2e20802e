from statistics import NormalDist

import numpy as np
import pytest
from scipy import stats

from olive_image_eval.gate import sequential
from olive_image_eval.gate.intervals import Outcomes, drop_interval, ratio_interval, share_interval, sign_test
from olive_image_eval.tasks.classification.judge import RELATIVE_ACCURACY, TOP1, TOP1_DROP

MAX_DROP, MIN_RELATIVE, MIN_ACCURACY = TOP1_DROP, RELATIVE_ACCURACY, TOP1


@pytest.mark.parametrize(
    ("cells", "level", "low", "high", "digits"),
    [
        ((4, 9, 3, 16), 0.95, -0.027, 0.390, 3),
        ((43, 0, 1, 0), 0.90, -0.096, 0.037, 3),
        ((1, 1, 7, 12), 0.95, -0.517, -0.026, 3),
        ((59, 6, 16, 80), 0.95, -0.1240, -0.0054, 4),
        ((0, 3, 0, 0), 0.95, -0.1230, 1, 4),
    ],
)
def test_tango_interval_reproduces_published_values(cells, level, low, high, digits):
    interval = drop_interval(Outcomes(*cells), z=NormalDist().inv_cdf(0.5 + level / 2))
    assert (round(interval.low, digits), round(interval.high, digits)) == (low, high)


@pytest.mark.parametrize(("right", "total"), [(0, 10), (7, 10), (10, 10), (397, 500)])
def test_share_interval_is_wilsons(right, total):
    expected = stats.binomtest(right, total).proportion_ci(0.90, method="wilson")
    interval = share_interval(Outcomes(right, 0, 0, total - right))
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("lost", "gained"), [(16, 6), (3, 0), (0, 3), (700, 640)])
def test_sign_test_is_the_exact_binomial(lost, gained):
    assert sign_test(lost, gained) == pytest.approx(stats.binomtest(lost, lost + gained, alternative="greater").pvalue)


def test_ratio_and_drop_agree_on_whether_there_is_a_loss():
    for lost in range(5, 30):
        outcomes = Outcomes(400, lost, 5, 80)
        assert (ratio_interval(outcomes).high < 1) == (drop_interval(outcomes).low > 0)


def test_identical_models_need_268_images_at_one_point():
    assert MAX_DROP.decide(0.01, Outcomes(267, 0, 0, 0), "interval") == "inconclusive"
    assert MAX_DROP.decide(0.01, Outcomes(268, 0, 0, 0), "interval") == "pass"
    assert MAX_DROP.images_needed(0.01, Outcomes(80, 0, 0, 20), "interval") == 268


def test_no_number_of_images_settles_an_estimate_on_the_limit():
    assert MAX_DROP.images_needed(0.01, Outcomes(400, 10, 5, 85), "interval") is None


def test_point_rule_keeps_a_limit_that_is_met_exactly():
    assert MAX_DROP.decide(0.01, Outcomes(400, 10, 5, 85), "point") == "pass"
    assert MIN_RELATIVE.decide(0.99, Outcomes(99, 1, 0, 20), "point") == "pass"
    assert MAX_DROP.decide(0.01, Outcomes(400, 11, 5, 84), "point") == "fail"


def cell_shares(drop, changing=0.04, accuracy=0.8):
    lost, gained = (changing + drop) / 2, (changing - drop) / 2
    return [accuracy - lost, lost, gained, 1 - accuracy - gained]


@pytest.mark.parametrize("images", [270, 1000, 5000])
@pytest.mark.parametrize(("kind", "limit"), [(MAX_DROP, 0.01), (MIN_RELATIVE, 0.79 / 0.8), (MIN_ACCURACY, 0.79)])
def test_a_model_on_the_limit_rarely_passes_or_fails(kind, limit, images):
    draws = np.random.default_rng(1).multinomial(images, cell_shares(0.01), size=2000)
    verdicts = [kind.decide(limit, Outcomes(*cells), "interval") for cells in draws.tolist()]
    assert 0.03 < verdicts.count("pass") / len(draws) < 0.07
    assert 0.03 < verdicts.count("fail") / len(draws) < 0.07


def stop_times(drop, runs, images=50_000):
    """The image count and verdict at the first look that settles a 1-point limit, for each simulated run."""
    looks = np.random.default_rng(2).multinomial(25, cell_shares(drop), size=(runs, images // 25)).cumsum(axis=1)
    margins = np.array([0.01, -0.99, 1.01, 0.01])
    stops = []
    for counts in looks:
        # Computing an interval at every look would take minutes, so only looks at which a bet is near winning get one.
        stakes = np.array(sequential.STAKES)[:, None]
        growth = np.log1p(np.concatenate([stakes * margins / 0.99, stakes * -margins / 1.01]))
        wealth = np.exp(np.minimum(counts @ growth.T, 50)).reshape(len(counts), 2, -1).mean(axis=2)
        promising = counts[wealth.max(axis=1) >= 19]
        verdicts = ((sum(cells), sequential_verdict(cells)) for cells in promising.tolist())
        stops.append(next((stop for stop in verdicts if stop[1] != "inconclusive"), (images, "inconclusive")))
    return stops


def sequential_verdict(cells):
    return MAX_DROP.decide(0.01, Outcomes(*cells), "anytime")


def test_early_stopping_rarely_passes_a_model_on_the_limit():
    verdicts = [verdict for _, verdict in stop_times(0.01, runs=1000)]
    print(f"passed {verdicts.count('pass')} and failed {verdicts.count('fail')} of 1000")
    assert verdicts.count("pass") <= 50
    assert verdicts.count("fail") <= 50


@pytest.mark.parametrize(("drop", "verdict", "most"), [(0, "pass", 3000), (0.04, "fail", 500)])
def test_early_stopping_settles_clear_cases_soon(drop, verdict, most):
    stops = stop_times(drop, runs=200)
    print(f"median {np.median([images for images, _ in stops])}")
    assert np.median([images for images, _ in stops]) <= most
    assert sum(found == verdict for _, found in stops) >= 198


@pytest.mark.parametrize("cells", [(400, 14, 7, 79), (0, 3, 0, 0), (5, 0, 0, 0), (0, 0, 0, 5), (0, 0, 5, 0)])
def test_anytime_intervals_are_wider_than_fixed_ones(cells):
    pairs = [
        (sequential.drop_interval, drop_interval),
        (sequential.share_interval, share_interval),
        (sequential.ratio_interval, ratio_interval),
    ]
    for anytime, fixed in pairs:
        wide, narrow = anytime(Outcomes(*cells)), fixed(Outcomes(*cells))
        assert wide.low <= narrow.low <= wide.estimate == narrow.estimate <= narrow.high <= wide.high
