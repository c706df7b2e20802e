"""How often the rules on classes, slices and labels err, by seeded simulation. Run with -s to see the rates."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from olive_image_eval.api.gate import gate
from olive_image_eval.facts import TaskFacts
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.rates import EXACT_SHARE, Rate
from olive_image_eval.gate.subgroups import Subgroup, check_subgroups
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS
from olive_image_eval.tasks.binary.scores import read_scores
from olive_image_eval.tasks.classification.judge import RELATIVE_ACCURACY, TOP1, TOP1_DROP
from tests.report.runs import build

RUNS = 4000


def evidence(labels):
    rows = np.arange(len(labels))
    return Evidence(None, None, True, labels[:, None], "interval", rows, rows < 0, {})


def share_that(verdict, judge, draws):
    return sum(count for cells, count in Counter(map(tuple, draws.tolist())).items() if judge(cells) == verdict) / len(
        draws
    )


@pytest.mark.parametrize("option", ["class", "slice"])
@pytest.mark.parametrize("images", [1, 5, 50, 300])
def test_a_group_on_its_limit_rarely_passes(option, images):
    """Alone, which is the worst case: with 10 or 1,000 groups, the others must pass too."""
    labelled, rates = evidence(np.zeros(1, np.int32)), {}
    # The limits just above those that a flawless group can keep are where an interval is weakest.
    for limit in (0.01, 0.052, 0.06, 0.1, 0.25, 0.36, 0.46, 0.74, 0.96):

        @cache
        def judge(cells, limit=limit):
            return check_subgroups(
                option, limit, [Subgroup((None, 0), "a", Outcomes(*cells), Outcomes(*cells))], labelled
            ).verdict

        for gained in (0, 0.015):
            shares = [1 - limit - 2 * gained, limit + gained, gained, 0]
            rates[limit, gained] = share_that("pass", judge, np.random.default_rng(1).multinomial(images, shares, RUNS))
    print(f"{option} on {images} images: at most {max(rates.values()):.1%} false passes")
    assert max(rates.values()) <= 0.08


@pytest.mark.parametrize("images", [1, 5, 50, 300])
def test_a_recall_on_its_limit_rarely_passes(images):
    """Exactly, since a simulation of a rate just under 5% would cross it by luck."""
    from scipy.stats import binom

    recall, rates = Rate(TOP1.metric, EXACT_SHARE, "top1"), []
    for limit in (0.04, 0.5, 0.54, 0.9, 0.94, 0.95, 0.99):
        passing = [
            k for k in range(images + 1) if recall.decide(limit, Outcomes(k, 0, 0, images - k), "interval") == "pass"
        ]
        rates.append(binom.pmf(passing, images, limit).sum())
    print(f"min_recall on {images} images: at most {max(rates):.1%} false passes")
    assert max(rates) <= 0.05


def healthy_answers(rng, classes, per_class):
    """The reference is right on 80%. It takes some classes for a neighbour mostly, mutually or always."""
    labels = np.repeat(np.arange(classes), per_class).astype(np.int32)
    right = np.full(classes, 0.8)
    right[[0, 2, 3, 4]] = 0.3, 0.35, 0.35, 0
    rival = np.where(rng.random(len(labels)) < 0.6, labels ^ 1, rng.integers(classes, size=len(labels)))
    rival = np.where(labels < 5, labels ^ 1, rival)
    before = np.where(rng.random(len(labels)) < right[labels], labels, rival)
    # 8% of the answers are drawn again, and the candidate is half a point worse.
    again = np.where(rng.random(len(labels)) < right[labels] * 0.92, labels, rival)
    return labels, before, np.where(rng.random(len(labels)) < 0.08, again, before)


def healthy_run(template, rng, classes, per_class, labelled, frames):
    """Each picture has `frames` frames, which get the same answers, and lies in one of four slices."""
    labels, *answers = (np.repeat(each, frames) for each in healthy_answers(rng, classes, per_class))
    clips = np.arange(len(labels)) // frames
    predictions = [each.copy() for each in template.predictions]
    for records, answer in zip(predictions, answers, strict=True):
        records["top_k"] = (answer[:, None] + np.arange(5)) % classes
    labels = np.where(rng.random(len(labels))[clips] < labelled, labels, NO_CLASS).astype(np.int32)[:, None]
    columns = {"clip": clips, "site": rng.integers(4, size=len(clips))[clips]}
    columns = {name: values.astype(str).astype(object) for name, values in columns.items()}
    return replace(template, labels=labels, predictions=predictions, columns=columns)


@pytest.mark.heavy
@pytest.mark.parametrize("effort", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_all_default_guards_and_doubts_together_rarely_stop_a_healthy_model(effort):
    """The limits are so wide that only a guard or a doubt can stop the model."""
    rng, stops, total = np.random.default_rng(2), Counter(), 0
    for classes, per_class, runs in ((10, 5, 30), (10, 50, 30), (100, 5, 15), (1000, 1, 3), (1000, 5, 2)):
        for labelled, frames in ((1, 1), (0.5, 1), (0, 1), (1, 3)):
            template = build([(0, 0)], images=classes * per_class * frames, classes=classes, timed=False)
            limit = {"max_drop": "100%"} if labelled else {"min_agreement": "50%"}
            limits = Limits.parse({"slice_by": ["site"], "group_by": "clip", **limit})
            for _ in range(runs * effort):
                report = gate(healthy_run(template, rng, classes, per_class, labelled, frames), limits)
                total += 1
                if report.verdict != "pass":
                    stops[classes, per_class, labelled, frames, report.verdict, report.summary[:80]] += 1
    print(f"{stops.total()} of {total} healthy models were stopped: {dict(stops)}")
    assert stops.total() < total / 100


@pytest.mark.parametrize("effort", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_the_guards_rarely_stop_a_healthy_binary_model_at_many_sites(effort):
    """The reference finds 85% of the positives. 10% of the answers are drawn again, and a little worse."""
    rng, stops, total = np.random.default_rng(4), Counter(), 0
    limits = Limits.parse({"slice_by": ["site"], "group_by": "none", "max_drop": "100%"})
    for images, sites, positives in ((500, 4, 0.5), (500, 20, 0.3), (2000, 4, 0.03), (2000, 20, 0.1)):
        template = build([(0, 0)], images=images, classes=2, timed=False, task=TaskFacts(name="binary"))
        for _ in range(40 * effort):
            truth = rng.random(images) < positives
            right = np.where(truth, 0.85, 0.98)
            before, again = (truth == (rng.random(images) < right * share) for share in (1, 0.95))
            answers = before, np.where(rng.random(images) < 0.1, again, before)
            logits = [(6 * each - 3 + rng.random(images))[:, None] for each in answers]
            records = replace(
                template,
                labels=truth.astype(np.int32)[:, None],
                predictions=[read_scores(each, are_probabilities=False) for each in logits],
                columns={"site": rng.integers(sites, size=images).astype(str).astype(object)},
            )
            report, total = gate(records, limits), total + 1
            stops.update(each.name for each in report.candidates[0].checks if each.verdict != "pass")
    print(f"{stops.total()} of {total} healthy binary models were stopped: {dict(stops)}")
    assert stops.total() < total / 100


@pytest.mark.parametrize(
    ("rate", "limit", "cells", "verdict"),
    [(TOP1_DROP, 0.01, (400, 10, 10, 80), "pass"), (TOP1_DROP, 0.01, (383, 14, 5, 98), "fail"),
     (TOP1_DROP, 0.02, (190, 1, 0, 9), "pass"),
     (RELATIVE_ACCURACY, 0.98, (400, 10, 8, 82), "pass"),
     (TOP1, 0.78, (400, 0, 0, 100), "pass")],
)  # fmt: skip
def test_the_images_needed_settle_it_nine_times_in_ten(rate, limit, cells, verdict):
    needed = rate.images_needed(limit, Outcomes(*cells), "interval")
    draws = np.random.default_rng(3).multinomial(needed, np.array(cells) / sum(cells), 600)
    share = share_that(verdict, lambda drawn: rate.decide(limit, Outcomes(*drawn), "interval"), draws)
    print(f"{needed} images: {share:.1%}")
    assert 0.86 < share < 0.95
