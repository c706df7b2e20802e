"""How a binary model is recognised, and how its scores become answers."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.records import Labels, Predictions, Targets
from olive_image_eval.tasks import thresholds
from olive_image_eval.tasks.binary import scores
from olive_image_eval.tasks.binary.judge import BinaryJudge
from olive_image_eval.tasks.binary.view import BinaryView
from olive_image_eval.tasks.classification.task import Classification
from olive_image_eval.tasks.outputs import asked_for, is_features, is_row, is_single_score, listed
from olive_image_eval.tasks.setup import Context, Decoder, ModelSummary, Setup, decoder_of


class BinarySetup(Setup):
    """Reads the one output that has a single score, or a score for each of two classes."""

    def choose_outputs(self, model: ModelSummary) -> list[Output]:
        able = [each for each in asked_for(model) if is_single_score(each) or _is_pair(each)]
        final = [each for each in able if each.name == "logits"] or [each for each in able if not is_features(each)]
        if len(final or able) == 1:
            return [thresholds.with_known_scale((final or able)[0], model)]
        cure = f"Choose with {model.option}" if able else "For more classes, give --task classification or multilabel"
        raise EvalError(
            f"--task binary reads one score or two, and {model.path} gives {listed(model.outputs)}. {cure}."
        )

    def count_classes(self, output: Output) -> int:
        return 2

    def class_names(self) -> Sequence[str] | None:
        # The name of a single score does not say which of the data's classes lacks it.
        names = super().class_names()
        return None if names and len(names) == 1 else names

    def decoder(self, outputs: Sequence[Output], run: RunFacts) -> Decoder:
        return decoder_of(outputs[0], scores.read_scores, are_probabilities=outputs[0].activation is not None)


class Binary(Classification):
    """A classifier of two classes whose answer depends on `--threshold`."""

    setup, judge, view = BinarySetup, BinaryJudge, BinaryView

    @classmethod
    def recognise(cls, context: Context) -> str | None:
        return "the model gives one score" if any(_has_one_score(each.offered) for each in context.models) else None

    @classmethod
    def recognise_checkpoint(cls, config: Mapping[str, Any]) -> str | None:
        classes = config.get("num_classes", len(config.get("id2label") or ()))
        has_head = all("Classification" in name for name in config.get("architectures") or ())
        is_binary = has_head and classes == 1 and config.get("problem_type") != "regression"
        return "the model gives one score" if is_binary else None

    def with_threshold(self, predictions: list[Predictions]) -> list[Predictions]:
        kinds = thresholds.are_probabilities(self.run.models, [scores.by_class(each, "scores") for each in predictions])
        singles = [model.output is not None and is_single_score(model.output) for model in self.run.models]
        return [
            scores.answered(each, scores.probability_from_scores(each, *how), thresholds.threshold_of(self.run))
            for each, *how in zip(predictions, kinds, singles, strict=True)
        ]

    def losses(
        self, reference: Predictions, candidate: Predictions, labels: Labels, targets: Targets | None
    ) -> NDArray[np.float32]:
        # Pictures are chosen during the scoring, when the records still have the default threshold.
        before, after = (
            scores.answered(each, scores.by_class(each, "probabilities")[:, 1], thresholds.threshold_of(self.run))
            for each in (reference, candidate)
        )
        return super().losses(before, after, labels, targets)


def _is_pair(output: Output) -> bool:
    return is_row(output) and prod(output.shape or ()) == 2 and not output.ranked


def _has_one_score(outputs: Sequence[Output]) -> bool:
    """Return whether a model gives a single score, and no row of scores but the features that it is computed from."""
    rows = [each for each in outputs if is_row(each) and (not is_features(each) or each.name == "logits")]
    return any(map(is_single_score, outputs)) and not rows
