"""One class for each image: the one with the highest score."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output
from olive_image_eval.judge.evidence import Evidence
from olive_image_eval.judge.intervals import Outcomes
from olive_image_eval.judge.limits import DROP, RATIO, SHARE, Rate
from olive_image_eval.options.limits import DEFAULT_MAX_DROP, Limits
from olive_image_eval.records import NO_CLASS, Labels, Predictions, is_labelled
from olive_image_eval.tasks.answers import ranking
from olive_image_eval.tasks.answers.changes import calibration_error, describe_changes
from olive_image_eval.tasks.answers.doubts import near_chance
from olive_image_eval.tasks.base import Reader, Task
from olive_image_eval.tasks.outputs import class_scores

RATES = (
    Rate("max_drop", "Top-1 drop", DROP, "top1"),
    Rate("max_top5_drop", "Top-5 drop", DROP, "top5"),
    Rate("min_relative_accuracy", "Top-1 relative to the reference", RATIO, "top1"),
    Rate("min_accuracy", "Top-1 accuracy", SHARE, "top1"),
    Rate("min_agreement", "Agreement with the reference", SHARE, "agreement", needs_labels=False),
)
_FEWEST_TO_EXPECT_VARIETY = 20


class Classification(Task):
    needs = {
        **dict.fromkeys(("max_drop", "max_top5_drop", "min_relative_accuracy"), ("labels", "reference")),
        "min_accuracy": ("labels",),
        "min_agreement": ("reference",),
    }
    record = ranking.PREDICTION

    @classmethod
    def choose_output(cls, outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
        return class_scores(outputs, asked, model, option)

    def reader(self, output: Output) -> Reader:
        return partial(ranking.rank_scores, subset=self.run.labels.subset)

    def blank(self, count: int) -> Predictions:
        return np.full(count, np.array((NO_CLASS, 0, 0, False), self.record))

    def filled(self, predictions: Predictions) -> ArrayLike:
        return np.asarray(predictions["top_k"] != NO_CLASS)

    def is_answered(self, predictions: Predictions) -> NDArray[np.bool_]:
        return ranking.is_answered(predictions)

    def losses(self, reference: Predictions, candidate: Predictions, labels: Labels) -> NDArray[np.float32]:
        """The losses that the reference was surest of are the least likely to be near-ties."""
        return np.asarray(ranking.is_lost(reference, candidate, labels) * reference["probabilities"][:, 0])

    def figures(self, evidence: Evidence) -> dict[str, Any]:
        answers, method = evidence.candidate, evidence.method
        top1, top5, same = (self.outcomes(counts, evidence) for counts in ("top1", "top5", "agreement"))
        own = {"ties": int(answers["tied"].sum()), "calibration_error": calibration_error(answers, evidence.labels)}
        figures: dict[str, Any] = own
        if evidence.has_labels:
            for name, counts in (("top1", top1), ("top5", top5)):
                figures |= {name: counts.right_after / counts.total, f"{name}_interval": SHARE.interval(counts, method)}
        if evidence.paired:
            figures["agreement"] = same.right_after / same.total
            figures["changes"] = describe_changes(evidence.reference, answers, evidence.labels)
        if evidence.paired and evidence.has_labels:
            figures |= {"lost": round(top1.lost), "gained": round(top1.gained)}
            figures |= {"drop": DROP.interval(top1, method), "top5_drop": DROP.interval(top5, method)}
        return figures

    def require_judgeable(self, limits: Limits, *, paired: bool, labelled: bool) -> None:
        super().require_judgeable(limits, paired=paired, labelled=labelled)
        if paired and not labelled and limits.min_agreement is None:
            raise EvalError(
                "No image has a label, so accuracy cannot be compared. Give labelled data, or say how often the "
                "candidate must give the reference's answer, for example --min-agreement 95%."
            )

    def rates(self, limits: Limits, *, paired: bool, labelled: bool) -> dict[Rate, float]:
        values = {kind: getattr(limits, kind.name) for kind in RATES}
        if paired and labelled and limits.max_drop is None:
            values[RATES[0]] = DEFAULT_MAX_DROP
        return {kind: value for kind, value in values.items() if value is not None}

    def outcomes(self, counts: str, evidence: Evidence) -> Outcomes:
        pair = evidence.reference, evidence.candidate
        if counts == "agreement":
            same = ranking.agrees(*pair)
            return Outcomes.count(same, same, evidence.weights())
        before, after = (
            ranking.is_right(each, evidence.labels, 1 if counts == "top1" else ranking.TOP_K) for each in pair
        )
        return Outcomes.count(before, after, evidence.weights(is_labelled(evidence.labels)))

    def doubt(self, reference: Evidence) -> str | None:
        labels = self.run.labels
        return near_chance(reference.candidate, reference.labels, len(labels.subset or labels.class_names))

    def cautions(self, reference: Evidence, limits: Limits) -> Iterator[str]:
        answers = reference.candidate["top_k"][:, 0]
        if several := np.count_nonzero(reference.labels[:, 1:2] != NO_CLASS):
            yield f"{several:,} images have several labels, and any of them counts as right."
        if not reference.has_labels and len(answers) >= _FEWEST_TO_EXPECT_VARIETY and np.ptp(answers) == 0:
            name = self.run.models[0].name
            yield f"{name} names one class for every image. If they are of several, check --preprocess."
