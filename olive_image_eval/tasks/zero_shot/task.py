"""How a zero-shot model is recognised and fed, and how its image features become class scores."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.labels import LabelSpace
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.findings import Code, Finding
from olive_image_eval.options.base import flag
from olive_image_eval.records import Predictions
from olive_image_eval.tasks.classification.ranking import rank_scores
from olive_image_eval.tasks.classification.task import Classification
from olive_image_eval.tasks.embedding.neighbours import directions
from olive_image_eval.tasks.outputs import features
from olive_image_eval.tasks.setup import Context, Decoder, InputShapes, ModelSummary, Setup, decoder_of
from olive_image_eval.tasks.zero_shot.options import TEXT_OPTIONS
from olive_image_eval.tasks.zero_shot.prompts import MASK, TOKENS, Prompts
from olive_image_eval.tasks.zero_shot.text_features import TextFeatures

LOGITS = "logits_per_image"
"""The output with the class scores, in a graph that encodes the texts too."""
TEXT_ENCODER_NOT_JUDGED = Code(
    "text_encoder_not_judged",
    "warning",
    "The model's text input cannot take all prompts, so only its image encoder is judged.",
)


class ZeroShotSetup(Setup):
    """Reads the graph's own class scores where it can be given the prompts, and otherwise its image features."""

    own_options, needs_class_names = TEXT_OPTIONS, True

    @cached_property
    def _prompts(self) -> Prompts:
        return Prompts(self.context)

    @classmethod
    def constant_inputs(cls, context: Context, shapes: InputShapes) -> dict[str, NDArray[Any]]:
        shape = shapes.get(TOKENS, ())
        if len(shape := (None, None) if shape is None else shape) != 2:
            return {}
        rows, length = (size if isinstance(size, int) else None for size in shape)
        tokens = Prompts(context).tokens(rows, length) if context.options.task in (None, "zero-shot") else None
        # Without a tokenizer the graph runs on blank texts.
        blank = np.zeros((rows or 1, length or 1), np.int64)
        return tokens or {TOKENS: blank, MASK: blank + 1}

    def choose_outputs(self, model: ModelSummary) -> list[Output]:
        if self._prompts.are_encoded_by(model):
            return [next((each for each in model.offered if each.name == LOGITS), None) or features(model)]
        if model.asked == LOGITS:
            raise EvalError(
                f"{model.option}: the output {LOGITS} cannot be judged, because the model's text input cannot take all "
                "prompts. Leave the flag out."
            )
        return [features(model)]

    def label_space(self, outputs: Sequence[Output]) -> LabelSpace:
        return super().label_space(outputs) if self._prompts.are_the_users_inputs else self._prompts.space

    def settings(self) -> dict[str, Any]:
        return self._prompts.settings()

    def findings(self, outputs: Sequence[Output], space: LabelSpace) -> Iterator[Finding]:
        pairs = zip(self.context.models, outputs, strict=True)
        if any(TOKENS in model.constants and output.name != LOGITS for model, output in pairs):
            yield TEXT_ENCODER_NOT_JUDGED(
                "Only the graph's image encoder is judged, because its text input cannot take all prompts. The text "
                "encoder's output must only stay close to the reference's."
            )

    def decoder(self, outputs: Sequence[Output], run: RunFacts) -> Decoder:
        output = outputs[0]
        if output.name == LOGITS:
            return decoder_of(output, _rank_logits, subset=run.labels.subset)
        texts = self._prompts.features
        size, text_size = prod(output.shape or ()), texts.vectors.shape[1]
        if size != text_size:
            raise EvalError(
                f"The output {output.name!r} has {size:,} numbers for an image, and the text features {text_size:,}. "
                "Export the image encoder with its projection, or check --output-name and --text-model."
            )
        texts = TextFeatures(directions(texts.vectors), texts.scale, texts.bias)
        return decoder_of(output, rank_by_texts, texts=texts, subset=run.labels.subset)


class ZeroShot(Classification):
    """Once its records are made, a zero-shot model is judged and shown as any classifier is."""

    setup = ZeroShotSetup
    has_head, exported_outputs, scores_compete = False, ("image_embeds",), False

    @classmethod
    def recognise(cls, context: Context) -> str | None:
        if given := [name for name in TEXT_OPTIONS if getattr(context.options, name)]:
            return f"{flag(given[0])} is given"
        return f"the model gives {LOGITS}" if any(each.name == LOGITS for each in context.models[0].offered) else None

    @classmethod
    def recognise_checkpoint(cls, config: Mapping[str, Any]) -> str | None:
        # A whole CLIP or SigLIP model may not say what it was saved as.
        saved_as = str((config.get("architectures") or ["Model"])[0])
        is_whole = (
            saved_as.endswith(("Model", "ModelWithProjection")) and {"text_config", "vision_config"} <= config.keys()
        )
        return "it has an image and a text side" if is_whole else None


def rank_by_texts(output: NDArray[Any], *, texts: TextFeatures, subset: Sequence[int] | None) -> Predictions:
    """Return the records for some images' features, given text features whose rows have the length 1."""
    vectors = output.reshape(len(output), -1)
    with np.errstate(invalid="ignore"):  # An infinity becomes a NaN, which leaves the image without an answer.
        cosines = directions(vectors) @ texts.vectors.T
    cosines[~vectors.any(axis=1)] = np.nan  # A vector of zeros has no direction, and would tie every class.
    return _rank_logits(texts.scale * cosines + texts.bias, subset=subset)


def _rank_logits(logits: NDArray[Any], *, subset: Sequence[int] | None) -> Predictions:
    logits = logits.reshape(len(logits), -1)
    predictions = rank_scores(logits, subset)
    # Logits that happen to add up to 1 would be taken for probabilities. Lowered to a maximum of 0, they cannot be.
    with np.errstate(invalid="ignore"):
        lowered = logits - logits.max(axis=1, keepdims=True)
    predictions["probabilities"] = rank_scores(lowered, subset)["probabilities"]
    return predictions
