"""A candidate whose true figure sits on the limit passes at most 5% of the time, or 8% by an asymptotic interval.

Each simulation draws its samples from a population, whose own figure is the limit. The damage is either spread over
all images, or falls on a few that a sample may miss.
"""

from types import SimpleNamespace

import numpy as np
import pytest

from olive_image_eval.facts import Output
from olive_image_eval.gate.limits import DROP
from olive_image_eval.records import NONE_APPLIES
from olive_image_eval.tasks import TASKS, binary, label_sets, neighbours, vectors
from olive_image_eval.tasks.estimates import Figure, check_estimate
from olive_image_eval.tasks.likeness import Likeness
from olive_image_eval.tasks.zero_shot import TextFeatures, ZeroShot
from tests.tasks import worlds
from tests.tasks.worlds import evidence_of, noisy

POPULATION, SAMPLE, TRIALS = 20_000, 400, 300
DAMAGE = {
    "spread": lambda values: noisy(values, 0.4),
    "rare": lambda values: np.where(np.random.default_rng(7).random((len(values), 1)) < 0.015, -values, values),
}
damages = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


def run_with(outputs):
    return SimpleNamespace(labels=SimpleNamespace(num_outputs=outputs, subset=None))


def records_of(task, before, after):
    return map(task.reader(Output("y", before.shape[1:], "float32")), (before, after))


def false_passes(intervals, reference, candidate, labels):
    """For each of the intervals of a loss that `intervals` gives."""
    limits = [each.estimate for each in intervals(evidence_of(reference, candidate, labels))]
    samples = np.random.default_rng(0).integers(len(labels), size=(TRIALS, SAMPLE))
    found = [intervals(evidence_of(reference[rows], candidate[rows], labels[rows])) for rows in samples]
    rates = (np.array([[each.high for each in sample] for sample in found]) <= limits).mean(axis=0)
    assert min(limits) > 0
    print("false passes:", rates)
    return rates


@damages
def test_binary(damage):
    (truth, before), task = worlds.binary(POPULATION, 0.3, apart=1.2), TASKS["binary"](None)

    def intervals(evidence):
        areas = [binary.auc_of(each, evidence) for each in (evidence.reference, evidence.candidate)]
        return DROP.interval(task.outcomes("top1", evidence), "interval"), areas[0].drop_to(areas[1]).interval()

    assert max(false_passes(intervals, *records_of(task, before, damage(before)), truth)) <= 0.08


@damages
def test_multilabel(damage):
    truth, before = worlds.multilabel(POPULATION, 3, np.array([0.08, 0.2, 0.5]), apart=1.5)

    def intervals(evidence):
        sets = label_sets.as_sets(evidence.labels, 3)
        first, second = (label_sets.score(each, sets, evidence) for each in (evidence.reference, evidence.candidate))
        return first.map.drop_to(second.map).interval(), first.f1.drop_to(second.f1).interval()

    records = records_of(TASKS["multilabel"](run_with(3)), before, damage(before))
    assert max(false_passes(intervals, *records, np.where(truth, np.arange(3), NONE_APPLIES))) <= 0.08


@damages
def test_zero_shot(damage):
    truth, before = worlds.clustered(POPULATION, size=4)
    task = ZeroShot(run_with(6), TextFeatures(np.array([before[truth == at].mean(axis=0) for at in range(6)])))

    def intervals(evidence):
        return [DROP.interval(task.outcomes("top1", evidence), "interval")]

    assert max(false_passes(intervals, *records_of(task, before, damage(before)), truth)) <= 0.08


@damages
def test_embedding(damage, monkeypatch):
    """The claim is about more images against this gallery, so every sample has the same one."""
    truth, before = worlds.clustered(POPULATION, size=4)
    reference, candidate = map(vectors.read_vectors, (before, damage(before)))
    known = np.arange(120)
    monkeypatch.setattr(neighbours.Gallery, "of", lambda content, _: neighbours.Gallery(known, content >= len(known)))

    def intervals(sample):
        each = vectors.cosines(sample.reference, sample.candidate)
        cosine = Figure.mean(each, sample.weights(), sample).estimate().interval()
        whole = (reference, candidate, truth[:, None]), (sample.reference, sample.candidate, sample.labels)
        likeness = Likeness(evidence_of(*(np.concatenate([a[known], b]) for a, b in zip(*whole, strict=True))))
        losses = [
            SimpleNamespace(estimate=1 - x.estimate, high=1 - x.low) for x in (cosine, likeness.overlap().interval())
        ]
        return *losses, DROP.interval(likeness.marks.outcomes(), "interval")

    assert max(false_passes(intervals, reference, candidate, truth)) <= 0.08


def test_the_images_that_are_asked_for_settle_a_limit_9_times_in_10():
    def checked(values):
        evidence = evidence_of(values, values)
        mean = Figure.mean(values, evidence.weights(), evidence).estimate()
        return check_estimate("min_cosine", "Mean cosine", 0.79, mean, evidence)

    random = np.random.default_rng(0)
    population = random.uniform(0.6, 1, 300)
    needed = checked(population + 0.8 - population.mean()).images_needed
    samples = random.choice(population + 0.8 - population.mean(), (200, needed))
    assert 0.85 <= np.mean([checked(each).verdict == "pass" for each in samples]) <= 0.96
