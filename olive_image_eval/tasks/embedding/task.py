"""The records of the task embedding, how it is recognised, and which output holds the features."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.labels import LabelSpace
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import LabelFacts, Output, RunFacts
from olive_image_eval.gate.evidence import Mask
from olive_image_eval.records import Labels, Predictions, Targets
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.embedding.judge import EmbeddingJudge
from olive_image_eval.tasks.embedding.vectors import cosines, read_vectors, record_for
from olive_image_eval.tasks.embedding.view import EmbeddingView
from olive_image_eval.tasks.outputs import FEATURE_NAMES, features
from olive_image_eval.tasks.setup import Context, Decoder, ModelSummary, Setup, decoder_of


class EmbeddingSetup(Setup):
    """Reads one output as features. They have no classes, so labels only say which images belong together."""

    refused_options = ("labels", "label_map", "label_offset", "real_labels", "subset_argmax")

    def choose_outputs(self, model: ModelSummary) -> list[Output]:
        return [features(model)]

    def label_space(self, outputs: Sequence[Output]) -> LabelSpace:
        if len({tuple(size for size in each.shape or () if size > 1) for each in outputs}) > 1:
            pairs = zip(self.context.models, outputs, strict=True)
            shapes = ", ".join(f"{model.name} gives {output.shape}" for model, output in pairs)
            raise EvalError(f"The models' features differ in shape ({shapes}). Check the files, or --output-name.")
        source = self.context.source
        used = sorted({label for entry in source.entries for label in entry.labels})
        names = [source.class_names[label] if source.class_names else str(label) for label in used]
        facts = LabelFacts(
            origin="the data's own classes" if used else "the data has no labels",
            matched_by="name" if used else None,
            mapping={name: at for at, name in enumerate(names)},
            num_outputs=math.prod(outputs[0].shape or ()),
            class_names=names,
        )
        return LabelSpace(facts, [], {label: at for at, label in enumerate(used)})

    def decoder(self, outputs: Sequence[Output], run: RunFacts) -> Decoder:
        return decoder_of(outputs[0], read_vectors)


class Embedding(Task):
    """A record holds the image's features as one vector."""

    setup, judge, view = EmbeddingSetup, EmbeddingJudge, EmbeddingView
    has_head, is_backbone, exported_outputs = False, True, ("embedding",)

    def __init__(self, run: RunFacts) -> None:
        super().__init__(run)
        output = run.models[0].output
        self.record = record_for((output and output.shape) or (run.labels.num_outputs,))

    @classmethod
    def recognise(cls, context: Context) -> str | None:
        outputs = context.models[0].offered
        if outputs and all(each.name in FEATURE_NAMES and not _may_be_scores(each, context) for each in outputs):
            return f"the model gives only {' and '.join(each.name for each in outputs)}"
        # A configuration may be borrowed for its preprocessing alone, so it counts only where the output fits it.
        config, widths = context.model_config(), {(each.shape or (0,))[-1] for each in outputs}
        may_be_scores = context.options.labels or any(each.activation or each.name == "logits" for each in outputs)
        fits = widths == {config.get("hidden_size")} and len(context.source.class_names or ()) not in widths
        if (bare := _bare_architecture(config)) and fits and not may_be_scores:
            return f"{context.configured_by} is a bare {bare}, and the output has its width"
        return None

    @classmethod
    def recognise_checkpoint(cls, config: Mapping[str, Any]) -> str | None:
        if config.get("num_classes") == 0:
            return "its num_classes is 0"
        return f"it is a bare {bare}" if (bare := _bare_architecture(config)) else None

    def is_answered(self, predictions: Predictions) -> Mask:
        return np.asarray(predictions["finite"])

    def losses(
        self, reference: Predictions, candidate: Predictions, labels: Labels, targets: Targets | None
    ) -> NDArray[np.float32]:
        return (1 - cosines(reference, candidate)).round(6).astype(np.float32)


def _bare_architecture(config: Mapping[str, Any]) -> str | None:
    """Return the class that a transformers model was saved as, if that is a backbone without a head."""
    saved_as = str((config.get("architectures") or [""])[0])
    return saved_as if saved_as.endswith(("Model", "ModelWithProjection")) else None


def _may_be_scores(output: Output, context: Context) -> bool:
    used = {label for entry in context.source.entries for label in entry.labels}
    fits_classes = math.prod(output.shape or ()) in (len(context.source.class_names or ()), len(used))
    names_classes = any(getattr(context.options, name) for name in EmbeddingSetup.refused_options)
    return bool(output.activation or fits_classes or names_classes)
