"""The figures of each task are scikit-learn's, whichever way the run was made."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from olive_image_eval import EvalError, rejudge
from olive_image_eval.store.records_file import read_records
from olive_image_eval.tasks.curves import Curve
from olive_image_eval.tasks.embedding.neighbours import KnownImages
from olive_image_eval.tasks.embedding.vectors import FOLDING_ERROR, LONGEST, cosines, read_vectors
from tests.tasks.worlds import binary, clustered, columns_of, judge, multilabel, noisy, sigmoid

WORLDS = {"binary": binary(90, apart=1), "multilabel": multilabel(90, apart=1), "embedding": clustered(90)}


def figures(model):
    return model.model_dump(exclude={"name", "path", "size_mb", "placement", "checks"})


@pytest.mark.parametrize(
    ("form", "activation"),
    [
        (lambda z: z, None),
        (lambda z: z[:, 0], None),
        (lambda z: z, "Sigmoid"),
        (sigmoid, None),
        (lambda z: z * [-0.5, 0.5], None),
        (lambda z: z * [0, 1], "Softmax"),
    ],
)
def test_binary_figures_in_every_form_of_output(bench, form, activation):
    truth, before = binary(120, 0.3, apart=1)
    after = noisy(before, 0.5).round(1)
    report = judge(bench, truth, form(before), form(after), activation, task="binary", threshold=0.3)
    candidate, (said, says) = report.candidates[0], (sigmoid(each[:, 0]) > 0.3 for each in (before, after))
    assert (candidate.top1, candidate.precision, candidate.recall) == pytest.approx(
        [score(truth, says) for score in (metrics.accuracy_score, metrics.precision_score, metrics.recall_score)]
    )
    aucs = [metrics.roc_auc_score(truth, each) for each in (before, after)]
    assert (report.reference.auc, candidate.auc, candidate.auc_drop.estimate) == pytest.approx(
        [*aucs, -np.diff(aucs)[0]]
    )
    assert (candidate.crossed.up, candidate.crossed.down) == ((says & ~said).sum(), (said & ~says).sum())
    curve = np.array([[point.false_positive_rate, point.true_positive_rate] for point in candidate.roc]).T
    assert metrics.auc(*curve) == pytest.approx(candidate.auc, abs=1e-3)


def test_multilabel_figures_count_images_without_any_label_and_leave_out_absent_labels(bench):
    truth, before = multilabel(150, 5, share=0.2, apart=1)
    truth[:, 4], after = False, noisy(before, 0.5).round(1)
    report = judge(bench, truth, before, after, task="multilabel", threshold=0.7)
    candidate, (said, says) = report.candidates[0], (sigmoid(each) > 0.7 for each in (before, after))
    assert (report.samples.labelled, report.unjudged_classes) == (150, [4])
    assert candidate.map == pytest.approx(metrics.average_precision_score(truth[:, :4], after[:, :4]))
    f1 = metrics.f1_score(truth[:, :4], says[:, :4], average=None)
    assert [candidate.f1, *(each.f1 for each in candidate.labels)] == pytest.approx([f1.mean(), *f1])
    assert candidate.drop.estimate == pytest.approx(report.reference.map - candidate.map)
    assert candidate.agreement == pytest.approx(metrics.accuracy_score(said, says))


def test_embedding_figures(bench):
    truth, before = clustered(150, size=4)
    after = noisy(before, 0.3)
    candidate = judge(bench, truth, before, after, task="embedding", out=bench.out).candidates[0]
    each = metrics.pairwise.cosine_similarity(before, after).diagonal()
    assert dict(candidate.cosine) == pytest.approx(
        {"mean": each.mean(), "p1": np.percentile(each, 1), "min": each.min()}
    )
    records = read_records(bench.out)
    gallery, labels = KnownImages.of(records.content, records.labels), records.labels[:, 0]
    assert set(np.bincount(labels[gallery.rows])) == {8, 9}
    pair = [(model["embedding"][gallery.rows], model["embedding"][gallery.queries]) for model in records.predictions]
    near = [NearestNeighbors(n_neighbors=10, metric="cosine").fit(known).kneighbors(asked)[1] for known, asked in pair]
    assert candidate.neighbour_overlap == pytest.approx(np.mean(list(map(len, map(np.intersect1d, *near)))) / 10)
    nearest = KNeighborsClassifier(1, metric="cosine").fit(pair[1][0], labels[gallery.rows])
    assert candidate.neighbour_accuracy == pytest.approx(nearest.score(pair[1][1], labels[gallery.queries]))


def test_the_influence_of_an_image_is_the_derivative_by_its_weight():
    truth, scores = binary(40, 0.3, apart=0.5)
    truth, scores, weights = truth == 1, scores[:, 0].round(1), np.linspace(0.5, 1, 40)
    curve = Curve(scores, truth, weights)
    for (value, influence), score in (
        (curve.area(), metrics.roc_auc_score),
        (curve.average_precision(), metrics.average_precision_score),
    ):
        nudged = [score(truth, scores, sample_weight=weights * (1 + 1e-6 * one)) for one in np.eye(40)[::4]]
        assert influence[::4] == pytest.approx((np.array(nudged) - value) / 1e-6, abs=1e-6)


def test_a_long_tensor_is_folded_with_the_stated_error():
    before = noisy(np.zeros((60, 30, 1000)), 1, seed=0) * np.geomspace(0.1, 30, 1000) + 1
    after = noisy(before, 2)
    exact = metrics.pairwise.cosine_similarity(before.reshape(60, -1), after.reshape(60, -1)).diagonal()
    folded = [read_vectors(each) for each in (before, after)]
    assert folded[0]["embedding"].shape == (60, LONGEST)
    assert np.sqrt(np.mean(((cosines(*folded) - exact) / (1 - exact)) ** 2)) < 1.2 * FOLDING_ERROR


@pytest.mark.parametrize("task", WORLDS)
def test_parts_baselines_copies_and_the_cache_change_no_figure(bench, task):
    truth, before = WORLDS[task]
    models = bench.model("float", before), bench.model("int8", noisy(before, 0.5))

    def listing(rows):
        return columns_of(bench, truth[rows], serials=rows) if truth.ndim == 2 else bench.listing(truth[rows], rows)

    data, given = listing(np.arange(90)), {"task": task, "no_cache": False}
    whole = bench.compare(*models, data, out=bench.out, **given)
    parts = [bench.folder / f"part{at}" for at in range(2)]
    for at, part in enumerate(parts):
        bench.compare(*models, data, num_parts=2, part_index=at, out=part, **given)
    merged = rejudge(parts, out=bench.folder / "merged")
    assert [model.cached for model in merged.run.models] == [90, 90]
    from_baseline = bench.compare(bench.out, models[1], data, baseline_model="float")
    with_copies = bench.compare(*models, listing(np.r_[:90, [3] * 40]), **given)
    for other in (merged, from_baseline, with_copies):
        assert (other.run.task.name, other.verdict) == (task, whole.verdict)
        for name in {*whole.candidates[0].metrics} - {"calibration_error"}:
            expected = dict(whole.candidates[0].metrics[name].interval)
            assert dict(other.candidates[0].metrics[name].interval) == pytest.approx(expected, abs=1e-6), name


@pytest.mark.parametrize("task", ["binary", "multilabel"])
def test_another_threshold_needs_no_inference(bench, task):
    truth, before = WORLDS[task]
    given = (bench, truth, before, noisy(before, 0.5))
    first = judge(*given, task=task, no_cache=False, threshold=0.8, out=bench.out)
    fresh = judge(*given, task=task, no_cache=False, threshold=0.2)
    assert [model.cached for model in fresh.run.models] == [90, 90]
    assert figures(rejudge(bench.out, threshold=0.2).candidates[0]) == figures(fresh.candidates[0])
    assert figures(rejudge(bench.out).candidates[0]) == figures(first.candidates[0]) != figures(fresh.candidates[0])


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("binary", {"max_top5_drop": "1%"}, "no such figure"),
        ("binary", {"max_auc_drop": "1%", "early_stop": True}, "--early-stop"),
        ("multilabel", {"early_stop": True}, "--max-samples"),
        ("multilabel", {"min_cosine": 0.9}, "no such figure"),
        ("embedding", {"threshold": 0.3}, "no --threshold"),
        ("embedding", {"subset_argmax": True}, "no meaning"),
    ],
)
def test_what_a_task_cannot_measure_is_refused(bench, task, options, words):
    truth, before = WORLDS[task]
    with pytest.raises(EvalError, match=words):
        judge(bench, truth, before, before, task=task, **options)
