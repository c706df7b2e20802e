"""The figures of a model that gives each image a set of labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.facts import Facts
from olive_image_eval.gate.estimates import Influences
from olive_image_eval.gate.evidence import Evidence, Numbers
from olive_image_eval.records import Labels, Predictions, is_labelled
from olive_image_eval.tasks.curves import Curve

_FEWEST_TO_PLACE = 10
"""Images of a label, before another output's fit to them counts."""
_MOST_IMAGES_CORRELATED = 5000


class LabelFigures(Facts):
    """The figures of one label of a multi-label model, at the threshold."""

    label: int
    images: int
    """The number of images that have the label."""
    f1: float
    precision: float | None
    """Null where the model never gives the label."""
    recall: float
    average_precision: float


@dataclass(frozen=True)
class Scores:
    """Means over the labels that have images. The others have no precision or recall, and would dilute a drop."""

    map: Influences
    f1: Influences
    labels: list[LabelFigures]


def as_sets(labels: Labels, count: int) -> NDArray[np.bool_]:
    """Return a table with a row for each image and a column for each label, which is true where the label applies."""
    sets, (rows, places) = np.zeros((len(labels), count), bool), np.nonzero(labels >= 0)
    sets[rows, labels[rows, places]] = True
    return sets


def image_f1(answers: NDArray[np.bool_], truth: NDArray[np.bool_]) -> Numbers:
    """Return how right each image's set is: 1 if it is the true one, even if that is empty."""
    sizes = answers.sum(axis=1) + truth.sum(axis=1)
    return np.where(sizes, 2 * (answers & truth).sum(axis=1) / np.maximum(sizes, 1), 1)


def score(predictions: Predictions, truth: NDArray[np.bool_], evidence: Evidence) -> Scores:
    """Return the mean average precision and the mean F1 of one model, and the figures of each label."""
    weights, judged = evidence.weights(is_labelled(evidence.labels)), np.flatnonzero(truth.any(axis=0)).tolist()
    on_map, on_f1, resting = np.zeros((3, len(truth)))
    labels = []
    for label in judged:
        true, given = truth[:, label], predictions["answers"][:, label]
        precision, influence = Curve(predictions["scores"][:, label], true, weights).average_precision()
        positives, said, hits = (float(weights @ each) for each in (true, given, true & given))
        f1 = 2 * hits / (positives + said)
        on_map += influence / len(judged)
        on_f1 += weights * (2 * (true & given) - f1 * true - f1 * given) / (positives + said) / len(judged)
        resting += weights * true / positives / len(judged)
        labels.append(
            LabelFigures(
                label=label,
                images=round(positives),
                f1=f1,
                precision=hits / said if said else None,
                recall=hits / positives,
                average_precision=precision,
            )
        )
    # A mean over labels rests more on the images of the rare ones.
    step = float(np.square(np.bincount(evidence.content, resting)).sum())
    mean_precision, mean_f1 = np.mean([(each.average_precision, each.f1) for each in labels], axis=0).tolist()
    return Scores(
        Influences(mean_precision, on_map, step, evidence), Influences(mean_f1, on_f1, step, evidence), labels
    )


def mean_auc(predictions: Predictions, truth: NDArray[np.bool_], evidence: Evidence) -> tuple[float, float] | None:
    """Return the mean AUC of the labels that some images have and others lack, and its standard error under chance."""
    weights = evidence.guard_weights(is_labelled(evidence.labels))
    curves = (Curve(predictions["scores"][:, at], truth[:, at], weights) for at in np.flatnonzero(truth.any(axis=0)))
    found = [(each.area()[0], (1 / each.positives + 1 / each.negatives) / 12) for each in curves if each.negatives]
    areas, variances = np.reshape(found, (-1, 2)).T
    effect = evidence.design_effects(is_labelled(evidence.labels))[0]
    return (float(areas.mean()), float(np.sqrt(effect * variances.sum()) / len(found))) if found else None


def misplaced(predictions: Predictions, truth: NDArray[np.bool_], evidence: Evidence) -> dict[int, int]:
    """Return the output for each label that correlates far better with another output than with its own."""
    once = np.unique(evidence.groups, return_index=True)[1]
    rows = once[is_labelled(evidence.labels)[once]][:_MOST_IMAGES_CORRELATED]
    common = np.flatnonzero(truth[rows].sum(axis=0) >= _FEWEST_TO_PLACE)
    labels, outputs = _standardized(truth[rows]), _standardized(predictions["probabilities"][rows])
    own, fits = (labels * outputs).sum(axis=0), labels[:, common].T @ outputs
    best, clear = fits.argmax(axis=1), max(0.3, 5 / np.sqrt(len(rows)))
    return {
        int(label): int(output)
        for label, output, fit in zip(common, best, fits.max(axis=1), strict=True)
        if fit > clear and max(own[label], own[output]) < fit / 3
    }


def _standardized(columns: NDArray[np.generic]) -> NDArray[np.float32]:
    centred = columns.astype(np.float32)
    centred -= centred.mean(axis=0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12))
