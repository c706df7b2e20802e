import math
import re
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olive_image_eval.report import charts, overview, scatter
from olive_image_eval.report.trials import explain_choice
from tests.report.runs import build, judged, shape


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(-(10**6), 10**6).map(lambda n: n / 10**4), min_size=1, max_size=5))
def test_an_axis_holds_its_values_and_two_to_five_ticks(values):
    axis = charts.Axis.around(values, 100, "%")
    assert all(-1e-6 <= axis.share(value) <= 1 + 1e-6 for value in values + axis.ticks)
    assert 2 <= len(axis.ticks) <= 5
    assert len(set(map(axis.label, axis.ticks))) == len(axis.ticks)


def test_only_checks_with_an_interval_are_drawn():
    checks = shape("every limit")[0].candidates[0].checks
    assert {check.name for check in checks if not charts.check_axis(check)} == {"max_fallback", "max_size_mb"}


def test_without_labels_agreement_stands_in_for_accuracy():
    plot = scatter.trade_offs(shape("no labels")[0])[0]
    assert plot.title.startswith("Agreement")
    assert [dot.y.estimate for dot in plot.dots] == [1, 0.958]


def test_a_histogram_peaks_at_its_latency_despite_a_stalled_run():
    records = build()
    records.facts.models[0].timing.blocks_ms = [[20.0] * 15] * 11 + [[20.0] * 14 + [9000.0]]
    histograms = charts.latency_histograms(judged(records)[0])
    assert histograms.axis.high < 45
    assert histograms.beyond == 1
    [peak] = re.findall(r"V0\.000H([\d.]+)", histograms.outlines[0])
    assert float(peak) == pytest.approx(histograms.axis.share(20), abs=1 / charts.HISTOGRAM_BINS)


@pytest.mark.parametrize("width", [270, 420, 900])
def test_models_of_one_size_and_accuracy_keep_their_badges_apart(width):
    _, by_size = scatter.trade_offs(judged(build([(2, 2)] * 6))[0])
    assert [dot.x for dot in by_size.dots] == [46.7, *[11.8] * 6]
    badges = [(by_size.x.share(dot.x) * width + dot.aside[0], dot.aside[1]) for dot in by_size.dots]
    assert min(math.dist(*pair) for pair in combinations(badges, 2)) >= 20


def test_every_measured_trial_is_drawn_against_latency_and_size():
    report = shape("tuned")[0].model_copy(deep=True)
    by_latency, by_size = scatter.trials(report)
    assert [(dot.name, dot.x, dot.y.estimate) for dot in by_latency.dots] == [
        ("float", report.reference.latency.median_ms, 0),
        ("int8", 11, -0.002),
        ("minmax", 9, 0.31),
        ("entropy", 11, 0),
    ]
    assert (by_size.limit, [dot.x for dot in by_size.dots]) == (0.01, [46.7, *[11.8] * 3])
    report.trials[0].drop = None
    assert [dot.y.estimate for dot in scatter.trials(report)[0].dots] == pytest.approx([0, 0.01, 0.4, 0.03])


def test_the_rule_of_tune_and_the_reason_for_its_winner_are_stated():
    report = shape("tuned")[0].model_copy(deep=True)
    assert "publish the fastest model that passes" in explain_choice(report)
    assert explain_choice(report).endswith("looks faster was ruled out: 'minmax' at 9.00 ms (dropped).")
    report.run.tuned = {"pick": "smallest"}
    assert explain_choice(report).endswith("'int8' at 11.8 MB won because it passed, and no trial was smaller.")
    report.picked = None
    assert "won" not in explain_choice(report)


def test_the_dot_on_a_roc_curve_is_where_the_threshold_puts_the_model():
    report, records = shape("binary")
    said, truth = records.predictions[1]["top_k"][:, 0], records.labels[:, 0]
    assert next(overview.view_of(report).charts(report, None)).dots[1] == pytest.approx(
        (said[truth == 0].mean(), said[truth == 1].mean())
    )
