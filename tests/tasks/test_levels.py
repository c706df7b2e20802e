"""A candidate whose true figure sits on the limit passes at most 5% of the time, or 8% by an asymptotic interval.

Each simulation draws its samples from a population, whose own figure is the limit. The damage is either spread over
all images, or falls on a few that a sample may miss.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from olive_image_eval.gate.estimates import Influences
from olive_image_eval.gate.metric import check
from olive_image_eval.gate.rates import DROP
from olive_image_eval.records import NONE_APPLIES
from olive_image_eval.tasks.binary import scores as binary
from olive_image_eval.tasks.binary.judge import BinaryJudge
from olive_image_eval.tasks.classification.judge import ClassificationJudge
from olive_image_eval.tasks.embedding import neighbours, vectors
from olive_image_eval.tasks.embedding.judge import COSINE
from olive_image_eval.tasks.embedding.similarity import Similarity
from olive_image_eval.tasks.multilabel import label_sets
from olive_image_eval.tasks.multilabel import task as multilabel
from olive_image_eval.tasks.zero_shot.task import rank_by_texts
from olive_image_eval.tasks.zero_shot.text_features import TextFeatures
from tests.tasks import worlds
from tests.tasks.worlds import evidence_of, noisy

POPULATION, SAMPLE, TRIALS = 20_000, 400, 300
DAMAGE = {
    "spread": lambda values: noisy(values, 0.4),
    "rare": lambda values: np.where(np.random.default_rng(7).random((len(values), 1)) < 0.015, -values, values),
}
damages = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


def records_of(read, before, after, **arguments):
    return read(before, **arguments), read(after, **arguments)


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
    truth, before = worlds.binary(POPULATION, 0.3, apart=1.2)

    def intervals(evidence):
        first, second = (
            BinaryJudge(None, replace(evidence, candidate=each), None)
            for each in (evidence.reference, evidence.candidate)
        )
        return DROP.interval(second.outcomes("top1"), "interval"), first.auc.drop_to(second.auc).interval()

    records = records_of(binary.read_scores, before, damage(before), are_probabilities=False)
    assert max(false_passes(intervals, *records, truth)) <= 0.08


@damages
def test_multilabel(damage):
    truth, before = worlds.multilabel(POPULATION, 3, np.array([0.08, 0.2, 0.5]), apart=1.5)

    def intervals(evidence):
        sets = label_sets.as_sets(evidence.labels, 3)
        first, second = (label_sets.score(each, sets, evidence) for each in (evidence.reference, evidence.candidate))
        return first.map.drop_to(second.map).interval(), first.f1.drop_to(second.f1).interval()

    records = records_of(multilabel.read_scores, before, damage(before), are_probabilities=False)
    assert max(false_passes(intervals, *records, np.where(truth, np.arange(3), NONE_APPLIES))) <= 0.08


@damages
def test_zero_shot(damage):
    truth, before = worlds.clustered(POPULATION, size=4)
    texts = TextFeatures(neighbours.directions(np.array([before[truth == at].mean(axis=0) for at in range(6)])))

    def intervals(evidence):
        return [DROP.interval(ClassificationJudge(None, evidence, None).outcomes("top1"), "interval")]

    assert (
        max(
            false_passes(intervals, *records_of(rank_by_texts, before, damage(before), texts=texts, subset=None), truth)
        )
        <= 0.08
    )


@damages
def test_embedding(damage, monkeypatch):
    """The claim is about more images against this gallery, so every sample has the same one."""
    truth, before = worlds.clustered(POPULATION, size=4)
    reference, candidate = map(vectors.read_vectors, (before, damage(before)))
    known = np.arange(120)
    monkeypatch.setattr(
        neighbours.KnownImages, "of", lambda content, _: neighbours.KnownImages(known, content >= len(known))
    )

    def intervals(sample):
        each = vectors.cosines(sample.reference, sample.candidate)
        cosine = Influences.of_mean(each, sample.weights(), sample).estimate().interval()
        whole = (reference, candidate, truth[:, None]), (sample.reference, sample.candidate, sample.labels)
        likeness = Similarity(evidence_of(*(np.concatenate([a[known], b]) for a, b in zip(*whole, strict=True))))
        losses = [
            SimpleNamespace(estimate=1 - x.estimate, high=1 - x.low) for x in (cosine, likeness.overlap().interval())
        ]
        return *losses, DROP.interval(likeness.correctness.outcomes(), "interval")

    assert max(false_passes(intervals, reference, candidate, truth)) <= 0.08


def test_the_images_that_are_asked_for_settle_a_limit_9_times_in_10():
    def checked(values):
        evidence = evidence_of(values, values)
        mean = Influences.of_mean(values, evidence.weights(), evidence).estimate()
        return check(mean.as_metric(COSINE), 0.79, "interval")

    random = np.random.default_rng(0)
    population = random.uniform(0.6, 1, 300)
    needed = checked(population + 0.8 - population.mean()).images_needed
    samples = random.choice(population + 0.8 - population.mean(), (200, needed))
    assert 0.85 <= np.mean([checked(each).verdict == "pass" for each in samples]) <= 0.96
