"""Binary, multi-label, embedding and zero-shot models."""

import numpy as np

from tests.gate.suite import broken, healthy
from tests.tasks.worlds import binary, clustered, judge, multilabel, noisy


def pair(world, change, task, *, labelled=True, **fixed):
    truth, before = world

    def run(bench, **options):
        return judge(bench, truth if labelled else None, before, change(before.copy()), task=task, **fixed, **options)

    return run


def zero_shot(change, *, labelled=True, order=slice(None)):
    truth, before = clustered(300)

    def run(bench, **options):
        np.save(bench.folder / "texts.npy", np.array([before[truth == at].mean(axis=0) for at in range(6)])[order])
        given = truth if labelled else None
        return judge(bench, given, before, change(before.copy()), text_features=bench.folder / "texts.npy", **options)

    return run


def rounded(values):
    return noisy(values, 0.01)


def lowered(by):
    return lambda values: values - by


def with_(where, value):
    def change(values):
        values[where] = value
        return values

    return change


EVEN, RARE, VERY_RARE = binary(300), binary(600, 0.015), binary(1000, 0.003)
TAGS, RARE_TAGS = multilabel(), multilabel(share=0.004)
FEATURES, ALIKE = clustered(), clustered(300, common=30)
SWAPPED_TAGS = TAGS[0][:, [1, 0, 2, 3]], TAGS[1]
STRANGERS = np.arange(300), ALIKE[1]
CAMERAS = {"columns": {"camera": ["night"] * 30 + ["day"] * 570}, "slice_by": "camera"}
TIGHT = ALIKE[0], noisy(np.eye(6, 24)[ALIKE[0]], 1e-4, seed=5)


def as_one(values):
    return noisy(np.zeros_like(values) + values.mean(axis=0), 0.01)


def squeezed(logits):
    """Between 0 and 1, where they would look like good probabilities."""
    return 0.5 + logits / 20


def reordered(logits):
    """Other ranks on the same side of the threshold."""
    return np.sign(logits) / np.abs(logits)


UNSEEN_TAGS = np.pad(TAGS[0], ((0, 0), (0, 20))), np.pad(TAGS[1], ((0, 0), (0, 20)), constant_values=-9)
FEW_POSITIVES = binary(3000, 0.05)


def firing(scores):
    scores[:, 4:][np.random.default_rng(0).random((len(scores), 20)) < 0.15] = 9
    return scores


def against_a_strict_baseline(bench):
    model, data = bench.model("float", EVEN[1]), bench.listing(EVEN[0].astype(int).ravel().tolist())
    bench.compare(model, model, data, threshold=0.8, out=bench.out)
    return bench.compare(bench.out, bench.model("int8", np.minimum(EVEN[1], 1)), data)


PAIRS = [
    broken("multilabel: false alarms on unseen labels", pair(UNSEEN_TAGS, firing, "multilabel"), "fail", "max_drop"),
    healthy("multilabel: unseen labels", pair(UNSEEN_TAGS, rounded, "multilabel"), max_drop="5%"),
    broken("embedding: negated features", pair(FEATURES, lambda values: -values, "embedding"), "fail", "min_cosine"),
    broken("binary: a baseline with another threshold", against_a_strict_baseline, "error", "--threshold"),
    broken(
        "binary: one camera is silenced",
        pair(FEW_POSITIVES, with_(slice(300), -9), "binary", columns={"camera": ["night"] * 300 + ["day"] * 2700}),
        "fail",
        "silenced",
        slice_by="camera",
    ),
    broken("binary: the opposite answer", pair(EVEN, np.negative, None), "fail", "max_drop"),
    broken("binary: logits shrunk to between 0 and 1", pair(EVEN, squeezed, None), "fail", "max_drop"),
    broken("binary: a rare class silenced", pair(RARE, lowered(9), None), "fail", "silenced", max_drop="5%"),
    broken("binary: three positives silenced", pair(VERY_RARE, lowered(9), None), "inconclusive", "silenced"),
    broken(
        "binary: silenced, without labels",
        pair(RARE, lowered(9), None, labelled=False),
        "fail",
        "silenced",
        min_agreement="95%",
    ),
    broken("binary: a threshold that silences both", pair(EVEN, rounded, None), "error", "--threshold", threshold=1),
    broken(
        "binary: a threshold that silences both, without labels",
        pair(EVEN, rounded, None, labelled=False),
        "error",
        "same answer",
        threshold=1,
        min_agreement="95%",
    ),
    broken(
        "binary: the same answers from a worse ranking",
        pair(binary(600, apart=0.7), reordered, None),
        "fail",
        "max_auc_drop",
        max_auc_drop="2%",
    ),
    broken("binary: under a recall", pair(EVEN, lowered(3), None), "fail", "min_recall", min_recall="95%"),
    healthy("binary: rounded logits", pair(EVEN, rounded, None), max_auc_drop="2%"),
    healthy("binary: a rounded sigmoid", pair(EVEN, rounded, None, activation="Sigmoid"), threshold=0.3),
    healthy("binary: a rare class kept", pair(RARE, rounded, None)),
    healthy("binary: two scores", pair((EVEN[0], EVEN[1] * [-1, 1]), rounded, "binary"), min_recall={"1": "95%"}),
    healthy("binary: without labels", pair(EVEN, rounded, None, labelled=False), min_agreement="98%"),
    broken("multilabel: never fires", pair(TAGS, lowered(20), "multilabel"), "fail", "max_drop"),
    broken(
        "multilabel: never fires, without labels",
        pair(RARE_TAGS, lowered(20), "multilabel", labelled=False),
        "fail",
        "silenced",
        min_agreement="95%",
    ),
    broken(
        "multilabel: one label always fires",
        pair(TAGS, lowered([-20, 0, 0, 0]), "multilabel"),
        "fail",
        "max_class_drop",
        max_drop="30%",
    ),
    broken(
        "multilabel: silent on one camera",
        pair(TAGS, with_(slice(30), -9), "multilabel", label_column="tag0,tag1,tag2,tag3", **CAMERAS),
        "fail",
        "max_slice_drop",
        max_drop="10%",
    ),
    broken("multilabel: two labels swapped", pair(SWAPPED_TAGS, rounded, "multilabel"), "error", "another order"),
    broken("multilabel: a threshold of 1", pair(TAGS, rounded, "multilabel"), "error", "--threshold", threshold=1),
    broken("multilabel: a NaN", pair(TAGS, with_((0, 0), np.nan), "multilabel"), "fail", "finite_scores"),
    healthy("multilabel: rounded logits", pair(TAGS, rounded, "multilabel")),
    healthy("multilabel: a rounded sigmoid", pair(TAGS, rounded, "multilabel", activation="Sigmoid"), threshold=0.6),
    healthy("multilabel: logits twice as large", pair(TAGS, lambda z: 2 * z, "multilabel"), max_class_drop="5%"),
    healthy("multilabel: without labels", pair(RARE_TAGS, rounded, "multilabel", labelled=False), min_agreement="99%"),
    broken(
        "embedding: only the common part",
        pair(ALIKE, as_one, "embedding", labelled=False),
        "fail",
        "tells_apart",
        min_cosine=0.98,
    ),
    broken(
        "embedding: only the common part on a sixth of the images",
        pair(ALIKE, with_(slice(50), 30), "embedding", labelled=False),
        "fail",
        "tells_apart",
        min_cosine=0.98,
    ),
    broken(
        "embedding: the features of other images",
        pair(ALIKE, lambda vectors: np.random.default_rng(0).permutation(vectors), "embedding", labelled=False),
        "fail",
        "tells_apart",
        min_cosine=0.98,
        min_neighbour_overlap="1%",
    ),
    broken(
        "embedding: noise",
        pair(FEATURES, lambda vectors: noisy(vectors, 0.5), "embedding", labelled=False),
        "fail",
        "min_cosine",
        min_cosine=0.98,
    ),
    broken("embedding: classes blurred", pair(FEATURES, lambda v: noisy(v, 2), "embedding"), "fail", "max_drop"),
    broken(
        "embedding: no limit, no labels", pair(ALIKE, rounded, "embedding", labelled=False), "error", "--min-cosine"
    ),
    broken("embedding: one image of each class", pair(STRANGERS, rounded, "embedding"), "error", "--min-cosine"),
    healthy("embedding: rounded, with labels", pair(FEATURES, rounded, "embedding")),
    healthy(
        "embedding: rounded, with a large common part",
        pair(ALIKE, rounded, "embedding", labelled=False),
        min_cosine=0.99,
        min_neighbour_overlap="90%",
    ),
    healthy(
        "embedding: another scale, which is declared",
        pair(ALIKE, lambda v: v / 7, "embedding", labelled=False),
        min_cosine=0.99,
        allow=["length_changed"],
    ),
    healthy("embedding: one image of each class, and a limit", pair(STRANGERS, rounded, "embedding"), min_cosine=0.99),
    healthy(
        "embedding: near-copies change places",
        pair(TIGHT, lambda vectors: noisy(vectors, 1e-3), "embedding", labelled=False),
        min_cosine=0.99,
    ),
    broken("zero-shot: noise", zero_shot(lambda vectors: noisy(vectors, 3)), "fail", "max_drop"),
    broken(
        "zero-shot: a class lost", zero_shot(with_(slice(0, None, 6), 0.1)), "fail", "max_class_drop", max_drop="30%"
    ),
    broken("zero-shot: an overflow", zero_shot(with_((0, 0), np.inf)), "fail", "finite_scores"),
    broken("zero-shot: texts in another order", zero_shot(rounded, order=slice(None, None, -1)), "error", "order"),
    broken("zero-shot: one answer", zero_shot(as_one, labelled=False), "fail", "min_agreement", min_agreement="90%"),
    healthy("zero-shot: rounded", zero_shot(rounded)),
    healthy("zero-shot: another scale", zero_shot(lambda vectors: vectors * 9), max_class_drop="10%"),
    healthy("zero-shot: without labels", zero_shot(rounded, labelled=False), min_agreement="98%"),
    healthy("zero-shot: stopped early", zero_shot(rounded), early_stop=True, max_drop="5%"),
]
