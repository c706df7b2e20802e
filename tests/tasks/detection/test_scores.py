"""mAP is pycocotools', and each image's influence says how far leaving it out moves a figure."""

import numpy as np
import pytest

from olive_image_eval.data.targets import Boxes
from olive_image_eval.tasks.detection import matching
from olive_image_eval.tasks.detection.detections import Detections
from tests.tasks.detection.scenes import NOTHING, detector, pycocotools_of, scenes, scorecard_of


def on_a_grid(corners):
    """Many boxes are then equal, so that overlaps tie, and areas lie on the borders between sizes."""
    return (corners // 32 + [0, 0, 1, 1]).astype(np.float32) * 32


@pytest.mark.parametrize("case", ["plain", "ties", "crowded"])
def test_map_is_that_of_pycocotools_with_crowds_and_sizes(case, monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_AT_ONCE", 500)
    count, classes, objects, clutter = (4, 2, 60, 260) if case == "crowded" else (50, 12, 6, 12)
    truth = scenes(count, classes, objects, crowds=0.1)
    found = detector(truth, classes + 1, skill=0.5, clutter=clutter)
    if case == "ties":
        truth = [Boxes(on_a_grid(each.corners), each.classes, each.crowd) for each in truth]
        found = [Detections(on_a_grid(each.corners), each.scores.round(1), each.classes) for each in found]
    found[0] = NOTHING
    expected, card = pycocotools_of(found, truth, classes + 1)(), scorecard_of(found, truth)
    by_size = [card.score(size=size).ap.value for size in ("small", "medium", "large")]
    assert [card.score().ap.value, card.score().ap50, *by_size] == pytest.approx(expected.stats[[0, 1, 3, 4, 5]], 1e-12)
    by_class = [each.ap.value if (each := card.score(label=label)) else -1 for label in range(classes + 1)]
    assert by_class == pytest.approx(expected.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1)), 1e-12)


def test_precision_recall_and_f1_are_pooled_and_leave_out_crowds_and_difficult_objects():
    places = np.float32([[at * 20, 0, at * 20 + 10, 10] for at in range(6)])
    crowd, difficult = np.arange(5) == 3, np.arange(5) == 4
    truth = [Boxes(places[:5], np.int32([0, 0, 1, 0, 0]), crowd, difficult)]
    # A hit, its duplicate, one under the threshold, a wrong class, two for each ignored object, and a false alarm.
    at, classes = [0, 0, 1, 2, 3, 3, 4, 4, 5], [0] * 9
    found = [Detections(places[at], np.array([0.9, 0.8, 0.25, 0.7, 0.6, 0.6, 0.6, 0.6, 0.5]), np.array(classes))]
    scores = scorecard_of(found, truth).score()
    assert (scores.objects, scores.precision, scores.recall, scores.f1.value) == (3, 1 / 4, 1 / 3, 2 / 7)


def test_a_model_without_any_detection_scores_zero():
    scores = scorecard_of([NOTHING] * 5, scenes(5)).score()
    assert (scores.ap.value, scores.f1.value, scores.precision, scores.recall) == (0, 0, None, 0)


def test_copies_of_a_picture_count_once():
    truth = scenes(30)
    found, rows = detector(truth), [*range(30), 0, 0, 7]
    once = scorecard_of(found, truth).score()
    pasted = scorecard_of([found[at] for at in rows], [truth[at] for at in rows], content=np.array(rows)).score()
    for figure in ("ap", "f1"):
        expected = dict(getattr(once, figure).estimate().interval())
        assert dict(getattr(pasted, figure).estimate().interval()) == pytest.approx(expected, abs=1e-3)


def test_the_influences_are_what_leaving_an_image_out_does():
    truth = scenes(120)
    card = scorecard_of(detector(truth, skill=0.5, clutter=4), truth)
    whole, without = card.score(), [card.score(among=np.arange(120) != at) for at in range(120)]
    for figure in ("ap", "f1"):
        moved = getattr(whole, figure).value - np.array([getattr(each, figure).value for each in without])
        assert np.corrcoef(moved, getattr(whole, figure).by_image)[0, 1] > 0.9
        assert getattr(whole, figure).by_image.std() == pytest.approx(moved.std(), rel=0.15)
