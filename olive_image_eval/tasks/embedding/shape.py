"""Two guards against what one cosine over the whole output cannot see: the features' length, and single tokens."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.findings import Code
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import exact_share_interval
from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.subgroups import Correctness

LENGTH_CHANGED = Code(
    "length_changed",
    "error",
    "The candidate's feature vectors have a much larger or smaller norm than the reference's.",
)
TOKEN_BROKEN = Code("token_broken", "error", "One token of the candidate's features is far worse than the others.")
_LARGEST_FACTOR = 1.25
"""For the median image. Quantization changes a length by a few percent."""
_MOST_DOUBLED = 0.05
"""The share of the images whose length may be off by a factor of two."""
_TIMES_WORSE = 5
_NOTICEABLE = 0.1
_UNRELATED = 0.5
"""Both are distances from a cosine of 1."""


def check_lengths(evidence: Evidence) -> Iterator[Check]:
    """Fail features of another length. A wrong output scale keeps every cosine, and ruins a head or an L2 index."""
    before, after = (_lengths(each["embedding"]) for each in (evidence.reference, evidence.candidate))
    rows = (before > 0) & (after > 0)
    if not rows.any():
        return
    ratios = np.where(rows, after, 1) / np.where(rows, before, 1)
    far, median = np.abs(np.log2(ratios)) > 1, float(np.median(ratios[rows]))
    doubled = exact_share_interval(Correctness(evidence, far, far, rows).guard_outcomes())
    if max(median, 1 / median) > _LARGEST_FACTOR or doubled.low > _MOST_DOUBLED:
        summary = (
            f"The candidate's features are typically {median:.3g} times as long as the reference's, and "
            f"{doubled.estimate:.0%} of them are off by a factor of over 2. Check the scale of its output."
        )
        yield Check(name=LENGTH_CHANGED.name, verdict="fail", limit=1, estimate=median, unit="number", summary=summary)


def check_tokens(evidence: Evidence, min_cosine: float | None) -> Iterator[Check]:
    """Fail features in which one token is ruined.

    One token among hundreds hardly moves the cosine, yet it may be the only one that an application uses.
    """
    if "tokens" not in (evidence.reference.dtype.names or ()):
        return
    before, after = evidence.reference["tokens"], evidence.candidate["tokens"]
    # Half of the relative squared error is 1 minus the cosine where lengths agree, and also sees a wrong length.
    energy, errors = (np.einsum("itk,itk->t", each, each, dtype=np.float64) for each in (before, after - before))
    # A run of format 2 stored no tokens, and a token may be padding.
    if not (tokens := np.flatnonzero((energy > 0) & after.any())).size:
        return
    distances = errors[tokens] / energy[tokens] / 2
    noticeable = _NOTICEABLE if min_cosine is None else _TIMES_WORSE * (1 - min_cosine)
    limit = min(_UNRELATED, max(noticeable, _TIMES_WORSE * float(np.median(distances))))
    # If the typical token is that far off too, the cosine or the length says so.
    if distances.max() > limit > np.median(distances):
        token, typical = tokens[distances.argmax()], np.median(distances)
        summary = (
            f"Token {token} of the candidate's features is far from the reference's: its distance is "
            f"{distances.max():.3f}, where the typical token has {typical:.3f} and an unrelated one has 1."
        )
        found: dict[str, Any] = {
            "limit": limit,
            "estimate": distances.max(),
            "unit": "number",
            "higher_is_better": False,
        }
        yield Check(name=TOKEN_BROKEN.name, subject=f"token {token}", verdict="fail", **found, summary=summary)


def _lengths(vectors: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)))
