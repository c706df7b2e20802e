"""A detector whose true drop sits on the limit passes in at most 8% of the samples, and a healthy one is not held up.

Each simulation draws its samples from a population, whose own drop is the limit. The damage is either noise on all
images, or the ruin of so few that a sample may hold none of them. `pytest -s` prints the rates.
"""

from dataclasses import replace

import numpy as np
import pytest

from olive_image_eval.tasks.detection.detections import Detections, as_targets
from tests.tasks.detection.scenes import NOTHING, SIDE, detector, noisy, records_of, scenes, scorecard

WORLDS = {
    "a strong model for 3 classes": (3, 1.2, {"skill": 3.5, "spread": 0.015}),
    "80 classes, as in COCO": (80, 7, {"skill": 0.3, "spread": 0.045, "clutter": 10}),
}


def world(name, images):
    classes, objects, model = WORLDS[name]
    truth = scenes(images, classes, objects)
    return as_targets(truth), detector(truth, classes, **model)


def drops(targets, reference, candidates):
    """Candidates x (mAP, F1)."""
    before, *others = (scorecard(each, targets).score() for each in (reference, *candidates))
    return [[before.ap_drop_to(each).interval(), before.f1_drop_to(each).interval()] for each in others]


def sampled(targets, reference, candidates, size, trials):
    """Returns the true drops, and the low and high ends that each sample gives for them."""
    true = np.array([[each.estimate for each in pair] for pair in drops(targets, reference, candidates)])
    samples = np.random.default_rng(0).integers(len(targets), size=(trials, size))
    found = [drops(targets[rows], reference[rows], [each[rows] for each in candidates]) for rows in samples]
    ends = np.array([[[(each.low, each.high) for each in pair] for pair in sample] for sample in found])
    return true, ends[..., 0], ends[..., 1]


def false_passes(name, population, sizes, trials):
    targets, found = world(name, population)
    reference, lots = records_of(found), np.random.default_rng(7).permutation(population) / population
    noise, silenced = records_of(noisy(found, 2)), records_of([NOTHING] * population)
    misplaced = records_of([replace(each, corners=each.corners + SIDE) for each in found])
    for size in sizes:
        # A sample holds 3, 2 and 4 ruined images on average, which is where an interval is most easily fooled.
        ruined = [reference.copy() for _ in range(3)]
        for records, ruin, count in zip(ruined, (silenced, misplaced, misplaced), (3, 2, 4), strict=True):
            records[lots < count / size] = ruin[lots < count / size]
        true, low, high = sampled(targets, reference, [noise, *ruined], size, trials)
        passes, fails = (high <= true).mean(axis=0), (low > true).mean(axis=0)
        print(f"\n{name}, {size} images: drops {true.round(4).tolist()}")
        print(f"  pass {passes.round(3).tolist()}\n  fail {fails.round(3).tolist()}")
        assert true.min() > 0
        yield passes.max()


def test_a_model_on_the_limit_seldom_passes():
    assert max(false_passes("a strong model for 3 classes", 1500, [100], trials=50)) <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize("name", WORLDS)
def test_a_model_on_the_limit_seldom_passes_at_any_size(name):
    assert max(false_passes(name, 15_000, [100, 300, 1000], trials=300)) <= 0.08


def test_a_drop_of_half_a_point_passes_a_limit_of_five_on_206_images():
    targets, found = world("80 classes, as in COCO", 1500)
    true, _, high = sampled(targets, records_of(found), [records_of(noisy(found, 1.1))], 206, trials=20)
    print(f"\nTrue drops {true}; upper ends of {high.mean(axis=0)} on average, and {high.max(axis=0)} at most")
    assert 0.003 < true[0, 0] < 0.01
    assert high.max() < 0.05


@pytest.mark.parametrize(("images", "passes"), [(500, False), (600, True)])
def test_two_flawless_models_need_about_550_images_for_one_point(images, passes):
    truth = scenes(images, classes=1, objects=1)
    records = records_of([Detections(each.corners, np.ones(1), each.classes) for each in truth])
    ((of_map, _),) = drops(as_targets(truth), records, [records])
    assert (of_map.high <= 0.01) == passes
