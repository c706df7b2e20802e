"""The classes of a zero-shot run, their texts, and how those reach the models."""

import hashlib
import json
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from olive_image_eval.data.labels import LabelSpace, resolve_labels
from olive_image_eval.data.labels.files import read_class_names
from olive_image_eval.errors import EvalError
from olive_image_eval.tasks.setup import Context, ModelSummary
from olive_image_eval.tasks.zero_shot.options import CLASS_IN_PROMPT, DEFAULT_PROMPT, TEXT_OPTIONS
from olive_image_eval.tasks.zero_shot.text_features import TextFeatures, TextModel, has_text_side, read_text_features

TOKENS, MASK = "input_ids", "attention_mask"
MOST_TEXTS_FED = 32
"""A graph encodes its texts anew for each batch, so one that takes any number is given no more than these."""


class Prompts:
    """The classes of a run and their texts. A stored run lends its text options to a run that gives none."""

    def __init__(self, context: Context) -> None:
        options = context.options
        for earlier in filter(None, (model.earlier_run for model in context.models)):
            lent = {name: earlier.options.get(name) for name in TEXT_OPTIONS if getattr(options, name) is None}
            if options.text_model is None and options.text_features is None:
                options = options.model_copy(update=lent)
        self._source, self._options = context.source, options
        if options.text_features is not None and (options.text_model or options.prompt):
            raise EvalError(
                "--text-features are encoded already, so --text-model and --prompt would have no effect. Leave out "
                "either those flags or --text-features."
            )
        self._file = None if options.text_features is None else read_text_features(options.text_features)
        self.are_the_users_inputs = bool(options.constant_inputs) and not any(
            getattr(options, name) for name in TEXT_OPTIONS
        )
        """The texts came as tokens in --constant-inputs, so nothing is known of them."""
        configured = context.configured_by
        spec = options.text_model or (configured if configured and has_text_side(configured) else None)
        self._model = TextModel(spec) if spec and not (self._file or self.are_the_users_inputs) else None
        if not (self._model or self._file or self.are_the_users_inputs):
            raise EvalError(
                "The task zero-shot needs a text for each class. Give --text-model, the Hub id or folder of the CLIP "
                "or SigLIP model, or --text-features. To judge the image features alone, give --task embedding."
            )

    @cached_property
    def space(self) -> LabelSpace:
        """The classes, which are those of --labels, else those of the file of features, else those of the data."""
        source, options = self._source, self._options
        if self._file:
            return resolve_labels(
                source, options, num_outputs=len(self._file[0].vectors), model_class_names=self._file[1]
            )
        names = source.class_names if options.labels is None else read_class_names(options.labels)
        if not names or len(names) < 2 or (options.labels is None and all(name.isdecimal() for name in names)):
            raise EvalError(
                "The task zero-shot needs class names to put into --prompt. Give two or more with --labels."
            )
        return resolve_labels(source, options, num_outputs=len(names), model_class_names=names, named_by="the prompts")

    @cached_property
    def texts(self) -> list[list[str]]:
        """The prompts for each class, with its name filled in."""
        given = self._options.prompt or DEFAULT_PROMPT
        around = [CLASS_IN_PROMPT.split(each) for each in ([given] if isinstance(given, str) else given)]
        return [[name.join(parts) for parts in around] for name in self.space.facts.class_names]

    def settings(self) -> dict[str, object]:
        """Return what identifies the texts, for the cache, for parts and for baselines."""
        if self._model:
            return {"text_model": self._model.identity, "texts": _digest(json.dumps(self.texts).encode())}
        return {"texts": _digest(self._file[0].vectors.tobytes())} if self._file else {}

    @cached_property
    def features(self) -> TextFeatures:
        """The features of each class's texts."""
        if self._model:
            return self._model.features(self.texts, self._options)
        if self._file:
            return self._file[0]
        raise EvalError(
            "The texts of --constant-inputs serve only for a model's output logits_per_image. To judge image "
            "features, give --text-model too."
        )

    def fit(self, rows: int) -> bool:
        """Return whether a graph with this many rows of tokens can be given the prompts themselves."""
        is_ours = self._model is not None and not self._options.constant_inputs
        return is_ours and len(self.texts) == rows and len(self.texts[0]) == 1

    def are_encoded_by(self, model: ModelSummary) -> bool:
        """Return whether the model is fed the prompts. Its own scores, and so its text encoder, are then judged."""
        return self.are_the_users_inputs or self.fit(len(model.constants.get(TOKENS, ())))

    def tokens(self, rows: int | None, length: int | None) -> dict[str, np.ndarray] | None:
        """Return tokens for a graph that takes this shape, in which None stands for any size.

        A graph with another number of rows than there are classes gets the first prompts. Its scores for them are then
        watched, so that a broken text encoder shows.
        """
        if not self._model or self._options.constant_inputs:
            return None
        prompts = cycle(texts[0] for texts in self.texts)
        return self._model.tokens(list(islice(prompts, rows or min(len(self.texts), MOST_TEXTS_FED))), length)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
