"""The metrics, checks and doubts that a binary model has besides those of any classifier."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Facts, RunFacts
from olive_image_eval.findings import Code, Finding
from olive_image_eval.gate.estimates import Influences
from olive_image_eval.gate.metric import Check, Metric
from olive_image_eval.gate.preconditions import refuse
from olive_image_eval.gate.subgroups import drop_metric
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS, is_labelled
from olive_image_eval.tasks import thresholds
from olive_image_eval.tasks.binary.scores import by_class
from olive_image_eval.tasks.classification import judge as classification
from olive_image_eval.tasks.classification.judge import ClassificationDetails, ClassificationJudge
from olive_image_eval.tasks.classification.ranking import is_answered
from olive_image_eval.tasks.curves import Curve
from olive_image_eval.tasks.judge import AGREEMENT, BOTH

PRECISION = Metric(name="precision", title="Precision", has_interval=False)
RECALL = Metric(name="recall", title="Recall", has_interval=False)
AUC = Metric(name="auc", title="AUC", shown="headline")
AUC_DROP = drop_metric("auc_drop", "AUC drop", option="max_auc_drop")
ONE_CLASS_LABELLED = Code("one_class_labelled", "error", "All labelled images of a binary task have the same class.")


class RocPoint(Facts):
    """A point of the ROC curve."""

    false_positive_rate: float
    true_positive_rate: float


class BinaryDetails(ClassificationDetails, thresholds.ThresholdDetails):
    """The further figures of a binary model."""

    roc: list[RocPoint] = []
    """The ROC curve from (0, 0) to (1, 1), thinned to about 200 points. It is empty unless both classes have images."""


class BinaryJudge(ClassificationJudge):
    """Class 1 is the positive class, which precision and recall are about."""

    needs = {
        **{name: needs for name, needs in ClassificationJudge.needs.items() if name != "max_top5_drop"},
        "max_auc_drop": BOTH,
        "threshold": (),
    }
    own_metrics = (classification.TOP1.metric, classification.CALIBRATION_ERROR, PRECISION, RECALL, AUC)
    paired_metrics = (classification.TOP1_DROP.metric, AGREEMENT.metric, AUC_DROP)
    details_type, set_up_flags = BinaryDetails, "--threshold and --preprocess"
    rates = tuple(rate for rate in ClassificationJudge.rates if rate.counts != "top5")

    @classmethod
    def require_judgeable(cls, run: RunFacts, limits: Limits, *, paired: bool, labelled: bool) -> None:
        super().require_judgeable(run, limits, paired=paired, labelled=labelled)
        if run.early_stop:
            refuse(limits, ["max_auc_drop"], "its interval needs a fixed set of images; leave out --early-stop")

    @classmethod
    def recall_limits(cls, run: RunFacts, limits: Limits) -> dict[str, float]:
        # A --min-recall that names no class means the positive one.
        return {name or run.labels.class_names[1]: least for name, least in limits.min_recall.items()}

    @cached_property
    def curve(self) -> Curve | None:
        """The ranking of the images by this model's scores, or None unless both classes have images."""
        evidence, truth = self.evidence, self.evidence.labels[:, 0] == 1
        if not {0, 1} <= set(evidence.labels[~evidence.probed, 0].tolist()):
            return None
        # Large logits all have the probability 1, so the scores rank better. An image without a score ranks worst.
        margin = np.diff(by_class(evidence.candidate, "scores"))[:, 0]
        scores = np.where(is_answered(evidence.candidate), margin, np.where(truth, -np.inf, np.inf))
        return Curve(scores, truth, evidence.weights(is_labelled(evidence.labels)))

    @cached_property
    def auc(self) -> Influences | None:
        """The area under the ROC curve."""
        curve = self.curve
        return Influences(*curve.area(), 1 / min(curve.positives, curve.negatives), self.evidence) if curve else None

    def measure(self) -> Iterator[Metric]:
        yield from super().measure()
        evidence = self.evidence
        weights = evidence.weights(is_labelled(evidence.labels))
        truth, said = evidence.labels[:, 0] == 1, evidence.candidate["top_k"][:, 0] == 1
        for metric, among in ((PRECISION, said), (RECALL, truth)):
            if weights @ among:
                yield metric.measured(float(weights @ (said & truth) / (weights @ among)))
        if self.auc and evidence.method == "anytime":
            yield AUC.measured(self.auc.value)
        elif self.auc:
            yield self.auc.estimate().as_metric(AUC)
            if self.reference and self.reference.auc:
                yield self.reference.auc.drop_to(self.auc).as_metric(AUC_DROP)

    def details(self) -> dict[str, Any]:
        before, after = (each["top_k"][:, :1] == 1 for each in (self.evidence.reference, self.evidence.candidate))
        roc = [RocPoint(false_positive_rate=x, true_positive_rate=y) for x, y in self.curve.roc()] if self.curve else []
        return super().details() | thresholds.details(self.run, self.evidence, before, after) | {"roc": roc}

    def checks(self) -> Iterator[Check]:
        evidence, limits = self.evidence, self.limits
        if limits.max_auc_drop is not None and not self.curve:
            raise EvalError("--max-auc-drop cannot be measured: it needs labelled images of both classes.")
        yield from super().checks()
        if not evidence.paired or limits.max_class_drop is not None:
            return
        marked, answers = self.correctness, evidence.reference["top_k"][:, 0]
        for label, name in enumerate(self.run.labels.class_names):
            given = (marked.before | ~is_labelled(evidence.labels)) & (answers == label)
            if evidence.labels_of_changes:
                has, has_not = evidence.labels_of_changes
                given &= ~((has == 1 - label).any(axis=1) | (has_not == label).any(axis=1))
            yield from thresholds.check_silence(
                evidence, limits, given, evidence.candidate["top_k"][:, 0] == label, f"the answer {name!r}"
            )

    def doubt_reference(self) -> Iterator[Finding]:
        for doubt in super().doubt_reference():
            is_guessing = doubt.code == codes.REFERENCE_GUESSES.name
            yield (
                codes.REFERENCE_GUESSES(f"{doubt.message} Or --threshold does not suit the model.")
                if is_guessing
                else doubt
            )
        labelled = set(self.evidence.labels[:, 0].tolist()) - {NO_CLASS}
        if len(labelled) == 1 and (len(self.run.models) > 1 or self.limits.asked_for()):
            yield ONE_CLASS_LABELLED(
                f"Only images of the class {self.run.labels.class_names[labelled.pop()]!r} have a label, so a model "
                "that always gives that answer would be perfect. Label images of the other class too. An empty cell "
                "means unlabelled, so write 0 where it means no."
            )

    def doubt_reading(self) -> Iterator[Finding]:
        return thresholds.doubt_activations(self.run, self.evidence)

    def cautions(self) -> Iterator[Finding]:
        yield from super().cautions()
        yield from thresholds.say_how_read(self.run.models[0], self.evidence.reference["scores"])
