"""Signs in the answers that the labels or the preprocessing do not belong to the model."""

from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.typing import NDArray

from olive_image_eval import codes
from olive_image_eval.errors import some
from olive_image_eval.facts import LabelFacts, RunFacts
from olive_image_eval.findings import Code, Finding
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import Outcomes, share_interval
from olive_image_eval.records import NO_CLASS, Labels, Predictions, is_labelled
from olive_image_eval.tasks.classification.label_order import better_order
from olive_image_eval.tasks.classification.ranking import is_answered, is_right

OUTPUTS_ARE_NO_SCORES = Code(
    "outputs_are_no_scores",
    "error",
    "The output holds sorted scores or a class number, where a score for each class is needed.",
)
_FEWEST_TO_DOUBT_SCORES = 20


def doubt_scores(evidence: Evidence, run: RunFacts) -> Iterator[Finding]:
    """Doubt an output whose values are no scores of classes, where no graph has shown that."""
    model, answers = run.models[0], evidence.reference
    if len(np.unique(evidence.content)) < _FEWEST_TO_DOUBT_SCORES:
        return
    places = min(run.labels.num_outputs, answers["top_k"].shape[1])
    if places > 2 and (answers["top_k"][:, :places] == np.arange(places)).all():
        yield OUTPUTS_ARE_NO_SCORES(
            "The reference's scores are sorted for every image, as those of a top-k output or of a detector are. "
            "Export the model with a score for each class or, for a detector, give --task detection."
        )
    values = answers["scores"][:, :2].sum(axis=1)
    is_single = model.output is not None and prod(model.output.shape or ()) == 1 and "task" not in run.options
    is_whole = (values == np.rint(values)).all() and values.min() >= 0 and values.max() > 1
    if is_single and is_whole and not model.placement.observed:
        yield OUTPUTS_ARE_NO_SCORES(
            "The reference's outputs look like class numbers. Save a score for each class instead or, if they really "
            "are scores, give --task binary."
        )


def doubt_labels(evidence: Evidence, labels: LabelFacts) -> Iterator[Finding]:
    """Doubt labels that seem to be in another order, and an accuracy near chance."""
    # One clip that the reference misreads is one mistake, however many frames it has.
    once = _first_rows(evidence.groups, evidence.labels)
    once = once[(evidence.labels[once] != NO_CLASS).sum(axis=1) == 1]
    if moves := better_order(evidence.labels[once, 0], evidence.reference["top_k"][once, 0]):
        moved = (f"{name!r} as output {moves[at]}, not {at}" for name, at in labels.mapping.items() if at in moves)
        # A bare number in a map is a class number, to which an offset is added.
        is_plain = not labels.offset and labels.num_outputs != 1001
        outputs = {name: moves.get(label, label) for name, label in labels.mapping.items()}
        yield codes.LABELS_IN_OTHER_ORDER(
            f"The labels seem to be in another order than the model's outputs: it answers {some(moved, str)}. "
            "Give the true order with --labels or --label-map.",
            label_map={name: at if is_plain else f"output {at}" for name, at in outputs.items()},
        )
    rows = _first_rows(evidence.content, evidence.labels)
    rows, classes = rows[~evidence.probed[rows]], len(labels.subset or labels.class_names)
    effect = float(evidence.design_effects(is_labelled(evidence.labels))[0])
    if guessing := near_chance(evidence.reference[rows], evidence.labels[rows], classes, effect):
        yield codes.REFERENCE_GUESSES(guessing)


def _first_rows(units: NDArray[np.intp], labels: Labels) -> NDArray[np.intp]:
    """Return one row for each picture or group, and each set of labels that it has."""
    return np.sort(np.unique(np.column_stack([units, labels]), axis=0, return_index=True)[1])


def near_chance(predictions: Predictions, labels: Labels, classes: int, design_effect: float = 1) -> str | None:
    """Return a message if accuracy is near chance. Two models that both guess would pass any limit on the drop."""
    labelled = is_labelled(labels)
    if not labelled.any():
        return None
    right = is_right(predictions, labels)[labelled]
    chance = max(1 / classes, _chance_of_same_frequencies(predictions[labelled], labels[labelled]))
    accuracy = share_interval(Outcomes.count(right, right).grouped(design_effect), z=3)
    lead, room = accuracy.estimate - chance, 1 - chance
    # A small lead counts only where the sample is large enough to show that it is not luck.
    if lead > 0.3 * room or (lead > 0.05 * room and accuracy.low > chance):
        return None
    return (
        f"Top-1 is {accuracy.estimate:.1%}, near chance ({chance:.1%}): the labels or the preprocessing are "
        "probably wrong. Check --labels and --preprocess."
    )


def _chance_of_same_frequencies(predictions: Predictions, labels: Labels) -> float:
    """Return the accuracy of the same answers in random order. It exposes a model that always names one class."""
    answers = predictions["top_k"][is_answered(predictions), 0]
    size = max(answers.max(initial=0), labels.max()) + 1
    true_shares = np.bincount(labels[:, 0], minlength=size) / len(labels)
    if true_shares.max() == 1:
        return 0
    return float(true_shares @ np.bincount(answers, minlength=size) / len(labels))
