"""Signs in the answers that the labels or the preprocessing do not belong to the model."""

from math import prod

import numpy as np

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
    "Outputs from elsewhere are sorted, or are class numbers, and not a score for each class.",
)
_FEWEST_TO_DOUBT_SCORES = 20


def doubt_scores(evidence: Evidence, run: RunFacts) -> Finding | None:
    """Doubt outputs from elsewhere whose values are no scores. They have no graph that could show it."""
    model, answers = run.models[0], evidence.reference
    if model.placement.observed or len(np.unique(evidence.content)) < _FEWEST_TO_DOUBT_SCORES:
        return None
    places = min(run.labels.num_outputs, answers["top_k"].shape[1])
    if places > 2 and (answers["top_k"][:, :places] == np.arange(places)).all():
        return OUTPUTS_ARE_NO_SCORES(
            "Every row of its scores is sorted, as the values of a top-k are. Give a score for each class."
        )
    values = answers["scores"][:, :2].sum(axis=1)
    is_single = model.output is not None and prod(model.output.shape or ()) == 1 and "task" not in run.options
    if is_single and (values == np.rint(values)).all() and values.min() >= 0 and values.max() > 1:
        return OUTPUTS_ARE_NO_SCORES(
            "Its outputs look like class numbers. Give a score for each class or, if they are scores, --task binary."
        )
    return None


def doubt_labels(evidence: Evidence, labels: LabelFacts) -> Finding | None:
    """Doubt labels that seem to be in another order, or else an accuracy near chance. Each picture counts once."""
    once = np.sort(np.unique(np.column_stack([evidence.content, evidence.labels]), axis=0, return_index=True)[1])
    answers, truth = evidence.reference[once], evidence.labels[once]
    single = (truth != NO_CLASS).sum(axis=1) == 1
    sampled = ~evidence.probed[once]
    guessing = near_chance(answers[sampled], truth[sampled], len(labels.subset or labels.class_names))
    if not (moves := better_order(truth[single, 0], answers["top_k"][single, 0])):
        return codes.REFERENCE_GUESSES(guessing) if guessing else None
    moved = (
        f"{name!r} as output {moves[label]}, not {label}" for name, label in labels.mapping.items() if label in moves
    )
    text = f"The labels seem to be in another order than the model's outputs: it answers {some(moved, str)}."
    # A bare number in a map is a class number, to which an offset is added.
    is_plain = not labels.offset and labels.num_outputs != 1001
    outputs = {name: moves.get(label, label) for name, label in labels.mapping.items()}
    label_map: dict[str, int | str] = {name: at if is_plain else f"output {at}" for name, at in outputs.items()}
    if labels.matched_by == "assumption":
        return codes.LABELS_IN_OTHER_ORDER(
            f"{text} Give the true order with --labels or --label-map.", label_map=label_map
        )
    code = codes.LABELS_IN_OTHER_ORDER if guessing else codes.LABELS_MAY_BE_IN_OTHER_ORDER
    return code(f"{text} {guessing or 'Check --labels and --label-map.'}", label_map=label_map)


def near_chance(predictions: Predictions, labels: Labels, classes: int) -> str | None:
    """Return a message if accuracy is near chance. Two models that both guess would pass any limit on the drop."""
    labelled = is_labelled(labels)
    if not labelled.any():
        return None
    right = is_right(predictions, labels)[labelled]
    chance = max(1 / classes, _chance_of_same_frequencies(predictions[labelled], labels[labelled]))
    accuracy = share_interval(Outcomes.count(right, right), z=3)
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
