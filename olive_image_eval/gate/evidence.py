"""What one model is judged on: its records beside the reference's, and how much each image counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.facts import NewLabel
from olive_image_eval.gate.intervals import ALPHA
from olive_image_eval.gate.limits import Method, method_for
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS, Labels, Predictions, Records, is_labelled, label_table


@dataclass(frozen=True)
class Evidence:
    reference: Predictions
    candidate: Predictions
    """The model in question, which is the reference itself unless `paired`."""
    paired: bool
    labels: Labels
    method: Method
    content: NDArray[np.intp]
    """The same number for copies of one image."""
    probed: NDArray[np.bool_]
    slices: dict[str, NDArray[np.object_]]
    """The columns to slice by."""
    alpha: float = ALPHA
    """The risk at each end of an interval."""
    of_changes: tuple[Labels, Labels] | None = None
    """Under `--label-changes`, the classes that each image has and those that it has not, as far as they are known.
    They are a biased sample, so `labels` is then empty."""
    own_labels: Labels | None = None
    """Those of the data, even where `labels` is empty."""

    @classmethod
    def of(cls, records: Records, model: int, limits: Limits) -> "Evidence":
        run, count, labels, of_changes = records.facts, len(records.ids), records.labels, None
        if limits.label_changes and not is_labelled(labels).all():
            labels, of_changes = np.full((count, 1), NO_CLASS, np.int32), _known(records)
        return cls(
            reference=records.predictions[0],
            candidate=records.predictions[model],
            paired=model > 0,
            labels=labels,
            method=method_for(limits, early_stop=run.early_stop),
            content=records.content,
            probed=np.arange(count) >= count - run.data.probes,
            slices={column: records.columns[column] for column in limits.slice_by},
            alpha=ALPHA / max(1, len(run.models) - 1) if limits.pick else ALPHA,
            of_changes=of_changes,
            own_labels=records.labels,
        )

    @property
    def has_labels(self) -> bool:
        return bool(is_labelled(self.labels).any())

    def weights(self, among: NDArray[np.bool_] | bool = True) -> NDArray[np.float64]:
        """How much each image counts towards a figure over those `among`. Probes are no part of the sample.

        Under `--rule point` the images are the benchmark as they stand, copies and all.
        """
        sample = among & ~self.probed
        return sample.astype(np.float64) if self.method == "point" else self.shares(sample)

    def shares(self, among: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Weights under which the copies of an image together count as one, as any test against chance needs."""
        return np.asarray(among / np.maximum(1, np.bincount(self.content, among)[self.content]))


def short_hash(image_hash: NDArray[np.uint8]) -> str:
    """Names a picture in a list of labels, in a form that no spreadsheet takes for a number."""
    return f"sha256:{image_hash.tobytes()[:8].hex()}"


def _known(records: Records) -> tuple[Labels, Labels]:
    nothing = NewLabel()
    said = [records.facts.new_labels.get(short_hash(digest), nothing) for digest in records.image_hashes]
    own = records.labels.tolist()
    labels = [new.labels or old for new, old in zip(said, own, strict=True)]
    return label_table(labels), label_table([new.ruled_out for new in said])
