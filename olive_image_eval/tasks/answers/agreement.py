"""What a high agreement, or a small drop, does not show."""

import numpy as np

from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.groups import Marks
from olive_image_eval.gate.intervals import Outcomes, exact_share_interval
from olive_image_eval.gate.result import Check, Verdict
from olive_image_eval.tasks.answers.ranking import agrees

_HALF = 0.5


def check_rarer_answers(evidence: Evidence, min_agreement: float) -> Check | None:
    """Where one answer for everything would keep the limit, the candidate must also follow the reference's others."""
    answers = evidence.reference["top_k"][:, 0]
    values, counts = np.unique(answers, return_counts=True)
    rarer, same = answers != values[counts.argmax()], agrees(evidence.reference, evidence.candidate)
    weights = evidence.weights()
    if not rarer.any() or weights[~rarer].sum() < max(_HALF, min_agreement) * weights.sum():
        return None
    outcomes, least = Outcomes.count(same, same, evidence.shares(rarer)), min(_HALF, min_agreement)
    interval = exact_share_interval(outcomes)
    if interval.estimate >= least:
        return None
    verdict: Verdict = "fail" if interval.high < least or evidence.method == "point" else "inconclusive"
    summary = (
        f"The reference gives one answer to nearly every image, so agreement proves little. On the other "
        f"{outcomes.total:,.0f}, the candidate follows it {interval.estimate:.0%} of the time, under {least:.0%}."
    )
    return Check(name="min_rare_agreement", verdict=verdict, limit=least, **dict(interval), summary=summary)


def wrong_in_different_ways(marks: Marks) -> str | None:
    """The drop is blind to images that both get wrong, which is all of them if the labels mean something else."""
    evidence = marks.evidence
    same = agrees(evidence.reference, evidence.candidate)
    share = float(np.average(~marks.before & ~marks.after & ~same, weights=evidence.weights(marks.among)))
    if share <= _HALF:
        return None
    return (
        f"On {share:.0%} of the images both models are wrong, and give different answers, so the drop says little. "
        "Check --labels, --label-map and --preprocess. If the task is really that hard, set --min-agreement."
    )
