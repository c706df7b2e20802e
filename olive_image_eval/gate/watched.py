"""Watches the outputs that a task does not judge. They must be finite, and must follow the reference's.

Such an output can be large, so a record keeps only a sketch of it: 64 numbers whose distances are about those of the
whole outputs (a count sketch; Charikar, Chen and Farach-Colton, ICALP 2002).
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval import codes
from olive_image_eval.facts import RunFacts
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import exact_share_interval
from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.subgroups import Correctness

SKETCH = 64
_SCATTER = 40503
"""An odd number, which keeps the keys of different class numbers at one place far apart."""
LARGEST_ERROR = 0.5
"""The squared distance from the reference's output, as a share of how much that output varies between images.
Noise, or one value for all images, has at least 1."""
_MOST_STRAYS = 0.05
"""The share of the images whose output may be as far from the reference's as another image's would be."""
_CONSTANT, _ROUNDING = 1e-5, 1e-3
"""Shares of an output's energy. One whose variance is under the first is constant, and may be off by the second."""


def field_of(name: str) -> str:
    """Return the field of the records that holds the sketch of a watched output."""
    return f"watched:{name}"


def watched_fields(run: RunFacts) -> list[tuple[str, str, tuple[int]]]:
    """Return the fields that the watched outputs of a run add to its task's record."""
    names = dict.fromkeys(name for model in run.models for name in model.watched)
    return [(field_of(name), "<f4", (SKETCH,)) for name in names]


def sketch(output: NDArray[Any]) -> NDArray[np.float32]:
    """Return the sketch of each image's output, which is NaN where that is not finite.

    Wide integers are class numbers, so their sketch says which values occur, and not how large they are. For a map
    of such numbers it also says where, while a list of them may come in any order.
    """
    sketches = np.empty((len(output), SKETCH), np.float32)
    for row, each in enumerate(output):
        values = np.ravel(each)
        is_named = values.dtype.kind in "iu" and values.itemsize > 1
        places, signs = folds(2**16 if is_named else len(values), SKETCH)
        if is_named:
            where = np.arange(len(values)) * (np.squeeze(each).ndim > 1)
            keys = (values.astype(np.int64) * _SCATTER + where) % 2**16
            sketches[row] = np.bincount(places[keys], signs[keys], SKETCH)
        else:
            sketches[row] = np.bincount(places, values * signs, SKETCH) if np.isfinite(values).all() else np.nan
    return sketches


@lru_cache(maxsize=16)
def folds(size: int, length: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return a random place among `length`, and a random sign, for each of `size` numbers."""
    # Stored runs depend on these numbers, and only RandomState promises the same ones in every NumPy.
    random = np.random.RandomState(0)
    return random.permutation(size) % length, (2 * random.randint(2, size=size) - 1).astype(np.float32)


def check_watched(evidence: Evidence, run: RunFacts) -> Iterator[Check]:
    """Yield a failed check for each of a model's watched outputs that is not finite, or strays from the reference's."""
    reference = run.models[0]
    for name, output in run.models[evidence.model].watched.items():
        before, after = (each[field_of(name)].astype(np.float64) for each in (evidence.reference, evidence.candidate))
        if broken := int((~np.isfinite(after).all(axis=1)).sum()):
            summary = (
                f"The output {output.name!r}, which is not judged, is NaN or infinite on {broken:,} of the images."
            )
            yield _failed(output.name, 0, broken, summary)
            continue
        rows = np.asarray(np.isfinite(before).all(axis=1))
        if not (evidence.paired and name in reference.watched and len(np.unique(evidence.content[rows])) > 1):
            continue
        variance, energy = before[rows].var(axis=0).sum(), np.square(before[rows]).sum(axis=1).mean()
        spread = variance if variance > _CONSTANT * energy else _ROUNDING * energy
        errors = np.square(after - before).sum(axis=1) / max(spread, np.finfo(np.float32).tiny)
        strays = exact_share_interval(Correctness(evidence, errors > 1, errors > 1, rows).guard_outcomes())
        # A class number either stays or is far off, and some images of a healthy model change their class.
        has_strays = strays.low > _MOST_STRAYS and output.dtype.startswith("float")
        if (error := float(errors[rows].mean())) > LARGEST_ERROR or has_strays:
            summary = (
                f"The output {output.name!r}, which is not judged, does not follow the reference's: on "
                f"{strays.estimate:.0%} of the images it differs from the reference's by more than one image's output "
                "differs from another's. To judge it, name it with --output-name."
            )
            yield _failed(output.name, LARGEST_ERROR, error, summary)


def _failed(output: str, limit: float, estimate: float, summary: str) -> Check:
    found: dict[str, Any] = {"limit": limit, "estimate": estimate, "unit": "number", "higher_is_better": False}
    return Check(name=codes.OTHER_OUTPUT_BROKEN.name, subject=output, verdict="fail", **found, summary=summary)
