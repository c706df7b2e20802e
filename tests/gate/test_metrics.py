from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics

from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.records import label_table
from olive_image_eval.tasks.classification.changes import calibration_error, describe_changes
from olive_image_eval.tasks.classification.doubts import near_chance
from olive_image_eval.tasks.classification.judge import ClassificationJudge
from olive_image_eval.tasks.classification.ranking import rank_scores

CLASSES = 12


@pytest.fixture(scope="module")
def noisy():
    rng = np.random.default_rng(0)
    truth = rng.integers(CLASSES, size=2000)
    before = (rng.normal(size=(2000, CLASSES)) + 2 * np.eye(CLASSES)[truth]).astype(np.float32)
    after = before + rng.normal(scale=0.5, size=before.shape).astype(np.float32)
    return truth, before, after


def evidence_of(reference, candidate, labels):
    rows = np.arange(len(labels))
    return Evidence(reference, candidate, True, labels, "interval", rows, rows < 0, {})


def changes_of(reference, candidate, labels):
    classes = ClassificationJudge(None, evidence_of(reference, candidate, labels), None).correctness.by_class(
        labels[:, 0], range(1000)
    )
    return describe_changes(reference, candidate, labels, classes)


def counted(reference, candidate, labels):
    evidence = evidence_of(reference, candidate, labels)
    return SimpleNamespace(
        **{name: ClassificationJudge(None, evidence, None).outcomes(name) for name in ("top1", "top5", "agreement")}
    )


def answering(answers, classes):
    return rank_scores(np.eye(classes, dtype=np.float32)[answers])


def test_accuracies_and_confusions_agree_with_scikit_learn(noisy):
    truth, before, after = noisy
    ranked = rank_scores(before), rank_scores(after), label_table(truth[:, None])
    counts = counted(*ranked)
    assert counts.top1.right_before / 2000 == metrics.accuracy_score(truth, before.argmax(1))
    assert counts.top5.right_after / 2000 == metrics.top_k_accuracy_score(truth, after, k=5)
    assert counts.agreement.right_after / 2000 == metrics.accuracy_score(before.argmax(1), after.argmax(1))

    changes = changes_of(*ranked)
    recall = metrics.recall_score(truth, after.argmax(1), average=None)
    for change in changes.classes:
        assert (change.reference_right - change.lost + change.gained) / change.images == recall[change.label]
    was_right = before.argmax(1) == truth
    confusions = metrics.confusion_matrix(truth[was_right], after.argmax(1)[was_right]) * (1 - np.eye(CLASSES))
    assert [each.images for each in changes.new_confusions] == sorted(confusions.flat, reverse=True)[:10]
    assert all(confusions[each.label, each.predicted] == each.images for each in changes.new_confusions)


def test_calibration_error_agrees_with_torchmetrics(noisy):
    import torch
    from torchmetrics.functional.classification import multiclass_calibration_error

    truth, logits, _ = noisy
    probabilities = torch.from_numpy(logits).softmax(1)
    expected = float(multiclass_calibration_error(probabilities, torch.from_numpy(truth), CLASSES, n_bins=15))
    for scores in (logits, probabilities.numpy()):
        assert calibration_error(rank_scores(scores), label_table(truth[:, None])) == pytest.approx(expected, abs=1e-5)


def test_ties_go_to_the_lowest_index_and_are_counted():
    predictions = rank_scores(np.array([[1, 5, 5, 1, 1, 1, 1], [0, 9, 1, 1, 1, 1, 1]], np.float32))
    assert predictions["top_k"].tolist() == [[1, 2, 0, 3, 4], [1, 2, 3, 4, 5]]
    assert predictions["tied"].tolist() == [True, False]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_no_number_is_never_right_and_never_agrees(value):
    broken = rank_scores(np.array([[value, 1, 0]] * 2, np.float32))
    counts = counted(broken, broken, label_table([[0], [1, 2]]))
    assert (counts.top5.right_after, counts.agreement.right_after) == (0, 0)


def test_any_of_several_labels_is_right_and_unlabelled_images_do_not_count():
    predictions = answering([0, 1, 2], 3)
    counts = counted(predictions, predictions, label_table([[2, 0], [0, 2], []]))
    assert (counts.top1.right_after, counts.top1.total, counts.agreement.total) == (1, 2, 3)


def test_a_subset_restricts_the_answers():
    predictions = rank_scores(np.array([[9, 1, 2, 3]], np.float32), subset=[2, 1])
    assert predictions["top_k"].tolist() == [[2, 1, -1, -1, -1]]
    assert predictions["probabilities"].sum() == pytest.approx(1)


def test_a_class_of_three_images_is_no_alarm_but_a_wiped_out_large_one_is():
    truth = np.array([*np.arange(100).repeat(3), *[100] * 30])
    after = np.where(np.isin(truth, [7, 100]), 0, truth)
    changes = changes_of(answering(truth, 101), answering(after, 101), label_table(truth[:, None]))
    assert [(each.label, each.lost, each.beyond_chance) for each in changes.classes] == [(100, 30, True), (7, 3, False)]


@pytest.mark.parametrize(
    ("truth", "answers", "classes", "doubted"),
    [
        (np.arange(500), np.where(np.arange(500) < 10, np.arange(500), 999), 1000, True),
        (np.arange(200) % 2, np.where(np.arange(200) < 110, np.arange(200), np.arange(200) + 1) % 2, 2, True),
        (np.array([0] * 190 + [1] * 10), np.zeros(200, int), 2, True),
        (np.arange(500), np.where(np.arange(500) < 100, np.arange(500), 999), 1000, False),
        (np.zeros(3, int), np.zeros(3, int), 1000, False),
        (np.arange(2), np.arange(2), 2, False),
    ],
)
def test_near_chance(truth, answers, classes, doubted):
    assert bool(near_chance(answering(answers, classes), label_table(truth[:, None]), classes)) == doubted
