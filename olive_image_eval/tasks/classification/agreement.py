"""Two guards against what a high agreement, or a small drop, does not show."""

from collections.abc import Iterator

import numpy as np

from olive_image_eval.findings import Code, Finding
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import exact_share_interval
from olive_image_eval.gate.metric import Check, guard
from olive_image_eval.gate.subgroups import Correctness
from olive_image_eval.tasks.classification.ranking import agrees

DROP_IS_BLIND = Code("drop_is_blind", "error", "Both models are wrong, and disagree, on over half of the images.")
_HALF = 0.5


def check_rarer_answers(evidence: Evidence, min_agreement: float) -> Iterator[Check]:
    """Guard the reference's rarer answers, where its commonest answer alone would keep `--min-agreement`."""
    answers = evidence.reference["top_k"][:, 0]
    values, counts = np.unique(answers, return_counts=True)
    rarer, same = answers != values[counts.argmax()], agrees(evidence.reference, evidence.candidate)
    weights = evidence.weights()
    if not rarer.any() or weights[~rarer].sum() < max(_HALF, min_agreement) * weights.sum():
        return
    outcomes, least = Correctness(evidence, same, same, rarer).guard_outcomes(), min(_HALF, min_agreement)
    if (kept := exact_share_interval(outcomes)).estimate < least:
        summary = (
            "The reference gives one answer to nearly every image, so agreement proves little. On the other "
            f"{outcomes.in_images().total:,.0f} images, the candidate agrees with it {kept.estimate:.0%} of the time, "
            f"which is under the minimum of {least:.0%}."
        )
        yield guard("min_rare_agreement", kept, least, evidence.method, summary)


def wrong_in_different_ways(marked: Correctness) -> Iterator[Finding]:
    """Doubt a drop that is blind to most images. If the labels mean something else, both models get them all wrong."""
    evidence = marked.evidence
    same = agrees(evidence.reference, evidence.candidate)
    share = float(np.average(~marked.before & ~marked.after & ~same, weights=evidence.weights(marked.among)))
    if share <= _HALF:
        return
    yield DROP_IS_BLIND(
        f"On {share:.0%} of the images both models are wrong, and give different answers, so the drop says little. "
        "Check --labels, --label-map and --preprocess. If the task is really that hard, set --min-agreement."
    )
