"""The fields of a report that only the tasks other than classification fill."""

from olive_image_eval.facts import Facts
from olive_image_eval.gate.intervals import Interval


class RocPoint(Facts):
    false_positive_rate: float
    true_positive_rate: float


class LabelFigures(Facts):
    """One label of a multi-label model, at the threshold."""

    label: int
    images: int
    """Those that have the label."""
    f1: float
    precision: float | None
    """Null where the model never gives the label."""
    recall: float
    average_precision: float


class Crossed(Facts):
    """The answers that are on the other side of the threshold than the reference's."""

    up: int
    """From no to yes."""
    down: int


class Cosine(Facts):
    """Between the two models' embeddings of the same image."""

    mean: float
    p1: float
    """The first percentile."""
    min: float


class TaskFigures(Facts):
    """Of one model."""

    threshold: float | None = None
    """Binary and multilabel: an answer is yes where its probability is above this."""
    precision: float | None = None
    recall: float | None = None
    """Binary: like `precision`, of class 1."""
    auc: float | None = None
    """Binary: the area under the ROC curve. Null unless both classes have images."""
    auc_interval: Interval | None = None
    roc: list[RocPoint] = []
    """From (0, 0) to (1, 1), thinned to about 200 points."""
    map: float | None = None
    """Multilabel: mean average precision over the labels that have images (macro)."""
    map_interval: Interval | None = None
    f1: float | None = None
    """Multilabel: the mean F1 of the same labels."""
    f1_interval: Interval | None = None
    labels: list[LabelFigures] = []
    neighbour_accuracy: float | None = None
    """Embedding: the share of queries whose nearest image in the gallery has their label."""
    neighbour_accuracy_interval: Interval | None = None
    gallery: int | None = None
    """Embedding: the number of images among which neighbours are sought. The others are the queries."""


class TaskChanges(Facts):
    """Of a candidate against the reference. `drop` is of `map` for multilabel, and of `neighbour_accuracy`."""

    crossed: Crossed | None = None
    """Binary and multilabel."""
    auc_drop: Interval | None = None
    f1_drop: Interval | None = None
    cosine: Cosine | None = None
    cosine_interval: Interval | None = None
    """Of the mean."""
    neighbour_overlap: float | None = None
    """The mean share of a query's ten nearest neighbours that are the reference's."""
    neighbour_overlap_interval: Interval | None = None
