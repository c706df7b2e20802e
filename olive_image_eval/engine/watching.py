"""Chooses the outputs that are watched beside those that the task reads, and adds their sketches to the records."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval import codes
from olive_image_eval.errors import EvalError, some
from olive_image_eval.facts import ModelFacts, Output
from olive_image_eval.findings import Finding
from olive_image_eval.gate.watched import field_of, sketch
from olive_image_eval.preprocess.geometry import Geometry
from olive_image_eval.records import Predictions
from olive_image_eval.tasks.setup import Decoder


def paired_outputs(others: Sequence[Sequence[Output]]) -> list[dict[str, Output]]:
    """Return each model's further outputs under the names that they have in the reference, which comes first.

    Converters rename outputs, so one without a namesake is paired with the reference's next one of the same size.
    """
    reference, paired = {each.name: each for each in others[0]}, []
    for outputs in others:
        found = {each.name: each for each in outputs if _size(each) == _size(reference.get(each.name))}
        for output in (each for each in outputs if each.name not in found):
            free = (name for name, each in reference.items() if name not in found and _size(each) == _size(output))
            found[next(free, output.name + " of the candidate" * (output.name in reference))] = output
        paired.append(found)
    return paired


def say_what_is_watched(models: Sequence[ModelFacts], unwatchable: Sequence[str]) -> Iterator[Finding]:
    """Name the outputs that are watched, and those that cannot be. `unwatchable` have no values for each image."""
    reference, alone = models[0], list(unwatchable)
    for model in models[1:]:
        lacks, adds = (
            [a.watched[name].name for name in a.watched if name not in b.watched]
            for a, b in ((reference, model), (model, reference))
        )
        alone += lacks + adds
        if lacks and adds:
            yield codes.OUTPUTS_DIFFER(
                f"The outputs {some(lacks)} of {reference.name} and {some(adds)} of {model.name} differ in size, so "
                "they cannot be compared. Export both models with the same outputs."
            )
    if shared := [name for name in reference.watched if any(name in model.watched for model in models[1:])]:
        yield codes.OUTPUTS_WATCHED(
            f"These outputs are not judged, but must be finite and stay close to the reference's: {some(shared)}.",
            outputs=shared,
        )
    if alone and len(models) > 1:
        names = list(dict.fromkeys(alone))
        yield codes.OUTPUTS_NOT_COMPARED(
            "These outputs are not compared, since only one model has them or they have no values for each image: "
            f"{some(names)}.",
            outputs=names,
        )


@dataclass(frozen=True)
class WatchingDecoder:
    """A task's decoder that also sketches the watched outputs. It gives the records as the run stores them."""

    decode: Decoder
    model: ModelFacts
    record: np.dtype[Any]
    takes_varying_shapes: bool

    def __call__(self, outputs: Mapping[str, NDArray[Any]], geometry: Sequence[Geometry]) -> Predictions:
        judged = self.model.output and outputs[self.model.output.name]
        if judged is not None and judged.dtype == object and not self.takes_varying_shapes:
            raise EvalError(
                f"The output of {self.model.path} changes its shape from image to image. Let --preprocess give every "
                "image the same size."
            )
        records = with_fields_of(self.decode(outputs, geometry), self.record)
        for name, output in self.model.watched.items():
            records[field_of(name)] = sketch(outputs[output.name])
        return records


def with_fields_of(records: Predictions, record: np.dtype[Any]) -> Predictions:
    """Return the records in a type that has other fields. Those that they lack are zero."""
    if records.dtype == record:
        return records
    wider = np.zeros(len(records), record)
    for name in set(records.dtype.names or ()) & set(record.names or ()):
        wider[name] = records[name]
    return wider


def _size(output: Output | None) -> int | None:
    return math.prod(output.shape or ()) if output else None
