"""`Setup`: what a task decides before inference. It chooses the outputs, matches the labels and makes the decoders."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any, ClassVar

from numpy.typing import NDArray

from olive_image_eval.data.labels import LabelSpace, resolve_labels
from olive_image_eval.data.labels.imagenet import name_key
from olive_image_eval.data.source import Source
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.findings import Finding
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.geometry import Geometry
from olive_image_eval.preprocess.model_config.files import read_json
from olive_image_eval.records import Labels, Predictions, Targets, label_table

Decoder = Callable[[Mapping[str, NDArray[Any]], Sequence[Geometry]], Predictions]
"""Turns a model's outputs for some images, by name and shaped (images, ...), into their records.

It also gets each image's geometry, to map boxes or masks back to the original picture. It never sees a label, because
its records are cached by image alone. It is pickled for Ray's workers.
"""
InputShapes = Mapping[str, tuple[int | str | None, ...] | None]


@dataclass(frozen=True)
class ModelSummary:
    """What a task may know about one model."""

    name: str
    path: str
    outputs: tuple[Output, ...] = ()
    """Empty until the model has been opened."""
    asked: str | None = None
    """The name of the output that the user asked for, with the flag `option`."""
    option: str = "--output-name"
    class_names: tuple[str, ...] | None = None
    """The class names that the model carries itself."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """The `metadata_props` of an ONNX model."""
    constants: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The arrays that its other inputs are fed with."""
    earlier_run: RunFacts | None = None
    """For a model of a stored run, the facts of that run. Its records are not decoded again."""

    @property
    def offered(self) -> list[Output]:
        """The output that was asked for or, if none was, all of them."""
        return [each for each in self.outputs if self.asked in (None, each.name)]


@dataclass(frozen=True)
class Context:
    """What a task may know about a run before any image is scored."""

    options: MeasureOptions
    source: Source
    models: Sequence[ModelSummary]
    """The reference first."""
    configured_by: str | None = None
    """The Hub id or model folder that `--preprocess` names, if it names one."""
    class_names: Sequence[str] | None = None
    """The class names in that model's configuration."""

    def model_config(self) -> dict[str, Any]:
        """Return the `config.json` of the model that `--preprocess` names. It is empty if there is none."""
        return (self.configured_by and read_json(self.configured_by, "config.json")) or {}


class Setup(ABC):
    """The decisions of one task for one run. The engine calls its methods in the order in which they stand here."""

    own_options: ClassVar[tuple[str, ...]] = ()
    """The options that only this task takes. Every other task refuses them."""
    refused_options: ClassVar[tuple[str, ...]] = ()
    """The options that most tasks take, and this one does not."""

    takes_varying_shapes: ClassVar[bool] = False
    """Its decoder also takes an output whose shape differs between images, which comes as an array of arrays."""
    needs_geometry: ClassVar[bool] = False
    """Its decoder maps answers back to the picture, which must be preprocessed even for precomputed outputs."""
    needs_class_names: ClassVar[bool] = False
    """The records depend on the names of the classes, so those must be known even for images without labels."""
    reads_boxes: ClassVar[bool] = False
    """Its truth is the boxes of objects. Every other task refuses data that is labelled so."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @classmethod
    def constant_inputs(cls, context: Context, shapes: InputShapes) -> dict[str, NDArray[Any]]:
        """Return arrays for those of a model's inputs that this task knows how to fill.

        Every task is asked, because a model must be fed before its outputs can show which task it has.
        """
        return {}

    @abstractmethod
    def choose_outputs(self, model: ModelSummary) -> list[Output]:
        """Return the outputs of a model that the task reads, the main one first."""

    def label_space(self, outputs: Sequence[Output]) -> LabelSpace:
        """Match the data's labels to the models' classes. `outputs` has the main output of each model."""
        self._require_same_class_names()
        counts = [self.count_classes(output) for output in outputs]
        if len(set(counts)) > 1:
            pairs = zip(self.context.models, counts, strict=True)
            listed = ", ".join(f"{model.name} has {count:,}" for model, count in pairs)
            raise EvalError(f"The models have different classes ({listed}). Check the files, or --output-name.")
        source, options = self.context.source, self.context.options
        return resolve_labels(source, options, num_outputs=counts[0], model_class_names=self.class_names())

    def count_classes(self, output: Output) -> int:
        """Return the number of classes of a model whose main output this is."""
        return math.prod(output.shape or ())

    def class_names(self) -> Sequence[str] | None:
        """Return the names that the models or their configuration give to the classes."""
        known = [self.context.class_names, *(model.class_names for model in self.context.models)]
        return next(filter(None, known), None)

    def settings(self) -> dict[str, Any]:
        """Return whatever else decides the records, so that the cache, parts and baselines can compare it."""
        return {}

    def findings(self, outputs: Sequence[Output], space: LabelSpace) -> Iterator[Finding]:
        """Yield what the user should know about these decisions."""
        return iter(())

    @abstractmethod
    def decoder(self, outputs: Sequence[Output], run: RunFacts) -> Decoder:
        """Return the decoder for one model, given the outputs that were chosen for it."""

    def is_cacheable(self, outputs: Sequence[Output]) -> bool:
        """Return whether a model's records may be cached. They may not if a user's code decodes them."""
        return True

    def labels(self, space: LabelSpace) -> Labels:
        """Return the classes of each image of the source, as the model numbers them."""
        return label_table([space.labels_of(entry) for entry in self.context.source.entries])

    def targets(self, space: LabelSpace, positions: Sequence[int]) -> Targets | None:
        """Read the truth for some images, for a task whose `Task.target` is set. It is called as they are scored."""
        return None

    def require_fitting(self, positions: Sequence[int], predictions: Predictions, targets: Targets) -> None:  # noqa: B027
        """Raise an error if the truth for some images does not fit their pictures, as one model's records show them."""

    def _require_same_class_names(self) -> None:
        """Answers are compared by their place, which must mean the same class in every model that names its own."""
        named = [(model.name, model.class_names) for model in self.context.models if model.class_names]
        for (one, first), (other, second) in combinations(named, 2):
            keys = [list(map(name_key, names)) for names in (first, second)]
            apart = [at for at, (mine, theirs) in enumerate(zip(*keys, strict=False)) if mine != theirs]
            is_reordered = bool({keys[0][at] for at in apart} & {keys[1][at] for at in apart})
            if apart and (is_reordered or self.context.options.labels is None):
                raise EvalError(
                    f"The models name their classes differently: output {apart[0]} is {first[apart[0]]!r} in {one} and "
                    f"{second[apart[0]]!r} in {other}. Export both with the same classes in the same order"
                    + ("." if is_reordered else " or, if only the wording differs, give the names with --labels.")
                )


def decoder_of(output: Output, read: Callable[..., Predictions], **arguments: Any) -> Decoder:
    """Return a decoder that calls `read` on one output, and has no use for the geometry."""
    return partial(_decode_one, output.name, partial(read, **arguments))


def _decode_one(
    name: str, read: Callable[..., Predictions], outputs: Mapping[str, NDArray[Any]], geometry: Sequence[Geometry]
) -> Predictions:
    return read(outputs[name])
