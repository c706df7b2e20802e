"""Features: a tensor for each image, judged by its direction and by the images that it lies near."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.figures import Cosine
from olive_image_eval.gate.groups import Group, check_groups, slice_figures
from olive_image_eval.gate.limits import DROP, SHARE, Rate, check_rate
from olive_image_eval.gate.result import Check
from olive_image_eval.options.limits import DEFAULT_MAX_DROP, Limits
from olive_image_eval.records import NO_CLASS, Labels, Predictions
from olive_image_eval.tasks.base import Reader, Task
from olive_image_eval.tasks.estimates import Estimate, Figure, check_estimate
from olive_image_eval.tasks.likeness import Likeness
from olive_image_eval.tasks.neighbours import FEWEST_PICTURES
from olive_image_eval.tasks.outputs import asked_for, is_features, is_row, listed
from olive_image_eval.tasks.vectors import FOLDING_ERROR, LONGEST, cosines, read_vectors, record_for

FEATURE_NAMES = ("image_embeds", "image_embeddings", "embedding", "embeddings", "pooler_output", "last_hidden_state")
"""What exporters call features, the pooled ones first."""
_ACCURACY_DROP = Rate("max_drop", "Nearest-neighbour accuracy drop", DROP, "nearest")
_LEAST_COSINE = 0.5
_ASK_FOR_A_LIMIT = "Say how close the candidate must be, for example --min-cosine 0.98 or --min-neighbour-overlap 80%."


class Embedding(Task):
    needs = {
        **dict.fromkeys(("max_drop", "max_class_drop", "max_slice_drop"), ("labels", "reference")),
        **dict.fromkeys(("min_cosine", "min_neighbour_overlap"), ("reference",)),
    }
    stops_early = False

    def __init__(self, run: RunFacts) -> None:
        super().__init__(run)
        self.record = record_for(run.labels.num_outputs)
        self._searched: list[Likeness] = []

    @classmethod
    def choose_output(cls, outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
        return features(outputs, asked, model, option)

    def reader(self, output: Output) -> Reader:
        return read_vectors

    def is_answered(self, predictions: Predictions) -> NDArray[np.bool_]:
        return np.asarray(predictions["finite"])

    def losses(self, reference: Predictions, candidate: Predictions, labels: Labels) -> NDArray[np.float32]:
        return (1 - cosines(reference, candidate)).round(6).astype(np.float32)

    def figures(self, evidence: Evidence) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        if evidence.paired:
            each = cosines(evidence.reference, evidence.candidate)
            once = each if evidence.method == "point" else each[np.unique(evidence.content, return_index=True)[1]]
            mean = self._mean_cosine(each, evidence)
            figures["cosine"] = Cosine(mean=mean.value, p1=np.percentile(once, 1), min=each.min())
            figures["cosine_interval"] = mean.interval()
        if not (likeness := self._likeness(evidence)):
            return figures
        figures["gallery"] = len(likeness.gallery.rows)
        if evidence.paired:
            overlap = likeness.overlap().interval()
            figures |= {"neighbour_overlap": overlap.estimate, "neighbour_overlap_interval": overlap}
        if not (counts := likeness.marks.outcomes()).total:
            return figures | {"slices": slice_figures(likeness.recognised.by_slice(), _unlabelled(evidence))}
        accuracy = SHARE.interval(counts, evidence.method, evidence.alpha)
        figures |= {"neighbour_accuracy": accuracy.estimate, "neighbour_accuracy_interval": accuracy}
        if evidence.paired:
            figures["drop"] = DROP.interval(counts, evidence.method, evidence.alpha)
            figures |= {"lost": round(counts.lost), "gained": round(counts.gained)}
        return figures | {"slices": slice_figures(likeness.marks.by_slice(), evidence)}

    def require_judgeable(self, limits: Limits, *, paired: bool, labelled: bool) -> None:
        super().require_judgeable(limits, paired=paired, labelled=labelled)
        if paired and not labelled and not _is_bounded(limits):
            raise EvalError(f"No image has a label, so accuracy cannot be compared. {_ASK_FOR_A_LIMIT}")

    def groups(self, evidence: Evidence) -> dict[str, list[Group]]:
        likeness = self._likeness(evidence)
        if not likeness or not likeness.marks.among.any():
            return {}
        classes = likeness.marks.by_class(evidence.labels[:, 0], self.run.labels.class_names)
        return {"max_class_drop": classes, "max_slice_drop": likeness.marks.by_slice()}

    def checks(self, evidence: Evidence, limits: Limits) -> Iterator[Check]:
        if not evidence.paired:
            return
        mean = self._mean_cosine(cosines(evidence.reference, evidence.candidate), evidence)
        if limits.min_cosine is not None:
            yield check_estimate("min_cosine", "Mean cosine", limits.min_cosine, mean, evidence)
        # Negated or reordered features keep their neighbours, and are of no use to an index or a head that exists.
        elif (guard := check_estimate("min_cosine", "Mean cosine", _LEAST_COSINE, mean, evidence)).verdict == "fail":
            yield guard
        if not (likeness := self._likeness(evidence)):
            return
        if (least := limits.min_neighbour_overlap) is not None:
            yield check_estimate("min_neighbour_overlap", "Neighbour overlap", least, likeness.overlap(), evidence)
        if not likeness.why_labels_say_nothing():
            limit, counts = DEFAULT_MAX_DROP if limits.max_drop is None else limits.max_drop, likeness.marks.outcomes()
            check = check_rate(_ACCURACY_DROP, limit, counts, evidence.method, evidence.alpha)
            # Only some of the images are queries.
            check.images_needed = check.images_needed and ceil(check.images_needed * len(likeness) / counts.total)
            yield check
        yield from super().checks(evidence, limits)
        yield from likeness.check_told_apart(least)
        slices = likeness.recognised.by_slice() if limits.max_slice_drop is None else []
        yield from filter(None, [check_groups("max_slice_drop", None, slices, _unlabelled(evidence))])

    def doubt_pair(self, evidence: Evidence, limits: Limits) -> str | None:
        if not (likeness := self._likeness(evidence)):
            return f"Under {FEWEST_PICTURES} different images cannot show that it tells images apart. Judge more."
        why = likeness.why_labels_say_nothing()
        if why and any(name.endswith("_drop") for name in limits.asked_for()):
            return f"No drop can be measured: {why}. Check the labels and --preprocess, or leave that limit out."
        return f"Accuracy cannot be compared: {why}. {_ASK_FOR_A_LIMIT}" if why and not _is_bounded(limits) else None

    def cautions(self, reference: Evidence, limits: Limits) -> Iterator[str]:
        if (size := self.run.labels.num_outputs) > LONGEST:
            yield (
                f"The {size:,} numbers of an image are folded into {LONGEST:,}. A cosine's distance from 1 is then off "
                f"by about {FOLDING_ERROR:.0%} of itself, which the interval allows for."
            )
        if not reference.has_labels or not (likeness := self._likeness(reference)):
            return
        if why := likeness.why_labels_say_nothing():
            yield f"Nearest-neighbour accuracy is not gated: {why}."
        elif absent := len({*reference.labels[:, 0]} - {*reference.labels[likeness.gallery.rows].ravel(), NO_CLASS}):
            yield f"Accuracy leaves out {absent:,} of the classes, which have no image in the gallery."

    def _mean_cosine(self, each: NDArray[np.float64], evidence: Evidence) -> Estimate:
        mean = Figure.mean(each, evidence.weights(), evidence).estimate()
        # All images are folded alike, so more of them do not average its error away.
        is_folded = self.run.labels.num_outputs > LONGEST
        return replace(mean, variance=mean.variance + is_folded * (FOLDING_ERROR * (1 - mean.value)) ** 2)

    def _likeness(self, evidence: Evidence) -> Likeness | None:
        """None on too few pictures. The search is what takes time, so each model's is made once."""
        if len(np.unique(evidence.content)) < FEWEST_PICTURES:
            return None
        for earlier in self._searched:
            if earlier.evidence is evidence:
                return earlier
        self._searched.append(Likeness(evidence, self._searched[-1] if self._searched else None))
        return self._searched[-1]


def features(outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
    """The output with a usual name for features, else the only one, else the only vector or input of a head."""
    able = [each for each in asked_for(outputs, asked, model, option) if _may_be_features(each)]
    named = [each for name in FEATURE_NAMES for each in able if each.name == name][:1]
    for found in (named, able, list(filter(is_features, able)), list(filter(is_row, able))):
        if len(found) == 1:
            return found[0]
    problem = "several outputs that may be" if able else "no output with several numbers to read as"
    raise EvalError(f"{model} has {problem} an image's features: {listed(outputs)}. Choose with {option}.")


def _may_be_features(output: Output) -> bool:
    is_number = output.dtype.startswith("float") or output.dtype == "int8"
    return is_number and any(size > 1 for size in output.shape or ())


def _unlabelled(evidence: Evidence) -> Evidence:
    return replace(evidence, labels=np.full_like(evidence.labels, NO_CLASS))


def _is_bounded(limits: Limits) -> bool:
    return limits.min_cosine is not None or limits.min_neighbour_overlap is not None
