"""What the tasks that answer yes or no share: probabilities from scores, the threshold, and a guard against silence."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Facts, ModelFacts, Output, RunFacts
from olive_image_eval.findings import Code, Finding
from olive_image_eval.gate.evidence import Evidence, Mask, Numbers
from olive_image_eval.gate.intervals import ALPHA, exact_share_interval, z_for
from olive_image_eval.gate.metric import Check, guard
from olive_image_eval.gate.result import ModelResult
from olive_image_eval.gate.subgroups import Correctness
from olive_image_eval.options.limits import Limits
from olive_image_eval.tasks.setup import ModelSummary
from olive_image_eval.tasks.view import Remark, View

DEFAULT_THRESHOLD = 0.5
ACTIVATIONS_DIFFER = Code(
    "activations_differ", "error", "One of two models gives probabilities, and the other gives logits."
)
READ_AS_PROBABILITIES = Code(
    "read_as_probabilities", "warning", "All scores lie between 0 and 1, so they are read as probabilities."
)
_ROUNDING = 0.01
"""How far quantization may take a probability out of its range."""
_HALF = 0.5


class Crossed(Facts):
    """The numbers of a candidate's answers that are on the other side of the threshold than the reference's."""

    up: int
    """From no to yes."""
    down: int


class ThresholdDetails(Facts):
    """The further figures of a model that answers yes or no."""

    threshold: float = DEFAULT_THRESHOLD
    """An answer is yes where its probability is above this."""
    crossed: Crossed | None = None


class ThresholdView(View):
    """Shows the threshold, and how many answers crossed it."""

    def remarks(self, model: ModelResult) -> Iterator[Remark]:
        if model.crossed:
            yield Remark("Crossed up / down", f"{model.crossed['up']:,} / {model.crossed['down']:,}")
        yield from super().remarks(model)

    def notes(self, reference: ModelResult) -> Iterator[str]:
        yield f"An answer is yes above {threshold_of(self.run):g}."


def threshold_of(run: RunFacts) -> float:
    """Return the probability above which an answer of this run is yes."""
    limits: dict[str, Any] = run.limits
    return float(limits.get("threshold", DEFAULT_THRESHOLD))


def sigmoid(logits: NDArray[np.floating]) -> Numbers:
    """Return the probabilities for some logits, without an overflow for large ones."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def with_known_scale(output: Output, model: ModelSummary) -> Output:
    """Return the output, unless it is integers of unknown scale, which no threshold can be applied to."""
    if not output.dtype.startswith("float"):
        raise EvalError(
            f"The output {output.name!r} of {model.path} is {output.dtype} codes without a scale, so it cannot be "
            "compared with a threshold. Convert it to floats as (code - zero point) * scale, with the output's scale "
            "and zero point."
        )
    return output


def are_probabilities(models: Sequence[ModelFacts], scores: Sequence[NDArray[np.floating]]) -> list[bool]:
    """Return for each model whether it gives probabilities or logits. Its graph says so, or else the scores' range.

    Where two graphs do not differ, a candidate is read as the reference is, because its users will read it so. Its own
    range would excuse logits that have shrunk to lie between 0 and 1.
    """
    first = _has_activation(models[0]) or _lie_between_0_and_1(scores[0], _ROUNDING)

    def of_candidate(model: ModelFacts, own: NDArray[np.floating]) -> bool:
        if _has_activation(model):
            return True
        if model.placement.observed:
            return first and not _has_activation(models[0])
        return _lie_between_0_and_1(own, 1 if first else _ROUNDING)

    return [first, *map(of_candidate, models[1:], scores[1:])]


def doubt_activations(run: RunFacts, evidence: Evidence) -> Iterator[Finding]:
    """Doubt a candidate whose scores mean something else than the reference's."""
    reference, model = run.models[0], run.models[evidence.model]
    scores = [each["scores"] for each in (evidence.reference, evidence.candidate)]
    before, after = are_probabilities([reference, model], scores)
    if before != after:
        kinds = {True: "probabilities", False: "logits"}
        yield ACTIVATIONS_DIFFER(
            f"{reference.name} gives {kinds[before]}, and {model.name} gives {kinds[after]}, which have another scale. "
            "An application that compares the output with a threshold would answer differently. Let both models end "
            "in the same Sigmoid or Softmax, or in none."
        )


def say_how_read(reference: ModelFacts, scores: NDArray[np.floating]) -> Iterator[Finding]:
    """Yield a finding if only their range shows that the reference's scores are probabilities."""
    if not _has_activation(reference) and _lie_between_0_and_1(scores, _ROUNDING):
        yield READ_AS_PROBABILITIES(
            f"All scores of {reference.name} lie between 0 and 1, so they are read as probabilities, not logits."
        )


def _has_activation(model: ModelFacts) -> bool:
    return bool(model.output and model.output.activation)


def _lie_between_0_and_1(scores: NDArray[np.floating], slack: float) -> bool:
    return bool(scores.min(initial=0) >= -slack and scores.max(initial=0) <= 1 + slack)


def details(run: RunFacts, evidence: Evidence, before: Mask, after: Mask) -> dict[str, Any]:
    """Return the fields of `ThresholdDetails`, given both models' answers in the shape (images, labels)."""
    up, down = (round(evidence.weights() @ each.sum(axis=1)) for each in (after & ~before, before & ~after))
    return {"threshold": threshold_of(run), "crossed": Crossed(up=up, down=down) if evidence.paired else None}


def check_silence(evidence: Evidence, limits: Limits, given: Mask, kept: Mask, what: str) -> Iterator[Check]:
    """Guard against a candidate that has lost most of an answer, overall or in a slice.

    Where yes is rare, a model that never says it is nearly always right. `given` marks the images on which the
    reference gives the answer `what`, and `kept` those on which the candidate does too.
    """
    if not given.any():
        return
    marked = Correctness(evidence, kept, kept, given)
    outcomes = marked.guard_outcomes()
    if (share := exact_share_interval(outcomes)).estimate < _HALF:
        summary = (
            f"The reference gives {what} on {outcomes.in_images().total:,.0f} of the images, and the candidate on only "
            f"{outcomes.in_images().right_after:,.0f} of those. Its scores may have shifted against the threshold."
        )
        yield guard("silenced", share, _HALF, evidence.method, summary)
        return
    slices = [] if limits.max_slice_drop == "none" else marked.by_slice()
    for each in slices:
        if (share := exact_share_interval(each.seen, z_for(ALPHA / len(slices)))).high < _HALF:
            summary = (
                f"In the slice {each.name!r} the reference gives {what} on {each.seen.in_images().total:,.0f} images, "
                f"and the candidate on only {each.seen.in_images().right_after:,.0f} of those."
            )
            yield guard("silenced", share, _HALF, evidence.method, summary).replace(subject=each.name)
