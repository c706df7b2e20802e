"""The classes of a zero-shot run, their texts, and how those reach the models."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from olive_image_eval.data.labels import LabelSpace, resolve_labels
from olive_image_eval.data.labels.files import read_class_names
from olive_image_eval.engine.images import Images
from olive_image_eval.engine.stored_run import StoredRun
from olive_image_eval.engine.task_choice import TEXT_OPTIONS, configured_by
from olive_image_eval.engine.text_features import TextModel, has_text_side, read_text_features
from olive_image_eval.errors import EvalError
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.options.task import CLASS_IN_PROMPT, DEFAULT_PROMPT
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.tasks.zero_shot import TextFeatures

TOKENS, MASK = "input_ids", "attention_mask"
MOST_TEXTS_FED = 32
"""A graph encodes its texts anew for each batch, so one that takes any number is given no more than these."""


class Prompts:
    def __init__(self, models: Iterable[Model], images: Images, options: MeasureOptions) -> None:
        for stored in (model for model in models if isinstance(model, StoredRun)):
            lent = {name: stored.then.options.get(name) for name in TEXT_OPTIONS if getattr(options, name) is None}
            if options.text_model is None and options.text_features is None:
                options = options.model_copy(update=lent)
        self._source, self._options = images.source, options
        if options.text_features is not None and (options.text_model or options.prompt):
            raise EvalError("--text-features are encoded already. Leave out --text-model and --prompt, or that file.")
        self._file = None if options.text_features is None else read_text_features(options.text_features)
        self.are_the_users_inputs = bool(options.constant_inputs) and not any(
            getattr(options, name) for name in TEXT_OPTIONS
        )
        """The texts came as tokens in --constant-inputs, so nothing is known of them."""
        configured = configured_by(images, options)
        spec = options.text_model or (configured if configured and has_text_side(configured) else None)
        self._model = TextModel(spec) if spec and not (self._file or self.are_the_users_inputs) else None
        if not (self._model or self._file or self.are_the_users_inputs):
            raise EvalError(
                "The task zero-shot needs a text for each class. Give --text-model, the Hub id or folder of the CLIP "
                "or SigLIP model, or --text-features. To judge the image features alone, give --task embedding."
            )

    @cached_property
    def space(self) -> LabelSpace:
        """The classes are those of --labels, else of the file of features, else of the data."""
        source, options = self._source, self._options
        if self._file:
            return resolve_labels(
                source, options, num_outputs=len(self._file[0].vectors), model_class_names=self._file[1]
            )
        names = source.class_names if options.labels is None else read_class_names(options.labels)
        if not names or len(names) < 2 or (options.labels is None and all(name.isdecimal() for name in names)):
            raise EvalError("The task zero-shot puts class names into --prompt. Give two or more with --labels.")
        space = resolve_labels(source, options, num_outputs=len(names), model_class_names=names)
        space.facts.origin = space.facts.origin.replace("the model's id2label", "the prompts")
        return space

    @cached_property
    def texts(self) -> list[list[str]]:
        """For each class, where a model is to encode them."""
        given = self._options.prompt or DEFAULT_PROMPT
        around = [CLASS_IN_PROMPT.split(each) for each in ([given] if isinstance(given, str) else given)]
        return [[name.join(parts) for parts in around] for name in self.space.facts.class_names]

    def settings(self) -> dict[str, object]:
        """What identifies the texts, for the cache, for parts and for baselines."""
        if self._model:
            return {"text_model": self._model.identity, "texts": _digest(json.dumps(self.texts).encode())}
        return {"texts": _digest(self._file[0].vectors.tobytes())} if self._file else {}

    def features(self) -> TextFeatures:
        if self._model:
            return self._model.features(self.texts, self._options)
        if self._file:
            return self._file[0]
        raise EvalError("--constant-inputs feeds the texts only for logits_per_image. Give --text-model too.")

    def fit(self, rows: int) -> bool:
        """Whether a graph with so many rows of tokens is given the prompts themselves."""
        is_ours = self._model is not None and not self._options.constant_inputs
        return is_ours and len(self.texts) == rows and len(self.texts[0]) == 1

    def are_encoded_by(self, model: Model) -> bool:
        """Its own scores are then judged, and with them its text encoder."""
        return self.are_the_users_inputs or (takes_texts(model) and self.fit(_token_rows(model)))

    def tokens(self, rows: int | None, length: int | None) -> dict[str, np.ndarray] | None:
        """For a graph that takes this shape, where None is any size."""
        if self._model and self.fit(rows or min(len(self.texts), MOST_TEXTS_FED)):
            return self._model.tokens([texts[0] for texts in self.texts], length)
        return None


def takes_texts(model: Model) -> bool:
    return _token_rows(model) > 0


def _token_rows(model: Model) -> int:
    return len(model.file.constants.get(TOKENS, ())) if isinstance(model, OnnxModel) else 0


def with_text_inputs(models: dict[str, Model], images: Images, options: MeasureOptions) -> dict[str, Model]:
    """Fill the inputs for texts that --constant-inputs left: with the prompts where they fit, else with blanks."""
    filled = dict(models)
    for name, model in models.items():
        if not isinstance(model, OnnxModel):
            continue
        shape = next((each.shape or (None, None) for each in model.file.inputs if each.name == TOKENS), ())
        if len(shape) == 2:
            rows, length = (size if isinstance(size, int) else None for size in shape)
            is_zero_shot = options.task in (None, "zero-shot")
            tokens = Prompts(models.values(), images, options).tokens(rows, length) if is_zero_shot else None
            blank = np.zeros((rows or 1, length or 1), np.int64)
            filled[name] = replace(model, constants=tokens or {TOKENS: blank, MASK: blank + 1})
    return filled


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
