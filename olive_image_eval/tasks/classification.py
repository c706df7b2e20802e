"""One class for each image: the one with the highest score."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.groups import Group, Marks, slice_figures
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.limits import DROP, RATIO, SHARE, Rate, check_rate
from olive_image_eval.gate.preconditions import refuse
from olive_image_eval.gate.result import Check
from olive_image_eval.options.limits import DEFAULT_MAX_DROP, Limits
from olive_image_eval.records import NO_CLASS, Labels, Predictions, is_labelled
from olive_image_eval.tasks.answers import per_class, ranking
from olive_image_eval.tasks.answers.agreement import check_rarer_answers, wrong_in_different_ways
from olive_image_eval.tasks.answers.changes import calibration_error, describe_changes
from olive_image_eval.tasks.answers.doubts import doubt_labels, doubt_scores
from olive_image_eval.tasks.answers.label_changes import BIASED_LIMITS, Bounds
from olive_image_eval.tasks.base import Doubt, Reader, Task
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
        **dict.fromkeys(("max_class_drop", "max_slice_drop"), ("labels", "reference")),
        **dict.fromkeys(("min_accuracy", "min_recall"), ("labels",)),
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

    def marks(self, evidence: Evidence, k: int = 1) -> Marks:
        """Without labels, the reference's answer stands for the right one."""
        pair = evidence.reference, evidence.candidate
        if not evidence.has_labels:
            return Marks(evidence, ranking.is_answered(pair[0]), ranking.agrees(*pair), ranking.is_answered(pair[0]))
        before, after = (ranking.is_right(each, evidence.labels, k) for each in pair)
        return Marks(evidence, before, after, is_labelled(evidence.labels))

    def outcomes(self, counts: str, evidence: Evidence) -> Outcomes:
        if counts == "agreement":
            same = ranking.agrees(evidence.reference, evidence.candidate)
            return Outcomes.count(same, same, evidence.weights())
        marks = self.marks(evidence, 1 if counts == "top1" else ranking.TOP_K)
        return marks.outcomes() if evidence.has_labels else Outcomes(0, 0, 0, 0)

    def groups(self, evidence: Evidence) -> dict[str, list[Group]]:
        marks = self.marks(evidence)
        classes = evidence.labels[:, 0] if evidence.has_labels else evidence.reference["top_k"][:, 0]
        return {
            "max_class_drop": marks.by_class(classes, self.run.labels.class_names),
            "max_slice_drop": marks.by_slice(),
        }

    def figures(self, evidence: Evidence) -> dict[str, Any]:
        answers, method = evidence.candidate, evidence.method
        top1, top5, same = (self.outcomes(counts, evidence) for counts in ("top1", "top5", "agreement"))
        classes, slices = self.groups(evidence).values()
        figures: dict[str, Any] = {"ties": int(answers["tied"].sum()), "slices": slice_figures(slices, evidence)}
        if top1.total:
            sample = ~evidence.probed
            figures["calibration_error"] = calibration_error(answers[sample], evidence.labels[sample])
            figures["classes"] = per_class.class_figures(self.marks(evidence), classes, self.run.labels.num_outputs)
            for name, counts in (("top1", top1), ("top5", top5)):
                figures |= {
                    name: counts.right_after / counts.total,
                    f"{name}_interval": SHARE.interval(counts, method, evidence.alpha),
                }
        else:
            figures["answers"] = dict(Counter(answers["top_k"][self.is_answered(answers), 0].tolist()).most_common())
        if evidence.paired:
            figures["agreement"] = same.right_after / same.total
            figures["changes"] = describe_changes(
                evidence.reference, answers, evidence.labels, classes if top1.total else []
            )
        if evidence.paired and top1.total:
            figures |= {"lost": round(top1.lost), "gained": round(top1.gained)}
            figures |= {
                "drop": DROP.interval(top1, method, evidence.alpha),
                "top5_drop": DROP.interval(top5, method, evidence.alpha),
            }
        if evidence.paired and evidence.of_changes:
            figures |= Bounds.of(evidence, *evidence.of_changes).figures()
        return figures

    def require_judgeable(self, limits: Limits, *, paired: bool, labelled: bool) -> None:
        if limits.label_changes:
            refuse(
                limits,
                BIASED_LIMITS,
                "under --label-changes only changed images have labels, which are a biased sample",
            )
            if not paired or self.run.early_stop:
                raise EvalError("--label-changes needs a reference and a candidate, and cannot stop early.")
            labelled = True
        super().require_judgeable(limits, paired=paired, labelled=labelled)
        for name in limits.min_recall:
            per_class.find_class(name, self.run.labels)
        if paired and not labelled and limits.min_agreement is None:
            raise EvalError(
                "No image has a label, so accuracy cannot be compared. Use --label-changes and label only the images "
                "on which the models differ, or say how often they must agree, for example --min-agreement 95%."
            )

    def rates(self, limits: Limits, *, paired: bool, labelled: bool) -> dict[Rate, float]:
        values = {kind: getattr(limits, kind.name) for kind in RATES}
        if paired and labelled and limits.max_drop is None:
            values[RATES[0]] = DEFAULT_MAX_DROP
        return {kind: value for kind, value in values.items() if value is not None}

    def checks(self, evidence: Evidence, limits: Limits) -> Iterator[Check]:
        if evidence.of_changes:
            (drop, limit), *others = self.rates(limits, paired=True, labelled=True).items()
            yield from Bounds.of(evidence, *evidence.of_changes).checks(
                drop, limit, limits, self.run.labels.class_names
            )
            for kind, least in others:
                yield check_rate(kind, least, self.outcomes(kind.counts, evidence), evidence.method, evidence.alpha)
        else:
            yield from super().checks(evidence, limits)
        if limits.min_recall:
            classes = self.groups(evidence)["max_class_drop"]
            yield from per_class.check_recalls(limits.min_recall, classes, self.run.labels, evidence)
        if limits.min_agreement is not None and (check := check_rarer_answers(evidence, limits.min_agreement)):
            yield check

    def doubt(self, reference: Evidence) -> Doubt | None:
        return doubt_scores(reference, self.run) or doubt_labels(reference, self.run.labels)

    def doubt_pair(self, evidence: Evidence, limits: Limits) -> str | None:
        marks = self.marks(evidence) if evidence.has_labels else None
        if evidence.of_changes and evidence.own_labels is not None:
            marks = Bounds.of(evidence, *evidence.of_changes).known()
            # Where the models agree, the data's own labels are no sample of the changes.
            own = np.where(
                ranking.agrees(evidence.reference, evidence.candidate)[:, None], evidence.own_labels, NO_CLASS
            )
            doubt = doubt_labels(replace(evidence, labels=own), self.run.labels)
            if doubt and doubt.label_map and not doubt.only_warns:
                return doubt.text
        return wrong_in_different_ways(marks) if marks and marks.among.any() and limits.min_agreement is None else None

    def unjudged_classes(self, evidence: Evidence) -> list[int]:
        return per_class.unjudged(set(evidence.labels.ravel().tolist()), self.run.labels) if evidence.has_labels else []

    def cautions(self, reference: Evidence, limits: Limits) -> Iterator[str]:
        answers = reference.candidate["top_k"][:, 0]
        if several := np.count_nonzero(reference.labels[:, 1:2] != NO_CLASS):
            yield (
                f"{several:,} images have several labels, and any of them counts as right. "
                "If the model should give them all, use --task multilabel."
            )
        if not reference.has_labels and len(answers) >= _FEWEST_TO_EXPECT_VARIETY and np.ptp(answers) == 0:
            name = self.run.models[0].name
            yield f"{name} names one class for every image. If they are of several, check --preprocess."
        if (
            limits.max_top5_drop is not None
            and len(self.run.labels.subset or self.run.labels.class_names) <= ranking.TOP_K
        ):
            yield "--max-top5-drop gates nothing: with five classes or fewer, the label is always among the top five."
