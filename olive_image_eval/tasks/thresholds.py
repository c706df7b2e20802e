"""What the tasks that answer yes or no share: from scores to probabilities, and the guard against silence."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.facts import ModelFacts
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.figures import Crossed
from olive_image_eval.gate.groups import Marks
from olive_image_eval.gate.intervals import ALPHA, Outcomes, exact_share_interval, z_for
from olive_image_eval.gate.result import Check, Verdict
from olive_image_eval.options.task import DEFAULT_THRESHOLD

_ROUNDING = 0.01
"""How far quantization may take a probability out of its range."""
_HALF = 0.5


def threshold_in(limits: Mapping[str, Any]) -> float:
    return float(limits.get("threshold", DEFAULT_THRESHOLD))


def sigmoid(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def are_probabilities(models: Sequence[ModelFacts], scores: Sequence[NDArray[np.floating]]) -> list[bool]:
    """For each model, whether it gives probabilities or logits. The graph says, else the range of the scores.

    Where the graphs do not differ, a candidate is read as the reference is, as its users will read it. Its own range
    would excuse logits that have shrunk to lie between 0 and 1.
    """
    ends_in_one = [_has_activation(model) for model in models]
    first = ends_in_one[0] or _lie_between_0_and_1(scores[0], _ROUNDING)
    return [
        activated or (_lie_between_0_and_1(own, 1) if ends_in_one[0] else first)
        for activated, own in zip(ends_in_one, scores, strict=True)
    ]


def say_how_read(models: Sequence[ModelFacts], scores: NDArray[np.floating]) -> Iterator[str]:
    """`scores` are the reference's."""
    reference = models[0]
    for model in models[1:]:
        if model.placement.observed and _has_activation(model) != _has_activation(reference):
            yield (
                f"Only one of {reference.name} and {model.name} ends in a Sigmoid or Softmax. Each is read as its "
                "graph says, so your application must do the same."
            )
    if not _has_activation(reference) and _lie_between_0_and_1(scores, _ROUNDING):
        yield f"All scores of {reference.name} lie between 0 and 1, so they are read as probabilities, not logits."


def _has_activation(model: ModelFacts) -> bool:
    return bool(model.output and model.output.activation)


def _lie_between_0_and_1(scores: NDArray[np.floating], slack: float) -> bool:
    return bool(scores.min(initial=0) >= -slack and scores.max(initial=0) <= 1 + slack)


def crossed(before: NDArray[np.bool_], after: NDArray[np.bool_], evidence: Evidence) -> Crossed:
    """The answers are shaped (images, labels)."""
    up, down = (round(evidence.weights() @ each.sum(axis=1)) for each in (after & ~before, before & ~after))
    return Crossed(up=up, down=down)


def check_silence(
    evidence: Evidence, spoke: NDArray[np.bool_], kept: NDArray[np.bool_], what: str, *, by_slice: bool
) -> Iterator[Check]:
    """Where yes is rare, a model that never says it is nearly always right. A check only if most of it is gone.

    `spoke` marks the images on which the reference gives `what`, and `kept` those on which the candidate does too.
    """
    if not spoke.any():
        return
    outcomes = Outcomes.count(kept, kept, evidence.shares(spoke))
    interval = exact_share_interval(outcomes)
    if interval.estimate < _HALF:
        verdict: Verdict = "fail" if interval.high < _HALF or evidence.method == "point" else "inconclusive"
        summary = (
            f"The reference gives {what} on {outcomes.total:,.0f} of the images, and the candidate on only "
            f"{outcomes.right_after:,.0f} of those. Its scores may have shifted against the threshold."
        )
        yield Check(name="silenced", verdict=verdict, limit=_HALF, **dict(interval), summary=summary)
    elif by_slice:
        slices = Marks(evidence, kept, kept, spoke).by_slice()
        for each in slices:
            interval = exact_share_interval(each.seen, z_for(ALPHA / len(slices)))
            if interval.high < _HALF:
                summary = (
                    f"In the slice {each.name!r} the reference gives {what} on {each.seen.total:,.0f} images, and the "
                    f"candidate on only {each.seen.right_after:,.0f} of those."
                )
                yield Check(
                    name="silenced", subject=each.name, verdict="fail", limit=_HALF, **dict(interval), summary=summary
                )
