"""The metrics, checks and doubts of the task embedding."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Facts, RunFacts
from olive_image_eval.findings import Code, Finding
from olive_image_eval.gate.coverage import Subgroups
from olive_image_eval.gate.estimates import Influences
from olive_image_eval.gate.evidence import Evidence, Numbers
from olive_image_eval.gate.metric import Check, Metric, check
from olive_image_eval.gate.rates import DROP, SHARE, Rate
from olive_image_eval.gate.subgroups import check_subgroups, drop_metric, slice_figures
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS
from olive_image_eval.tasks.embedding.neighbours import FEWEST_PICTURES
from olive_image_eval.tasks.embedding.shape import check_lengths, check_tokens
from olive_image_eval.tasks.embedding.similarity import Similarity
from olive_image_eval.tasks.embedding.vectors import FOLDING_ERROR, LONGEST, cosines
from olive_image_eval.tasks.judge import BOTH, Judge

COSINE = Metric(name="cosine", title="Mean cosine", unit="number", option="min_cosine", shown="headline")
OVERLAP = Metric(name="neighbour_overlap", title="Neighbour overlap", option="min_neighbour_overlap", shown="headline")
ACCURACY = Rate(Metric(name="neighbour_accuracy", title="Neighbour accuracy"), SHARE, "nearest")
ACCURACY_DROP = Rate(
    drop_metric("drop", "Accuracy drop", full_title="Nearest-neighbour accuracy drop", option="max_drop"),
    DROP,
    "nearest",
)

FEATURES_FOLDED = Code(
    "features_folded", "warning", "Long feature vectors were compressed into fewer numbers before they were stored."
)
ACCURACY_INCOMPLETE = Code(
    "neighbour_accuracy_incomplete", "warning", "Nearest-neighbour accuracy is not gated, or leaves out some classes."
)
_LEAST_COSINE = 0.5
_ASK_FOR_A_LIMIT = "Say how close the candidate must be, for example --min-cosine 0.98 or --min-neighbour-overlap 80%."


class Cosine(Facts):
    """The cosines between the two models' embeddings of the same image."""

    mean: float
    p1: float
    """The first percentile."""
    min: float


class EmbeddingDetails(Facts):
    """The further figures of a model that gives features."""

    gallery: int | None = None
    """The number of images among which neighbours are sought. The other images are the queries."""
    cosine: Cosine | None = None


class EmbeddingJudge(Judge):
    """A query is right if its nearest image in the gallery has its label."""

    needs = {
        **dict.fromkeys(("min_cosine", "min_neighbour_overlap"), ("reference",)),
        **dict.fromkeys(("max_drop", "max_class_drop", "max_slice_drop"), BOTH),
    }
    own_metrics = (ACCURACY.metric,)
    paired_metrics = (ACCURACY_DROP.metric, COSINE, OVERLAP)
    details_type = EmbeddingDetails

    @classmethod
    def require_judgeable(cls, run: RunFacts, limits: Limits, *, paired: bool, labelled: bool) -> None:
        super().require_judgeable(run, limits, paired=paired, labelled=labelled)
        if paired and not labelled and not _is_bounded(limits):
            raise EvalError(f"No image has a label, so accuracy cannot be compared. {_ASK_FOR_A_LIMIT}")

    @cached_property
    def similarity(self) -> Similarity | None:
        """Both models' nearest neighbours, or None if there are too few pictures to have any."""
        if len(np.unique(self.evidence.groups)) < FEWEST_PICTURES:
            return None
        return Similarity(self.evidence, self.reference.similarity if self.reference else None)

    @cached_property
    def cosines(self) -> Numbers:
        """The cosine between the two models' features, for each image."""
        return cosines(self.evidence.reference, self.evidence.candidate)

    @cached_property
    def mean_cosine(self) -> Metric:
        """The mean of `cosines`, with its interval."""
        mean = Influences.of_mean(self.cosines, self.evidence.weights(), self.evidence).estimate()
        # All images are folded alike, so more of them do not average the error of the folding away.
        folding = (self.run.labels.num_outputs > LONGEST) * (FOLDING_ERROR * (1 - mean.value)) ** 2
        return replace(mean, variance=mean.variance + folding).as_metric(COSINE)

    @cached_property
    def subgroups(self) -> Subgroups:
        if not self.similarity or not (marked := self.similarity.correctness).among.any():
            return {}
        classes = marked.by_class(self.evidence.labels[:, 0], self.run.labels.class_names)
        return {"class": classes, "slice": marked.by_slice()}

    def measure(self) -> Iterator[Metric]:
        evidence, similarity = self.evidence, self.similarity
        if similarity and (counts := similarity.correctness.outcomes()).total:
            yield ACCURACY.measure(counts, evidence.method, evidence.alpha)
            if evidence.paired:

                def images_needed(limit: float) -> int | None:
                    queries = ACCURACY_DROP.images_needed(limit, counts, evidence.method, evidence.alpha)
                    return queries and ceil(queries * len(evidence.content) / counts.in_images().total)

                drop = ACCURACY_DROP.measure(counts, evidence.method, evidence.alpha)
                option = None if similarity.why_labels_say_nothing() else drop.option
                yield drop.replace(option=option, images_needed=images_needed)
        if evidence.paired:
            yield self.mean_cosine
        if evidence.paired and similarity:
            yield similarity.overlap().as_metric(OVERLAP)

    def details(self) -> dict[str, Any]:
        evidence, similarity, details = self.evidence, self.similarity, super().details()
        if evidence.paired:
            once = slice(None) if evidence.method == "point" else np.unique(evidence.content, return_index=True)[1]
            lowest = {"p1": np.percentile(self.cosines[once], 1), "min": self.cosines.min()}
            details["cosine"] = Cosine(mean=self.mean_cosine.interval.estimate, **lowest)
        if not similarity:
            return details
        if not (counts := similarity.correctness.outcomes().in_images()).total:
            details["slices"] = slice_figures(similarity.recognised.by_slice(), _without_labels(evidence))
        elif evidence.paired:
            details |= {"lost": round(counts.lost), "gained": round(counts.gained)}
        return details | {"gallery": len(similarity.gallery.rows)}

    def checks(self) -> Iterator[Check]:
        evidence, limits = self.evidence, self.limits
        if not evidence.paired:
            return
        # Negated or reordered features keep their neighbours, but are of no use to an index or a head that exists.
        guard = check(self.mean_cosine, _LEAST_COSINE, evidence.method)
        if limits.min_cosine is None and guard.verdict == "fail":
            yield guard
        yield from super().checks()
        yield from check_lengths(evidence)
        yield from check_tokens(evidence, limits.min_cosine)
        if self.similarity:
            yield from self.similarity.check_told_apart(limits.min_neighbour_overlap)
            slices = self.similarity.recognised.by_slice() if limits.max_slice_drop is None else []
            yield from filter(None, [check_subgroups("slice", None, slices, _without_labels(evidence))])

    def doubt_pair(self) -> Iterator[Finding]:
        why = self.similarity and self.similarity.why_labels_say_nothing()
        if not self.similarity:
            yield codes.LIMIT_NOT_MEASURED(
                f"With under {FEWEST_PICTURES} different images, or groups, the run cannot show that the candidate "
                "tells images apart. Judge more images."
            )
        elif why and any(self.needs.get(name) == BOTH for name in self.limits.asked_for()):
            yield codes.LIMIT_NOT_MEASURED(
                f"No drop can be measured: {why}. Check the labels and --preprocess, or leave that limit out."
            )
        elif why and not _is_bounded(self.limits):
            yield codes.LIMIT_NOT_MEASURED(f"Accuracy cannot be compared: {why}. {_ASK_FOR_A_LIMIT}")

    def cautions(self) -> Iterator[Finding]:
        labels = self.evidence.labels
        if (size := self.run.labels.num_outputs) > LONGEST:
            yield FEATURES_FOLDED(
                f"The {size:,} numbers of each embedding are folded into {LONGEST:,} to save space. That changes a "
                f"cosine's distance from 1 by about {FOLDING_ERROR:.0%} of that distance, which the interval allows "
                "for."
            )
        if not self.evidence.has_labels or not self.similarity:
            return
        if why := self.similarity.why_labels_say_nothing():
            yield ACCURACY_INCOMPLETE(f"Nearest-neighbour accuracy is not gated: {why}.")
        elif absent := len({*labels[:, 0]} - {*labels[self.similarity.gallery.rows].ravel(), NO_CLASS}):
            yield ACCURACY_INCOMPLETE(
                f"Accuracy leaves out {absent:,} of the classes, which have no image in the gallery."
            )


def _without_labels(evidence: Evidence) -> Evidence:
    return replace(evidence, labels=np.full_like(evidence.labels, NO_CLASS))


def _is_bounded(limits: Limits) -> bool:
    return limits.min_cosine is not None or limits.min_neighbour_overlap is not None
