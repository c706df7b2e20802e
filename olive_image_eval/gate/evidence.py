"""What one model is judged on: its records beside the reference's, and how much each image counts."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import NewLabel
from olive_image_eval.gate.groups import groups_of
from olive_image_eval.gate.intervals import ALPHA
from olive_image_eval.gate.metric import Method
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS, Labels, Predictions, Records, Targets, is_labelled, label_table

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Evidence:
    """The records of one model and of the reference. Every array has a row for each image."""

    reference: Predictions
    candidate: Predictions
    """The model in question. Unless `paired` is set, it is the reference itself."""
    paired: bool
    labels: Labels
    method: Method
    content: NDArray[np.intp]
    """A number for each picture, which its copies share."""
    probed: Mask
    """The images that an early stop scored afterwards to look at rare classes. They are no part of the sample."""
    slices: dict[str, NDArray[np.object_]] = field(default_factory=dict)
    """The columns of the data that `--slice-by` groups the results by."""
    alpha: float = ALPHA
    """The risk at each end of an interval."""
    targets: Targets | None = None
    """The boxes or masks that are right, for a task that has such."""
    labels_of_changes: tuple[Labels, Labels] | None = None
    """Under `--label-changes`, the classes that each image is known to have, and those that it is known not to have.
    They are a biased sample, so `labels` is then empty."""
    data_labels: Labels | None = None
    """The labels that the data came with, even where `labels` is empty."""
    model: int = 1
    """The place of the model in question among the run's models."""
    grouping: NDArray[np.intp] | None = None
    """A number for each group of images that belong together, such as the frames of a clip. See `groups`."""
    least_design_effect: float = 1
    """After an early stop, the design effect of all images, since a large group may be among those not yet scored."""

    @classmethod
    def of(cls, records: Records, model: int, limits: Limits, groups: NDArray[np.intp] | None = None) -> "Evidence":
        """Return the evidence for one model of a run, where 0 is the reference. `groups` saves finding those again."""
        run, count, labels, of_changes = records.facts, len(records.ids), records.labels, None
        if limits.label_changes and not is_labelled(labels).all():
            labels, of_changes = np.full((count, 1), NO_CLASS, np.int32), known_labels(records)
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
            targets=records.targets,
            labels_of_changes=of_changes,
            data_labels=records.labels,
            model=model,
            grouping=groups_of(records, limits) if groups is None else groups,
            least_design_effect=run.data.design_effect,
        )

    @property
    def has_labels(self) -> bool:
        """Whether any image has a label."""
        return bool(is_labelled(self.labels).any())

    @property
    def groups(self) -> NDArray[np.intp]:
        """A number for each image, which it shares with its copies and with the other images of its group."""
        return self.content if self.grouping is None else self.grouping

    def design_effects(self, among: Mask, members: NDArray[np.intp] | None = None) -> Numbers:
        """Return how many of the images `among` are worth one independent image, for each subgroup in `members`.

        This is Kish's design effect for groups whose images always change together: the mean size of an image's
        group. Groups that are less alike make the intervals wider than they need to be, and never too narrow.
        """
        weights = self.guard_weights(among)[among]
        members = np.zeros(len(weights), np.intp) if members is None else members
        cells, in_cell = np.unique(members * len(among) + self.groups[among], return_inverse=True)
        squares = np.bincount(cells // len(among), np.bincount(in_cell, weights) ** 2, minlength=1)
        return np.maximum(1, (squares / np.maximum(np.bincount(members, weights, minlength=1), 1e-9)).round(9))

    def votes(self, among: Mask, members: NDArray[np.intp] | None = None) -> Numbers:
        """Return a weight for each of the images `among`, such that each group has one vote in each subgroup.

        A guard must show a loss to fail, so the design effect, which lets one large group shrink the evidence of all
        others, would make it lenient.
        """
        weights = self.guard_weights(among)[among]
        cells = self.groups[among] + (0 if members is None else members * len(among))
        in_cell = np.unique(cells, return_inverse=True)[1]
        return np.asarray(weights / np.maximum(1, np.bincount(in_cell, weights).round(9))[in_cell])

    def weights(self, among: Mask | bool = True) -> Numbers:
        """Return how much each image counts towards a metric over the images `among`.

        Under `--rule point` the images are the benchmark as they stand, so each copy counts in full.
        """
        sample = among & ~self.probed
        return sample.astype(np.float64) if self.method == "point" else self.guard_weights(sample)

    def guard_weights(self, among: Mask) -> Numbers:
        """Return weights for a test against chance: probes count, and the copies of a picture together count once."""
        return np.asarray(among / np.maximum(1, np.bincount(self.content, among)[self.content]))


def method_for(limits: Limits, *, early_stop: bool) -> Method:
    """Return how the limits are judged in a run that did or did not stop early."""
    if early_stop and limits.rule == "point":
        raise EvalError("--rule point needs a fixed set of images, so it cannot judge a run with --early-stop.")
    return "anytime" if early_stop else limits.rule


def short_hash(image_hash: NDArray[np.uint8]) -> str:
    """Return the name of a picture in a list of labels, in a form that no spreadsheet takes for a number."""
    return f"sha256:{image_hash.tobytes()[:8].hex()}"


def known_labels(records: Records) -> tuple[Labels, Labels]:
    """Return each image's classes by `--new-labels` or else by the data, and the classes that were ruled out."""
    nothing = NewLabel()
    said = [records.facts.new_labels.get(short_hash(digest), nothing) for digest in records.image_hashes]
    labels = [new.labels or old for new, old in zip(said, records.labels.tolist(), strict=True)]
    return label_table(labels), label_table([new.ruled_out for new in said])
