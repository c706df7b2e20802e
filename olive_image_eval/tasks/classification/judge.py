"""The metrics, checks and doubts of the task classification."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Facts, RunFacts
from olive_image_eval.findings import Code, Finding
from olive_image_eval.gate.coverage import Subgroups
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.metric import Check, Metric
from olive_image_eval.gate.preconditions import refuse
from olive_image_eval.gate.rates import DROP, RATIO, SHARE, Rate
from olive_image_eval.gate.slice_recalls import ClassInSlice, by_class_in_slice
from olive_image_eval.gate.subgroups import Correctness, Subgroup, drop_metric
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS, is_labelled
from olive_image_eval.tasks.classification import doubts, per_class, ranking
from olive_image_eval.tasks.classification.agreement import check_rarer_answers, wrong_in_different_ways
from olive_image_eval.tasks.classification.changes import calibration_error, describe_changes
from olive_image_eval.tasks.classification.label_changes import BIASED_LIMITS, Bounds
from olive_image_eval.tasks.judge import AGREEMENT, BOTH, Judge, absent_classes

TOP1 = Rate(
    Metric(name="top1", title="Top-1", full_title="Top-1 accuracy", option="min_accuracy", shown="headline"),
    SHARE,
    "top1",
)
TOP5 = Rate(Metric(name="top5", title="Top-5"), SHARE, "top5")
TOP1_DROP = Rate(drop_metric("drop", "Top-1 drop", option="max_drop"), DROP, "top1")
TOP5_DROP = Rate(drop_metric("top5_drop", "Top-5 drop", option="max_top5_drop", shown="detail"), DROP, "top5")
RELATIVE_ACCURACY = Rate(
    Metric(name="relative", title="Top-1 relative to the reference", option="min_relative_accuracy", shown="never"),
    RATIO,
    "top1",
)
CALIBRATION_ERROR = Metric(
    name="calibration_error", title="Calibration error", higher_is_better=False, shown="detail", has_interval=False
)

SEVERAL_LABELS = Code("several_labels", "warning", "Some images have several labels, of which any counts as right.")


class ClassificationDetails(Facts):
    """The further figures of a model that answers with one class."""

    ties: int = 0
    """The number of images whose two best scores are equal. The lower class index wins."""
    answers: dict[int, int] = {}
    """The number of images for each predicted class, the most frequent first. It is empty if any image has a label."""


class ClassificationJudge(Judge):
    """An image is right if its best class is one of its labels."""

    needs = {
        **dict.fromkeys(("max_drop", "max_top5_drop", "min_relative_accuracy"), BOTH),
        **dict.fromkeys(("max_class_drop", "max_slice_drop"), BOTH),
        **dict.fromkeys(("min_accuracy", "min_recall"), ("labels",)),
        "min_agreement": ("reference",),
    }
    own_metrics: ClassVar[tuple[Metric, ...]] = (TOP1.metric, TOP5.metric, CALIBRATION_ERROR)
    paired_metrics = (TOP1_DROP.metric, TOP5_DROP.metric, AGREEMENT.metric)
    details_type: ClassVar[type[Facts]] = ClassificationDetails
    rates: ClassVar[tuple[Rate, ...]] = (TOP1, TOP5, TOP1_DROP, TOP5_DROP, RELATIVE_ACCURACY, AGREEMENT)
    stops_early = takes_label_changes = True
    set_up_flags: ClassVar[str] = "--preprocess"
    """The flags to check when the reference's answers make no sense."""

    @classmethod
    def require_judgeable(cls, run: RunFacts, limits: Limits, *, paired: bool, labelled: bool) -> None:
        if limits.label_changes:
            why = "under --label-changes only changed images have labels, which are a biased sample"
            refuse(limits, BIASED_LIMITS, why)
            if not paired or run.early_stop:
                raise EvalError("--label-changes needs a reference and a candidate, and cannot stop early.")
            labelled = True
        super().require_judgeable(run, limits, paired=paired, labelled=labelled)
        for name in cls.recall_limits(run, limits):
            per_class.find_class(name, run.labels)
        if paired and not labelled and limits.min_agreement is None:
            raise EvalError(
                "No image has a label, so accuracy cannot be compared. Use --label-changes and label only the images "
                "on which the models differ, or say how often they must agree, for example --min-agreement 95%."
            )

    @classmethod
    def recall_limits(cls, run: RunFacts, limits: Limits) -> dict[str, float]:
        """Return the least recall that was asked for, by the name of the class."""
        return limits.min_recall

    @cached_property
    def correctness(self) -> Correctness:
        """Which images each model got right. Without labels, the reference's answer stands for the right one."""
        evidence, pair = self.evidence, (self.evidence.reference, self.evidence.candidate)
        if not evidence.has_labels:
            return Correctness(
                evidence, ranking.is_answered(pair[0]), ranking.agrees(*pair), ranking.is_answered(pair[0])
            )
        before, after = (ranking.is_right(each, evidence.labels) for each in pair)
        return Correctness(evidence, before, after, is_labelled(evidence.labels))

    @cached_property
    def bounds(self) -> Bounds | None:
        """Under `--label-changes`, what the labels so far leave possible for this candidate."""
        evidence = self.evidence
        return (
            Bounds.of(evidence, *evidence.labels_of_changes) if evidence.paired and evidence.labels_of_changes else None
        )

    @cached_property
    def subgroups(self) -> Subgroups:
        evidence = self.evidence
        classes = evidence.labels[:, 0] if evidence.has_labels else evidence.reference["top_k"][:, 0]
        return {
            "class": self.correctness.by_class(classes, self.run.labels.class_names),
            "slice": self.correctness.by_slice(),
        }

    @cached_property
    def classes_in_slices(self) -> list[ClassInSlice]:
        if not self.evidence.has_labels:
            return []
        return by_class_in_slice(self.correctness, self.evidence.labels[:, 0], self.run.labels.class_names)

    def outcomes(self, counts: str) -> Outcomes:
        evidence, pair = self.evidence, (self.evidence.reference, self.evidence.candidate)
        if counts == "agreement":
            same = ranking.agrees(*pair)
            return Correctness(evidence, same, same, np.ones_like(same)).outcomes()
        before, after = (
            ranking.is_right(each, evidence.labels, 1 if counts == "top1" else ranking.TOP_K) for each in pair
        )
        return Correctness(evidence, before, after, is_labelled(evidence.labels)).outcomes()

    def measure(self) -> Iterator[Metric]:
        if self.bounds and self.bounds.worst.among.any():
            yield TOP1_DROP.metric.replace(option=None).measured(self.bounds.drop())  # `Bounds.checks` judges it.
        yield from super().measure()
        sample = ~self.evidence.probed
        if (error := calibration_error(self.evidence.candidate[sample], self.evidence.labels[sample])) is not None:
            yield CALIBRATION_ERROR.measured(error)

    def details(self) -> dict[str, Any]:
        evidence, answers, counts = self.evidence, self.evidence.candidate, self.outcomes("top1").in_images()
        details = super().details() | {"ties": int(answers["tied"].sum())}
        classes = self.subgroups["class"] if counts.total else []
        if counts.total:
            details["classes"] = per_class.class_figures(self.correctness, classes, self.run.labels.num_outputs)
        else:
            details["answers"] = dict(Counter(answers["top_k"][ranking.is_answered(answers), 0].tolist()).most_common())
        if evidence.paired:
            details["changes"] = describe_changes(evidence.reference, answers, evidence.labels, classes)
        if evidence.paired and counts.total:
            details |= {"lost": round(counts.lost), "gained": round(counts.gained)}
        return details | (self.bounds.details() if self.bounds else {})

    def checks(self) -> Iterator[Check]:
        if self.bounds:
            yield from self.bounds.check_drop(TOP1_DROP, self.limits)
        yield from super().checks()
        recalls = self.recall_limits(self.run, self.limits)
        yield from per_class.check_recalls(recalls, self.subgroups["class"], self.run.labels, self.evidence)
        if self.limits.min_agreement is not None:
            yield from check_rarer_answers(self.evidence, self.limits.min_agreement)

    def check_subgroups(self) -> Iterator[Check]:
        if self.bounds:
            return self.bounds.check_subgroups(self.limits, self.run.labels.class_names)
        return super().check_subgroups()

    def check_slice_recalls(self) -> Iterator[Check]:
        if self.bounds:
            return self.bounds.check_slice_recalls(self.limits, self.run.labels.class_names)
        return super().check_slice_recalls()

    def answer_changes(self) -> tuple[Correctness, Sequence[Subgroup]] | None:
        if self.bounds:  # Its own guard takes the classes by the reference's answer already.
            return None
        evidence, same = self.evidence, ranking.agrees(self.evidence.reference, self.evidence.candidate)
        gained = self.correctness.after & ~self.correctness.before
        changes = Correctness(evidence, ~gained, same | gained, ranking.is_answered(evidence.reference))
        return changes, changes.by_class(evidence.reference["top_k"][:, 0], self.run.labels.class_names)

    def doubt_reference(self) -> Iterator[Finding]:
        yield from doubts.doubt_scores(self.evidence, self.run)
        yield from doubts.doubt_labels(self.evidence, self.run.labels)

    def doubt_pair(self) -> Iterator[Finding]:
        evidence, answers = self.evidence, self.evidence.reference["top_k"][:, 0]
        if evidence.content.any() and np.ptp(answers) == 0:
            yield codes.REFERENCE_GIVES_ONE_ANSWER(
                f"The reference gives every image the same answer, {self.run.labels.class_names[answers[0]]!r}, so a "
                "candidate that ignores its input would agree with it. Add images of other classes, or check "
                f"{self.set_up_flags}."
            )
        marked = self.correctness if evidence.has_labels else None
        if self.bounds and evidence.data_labels is not None:
            marked = self.bounds.known()
            # Where the models agree, the data's own labels are not biased by the choice of the changes.
            unbiased = np.where(self.bounds.changed[:, None], NO_CLASS, evidence.data_labels)
            found = doubts.doubt_labels(replace(evidence, labels=unbiased), self.run.labels)
            yield from (each for each in found if each.code == codes.LABELS_IN_OTHER_ORDER.name)
            yield from self.bounds.doubt_labels(TOP1_DROP, self.limits)
        if marked and marked.among.any() and self.limits.min_agreement is None:
            yield from wrong_in_different_ways(marked)

    def cautions(self) -> Iterator[Finding]:
        evidence, labels = self.evidence, self.run.labels
        if several := np.count_nonzero(evidence.labels[:, 1:2] != NO_CLASS):
            yield SEVERAL_LABELS(f"{several:,} images have several labels, and any of them counts as right.")
        if self.limits.max_top5_drop is not None and len(labels.subset or labels.class_names) <= ranking.TOP_K:
            yield codes.OPTION_WITHOUT_EFFECT(
                "--max-top5-drop gates nothing: with five classes or fewer, the label is always among the top five."
            )

    def unjudged_classes(self) -> list[int]:
        return absent_classes(self.evidence, self.run.labels)
