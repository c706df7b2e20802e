"""Whether two models' embeddings put the images near the same others, and near those of their own class."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from olive_image_eval.gate.estimates import Estimate, Influences
from olive_image_eval.gate.evidence import Evidence, Numbers
from olive_image_eval.gate.intervals import exact_share_interval, share_interval
from olive_image_eval.gate.metric import Check, guard
from olive_image_eval.gate.subgroups import Correctness
from olive_image_eval.records import is_labelled
from olive_image_eval.tasks.embedding.neighbours import Found, KnownImages, search
from olive_image_eval.tasks.embedding.vectors import cosines

GUARDED_STRANGERS = 0.05
_HALF = 0.5
_FEW_NEIGHBOURS = 0.25
_ALMOST_ALL_DIFFERENCES = 0.99
"""A cosine, once the common part is taken off. Above it, only near-ties can change the neighbours."""
_CURE = "If that is good enough, set --min-neighbour-overlap."


class Similarity:
    """The nearest neighbours of each query under the reference and under one model."""

    def __init__(self, evidence: Evidence, of_reference: "Similarity | None" = None) -> None:
        """The search takes time, so a candidate reuses the one in `of_reference`."""
        self.evidence, labels = evidence, evidence.labels
        self.gallery = KnownImages.of(evidence.groups, labels)
        self.before: Found = (
            of_reference.before if of_reference else search(evidence.reference["embedding"], labels, self.gallery)
        )
        self.after = search(evidence.candidate["embedding"], labels, self.gallery) if evidence.paired else self.before
        self._overlaps, self._weights = self.before.overlap(self.after), evidence.weights(self.gallery.queries)
        known = labels[self.gallery.rows]
        findable = self.gallery.queries & np.isin(labels, known[known >= 0]).any(axis=1)
        self.correctness = Correctness(evidence, self.before.is_right(labels), self.after.is_right(labels), findable)
        """Whether the nearest neighbour has the query's class, among the queries whose class is in the gallery."""

    def overlap(self) -> Estimate:
        """Return the mean share of a query's nearest neighbours that are the same under both models."""
        return Influences.of_mean(self._overlaps, self._weights, self.evidence).estimate()

    @cached_property
    def recognised(self) -> Correctness:
        """Which queries the candidate still recognises. One is lost with both its neighbours and what set it off."""
        chance, queries = self.gallery.chance, self.gallery.queries
        has_moved = self._overlaps < chance + _FEW_NEIGHBOURS * (1 - chance)
        is_stranger = has_moved & (self._own_cosines < _HALF) if self.evidence.paired else has_moved
        return Correctness(self.evidence, queries, ~is_stranger, queries)

    @cached_property
    def _own_cosines(self) -> Numbers:
        return cosines(self.evidence.reference, self.evidence.candidate, (self.before.centre, self.after.centre))

    def check_told_apart(self, least_overlap: float | None) -> Iterator[Check]:
        """Guard against features that keep a high cosine only through a large part that all images have in common."""
        chance, overlap = self.gallery.chance, self.overlap().interval()
        if least_overlap is not None and least_overlap > 2 * chance:
            return
        floor, by_estimate = chance + _HALF * (1 - chance), self.evidence.method == "point"
        is_shown = overlap.estimate >= floor and (by_estimate or overlap.low > chance)
        if not is_shown and np.average(self._own_cosines, weights=self._weights) < _ALMOST_ALL_DIFFERENCES:
            is_certain = by_estimate or overlap.high < floor
            summary = (
                f"The candidate {'does' if is_certain else 'may'} not tell the images apart as the reference "
                f"does: it keeps {overlap.estimate:.0%} of their neighbours, where chance keeps {chance:.0%}. {_CURE}"
            )
            yield guard("tells_apart", overlap, floor, self.evidence.method, summary)
            return
        lost = ~self.recognised.after
        strangers = exact_share_interval(Correctness(self.evidence, lost, lost, self.gallery.queries).guard_outcomes())
        if strangers.low > GUARDED_STRANGERS:
            summary = (
                f"The candidate does not tell the images apart as the reference does: {strangers.estimate:.0%} of them "
                f"have lost their neighbours, and the features that distinguished them from other images. {_CURE}"
            )
            found = {"limit": GUARDED_STRANGERS, "higher_is_better": False, **dict(strangers)}
            yield Check(name="tells_apart", verdict="fail", **found, summary=summary)

    def why_labels_say_nothing(self) -> str | None:
        """Return why accuracy cannot be gated, or None. Where the reference finds no class, there is none to lose."""
        evidence, among = self.evidence, self.correctness.among
        if not among.any() or among.sum() < _HALF * (self.gallery.queries & is_labelled(evidence.labels)).sum():
            return "most images have no other of their class in the gallery" if evidence.has_labels else "no labels"
        right, size = self.correctness.before, evidence.labels.max() + 1
        true, found = (np.bincount(each[among, 0], minlength=size) for each in (evidence.labels, self.before.labels))
        chance = float(true @ found / among.sum() ** 2)
        accuracy = share_interval(Correctness(evidence, right, right, among).guard_outcomes(), z=3)
        if accuracy.low > chance or accuracy.estimate - chance > _HALF * (1 - chance):
            return None
        return f"the reference finds an image's class {accuracy.estimate:.1%} of the time, near chance ({chance:.1%})"
