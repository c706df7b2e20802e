"""Classification by the likeness of an image's features to those of a text for each class, as in CLIP and SigLIP."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.records import Predictions
from olive_image_eval.tasks.answers.ranking import rank_scores
from olive_image_eval.tasks.base import Reader
from olive_image_eval.tasks.classification import Classification
from olive_image_eval.tasks.embedding import features
from olive_image_eval.tasks.neighbours import directions

LOGITS = "logits_per_image"
"""The class scores of a graph that encodes the texts too."""


@dataclass(frozen=True)
class TextFeatures:
    vectors: NDArray[np.floating]
    """A row for each class."""
    scale: float = 100.0
    bias: float = 0.0
    """A score is `scale` times the cosine, plus `bias`. Neither changes an answer."""


class ZeroShot(Classification):
    def __init__(self, run: RunFacts, texts: TextFeatures | None = None) -> None:
        """The `texts` are needed only to read an image encoder, and not to judge records."""
        super().__init__(run)
        self._texts = texts

    @classmethod
    def choose_output(cls, outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
        return features(outputs, asked, model, option)

    def reader(self, output: Output) -> Reader:
        if self._texts is None or output.name == LOGITS:
            return partial(_rank_logits, subset=self.run.labels.subset)
        size, text_size = prod(output.shape or ()), self._texts.vectors.shape[1]
        if size != text_size:
            raise EvalError(
                f"The output {output.name!r} has {size:,} numbers for an image, and the text features {text_size:,}. "
                "Export the image encoder with its projection, or check --output-name and --text-model."
            )
        texts = TextFeatures(directions(self._texts.vectors), self._texts.scale, self._texts.bias)
        return partial(_read, texts=texts, subset=self.run.labels.subset)


def _read(output: NDArray[Any], *, texts: TextFeatures, subset: Sequence[int] | None) -> Predictions:
    with np.errstate(invalid="ignore"):  # An infinity becomes a NaN, and the image unanswered.
        likeness = directions(output.reshape(len(output), -1)) @ texts.vectors.T
    likeness[~output.reshape(len(output), -1).any(axis=1)] = np.nan  # Without a direction it would tie every class.
    return _rank_logits(texts.scale * likeness + texts.bias, subset=subset)


def _rank_logits(logits: NDArray[Any], *, subset: Sequence[int] | None) -> Predictions:
    """A row that happens to add up to 1 would pass for probabilities, so those come from a row that cannot."""
    logits = logits.reshape(len(logits), -1)
    predictions = rank_scores(logits, subset)
    with np.errstate(invalid="ignore"):
        lowered = logits - logits.max(axis=1, keepdims=True)
    predictions["probabilities"] = rank_scores(lowered, subset)["probabilities"]
    return predictions
