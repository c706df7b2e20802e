"""Signs in the answers that the labels or the preprocessing do not belong to the model."""

import numpy as np

from olive_image_eval.judge.intervals import Outcomes, share_interval
from olive_image_eval.records import Labels, Predictions, is_labelled
from olive_image_eval.tasks.answers.ranking import is_answered, is_right


def near_chance(predictions: Predictions, labels: Labels, classes: int) -> str | None:
    """Two models that both guess differ by nothing, and would pass any limit on the drop."""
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
    """The accuracy of the same answers in random order, which exposes a model that always names the largest class."""
    answers = predictions["top_k"][is_answered(predictions), 0]
    size = max(answers.max(initial=0), labels.max()) + 1
    true_shares = np.bincount(labels[:, 0], minlength=size) / len(labels)
    if true_shares.max() == 1:
        return 0
    return float(true_shares @ np.bincount(answers, minlength=size) / len(labels))
