"""Precomputed outputs as a model, whatever file they came in. An image's outputs are looked up by its id."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from olive_image_eval import codes
from olive_image_eval.data.selection import partition
from olive_image_eval.errors import EvalError, some
from olive_image_eval.facts import Output, Placement, PreprocessFacts, RunFacts, Timing
from olive_image_eval.findings import Finding
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.base import UNOBSERVED, Identity, ImageBatch, ImageSet, Model, Opened
from olive_image_eval.runners.onnx.class_names import class_names
from olive_image_eval.runners.onnx.provider_table import table_row
from olive_image_eval.runners.precomputed.manifest import Feeding, KitModel

_SAME_IMAGES = "Give the --data, --split, --max-samples and --seed that the outputs were made with."


@dataclass(frozen=True)
class PrecomputedOutputs(Model):
    """The arrays that a model gave for some images, and what is known of how they were made. It is its own runner."""

    origin: Identity
    ids: Sequence[str]
    arrays: dict[str, NDArray[Any]]
    """By the name of the output, with a row for each id. Rows of several shapes form an array of arrays."""
    image_hashes: Sequence[str] | None = None
    """The content hashes of the images that the kit was made from."""
    model: KitModel | None = None
    feeding: Feeding | None = None
    """Like `model`, it is known only for outputs that came from a kit."""
    placement: Placement = field(default_factory=lambda: UNOBSERVED)
    timing: Timing | None = None
    batch_size: int = 1
    findings: tuple[Finding, ...] = ()
    skips_invalid: bool = False
    """The images are decoded although no pixels are needed, so that those are skipped which the kit skipped."""

    needs_pixels = False

    @property
    def identity(self) -> Identity:
        return self.origin

    @property
    def recorded_placement(self) -> Placement:
        return self.placement

    @property
    def recorded_preprocessing(self) -> PreprocessFacts | None:
        return self.feeding.preprocess if self.feeding else None

    @property
    def metadata(self) -> Mapping[str, str]:
        return self.model.metadata if self.model else {}

    def lent_options(self, options: MeasureOptions, *, is_first: bool) -> dict[str, Any]:
        return self.feeding.lent_options(options, is_first=is_first) if self.feeding else {}

    def verify(self, run: RunFacts, place: int, *, is_gated: bool) -> RunFacts:
        """Refuse a kit with other preprocessing: a reference that it held back would excuse a worse candidate."""
        model = run.models[place]
        today, option = (
            (model.preprocess, "--reference-preprocess") if model.preprocess else (run.preprocess, "--preprocess")
        )
        if self.feeding and today.fingerprint != self.feeding.preprocess.fingerprint:
            raise EvalError(
                f'{model.name} comes from a kit that was preprocessed with "{self.feeding.preprocess.ops}", but '
                f'{option} is "{today.ops}". Give the same one. If the two models really differ, give the '
                "candidate's with --preprocess and the reference's with --reference-preprocess."
            )
        if self.feeding and (seed := self.feeding.seed) not in (None, run.data.seed):
            raise EvalError(
                f"{model.name} comes from a kit whose random preprocessing had --seed {seed}. Give the same seed."
            )
        is_float_reference = place == 0 and len(run.models) > 1 and self.placement.observed and not model.quantized
        row = table_row(self.placement.provider) if is_float_reference else None
        if row and (shorter := row.float_as.get(self.placement.device)):
            doubt = codes.REFERENCE_NOT_FLOAT32(
                f"{row.name} computed the float32 layers of {model.name} in {shorter}, so the reference may itself "
                "have lost accuracy. Give the kit's run.py the float model and then the candidates, in one command."
            )
            return run.with_findings([doubt])
        return run

    def for_images(self, images: ImageSet, options: MeasureOptions) -> "PrecomputedOutputs":
        """Check that each id is one of the data's, that none is repeated, and that none is missing."""
        path, (known, wanted) = self.identity.path, known_and_wanted(images, options)
        skips_invalid = options.skip_invalid is not None
        if repeated := [image for image, count in Counter(self.ids).items() if count > 1]:
            raise EvalError(f"{path} repeats the ids {some(repeated)}. Keep one output for each image.")
        if unknown := [image for image in self.ids if image not in known]:
            raise EvalError(
                f"{path} has ids that the data lacks: {some(unknown)}. The data's ids look like {wanted[0]!r}. "
                f"{self._cure}"
            )
        if not skips_invalid:
            self._require_all(wanted)
        return replace(self, skips_invalid=skips_invalid)

    @property
    def opened(self) -> Opened:
        """What the arrays and their kit tell of the model."""
        return Opened(
            tuple(map(self._described, self.arrays)),
            self.batch_size,
            self.placement,
            (self.model and self.model.class_names) or class_names(self.metadata, ()),
            self.timing,
            self.findings,
            needs_pixels=self.skips_invalid,
            float_factor=self.feeding.float_factor if self.feeding else None,
            integers_fed=self.feeding.integers_fed if self.feeding else None,
        )

    def open(self, example: ImageBatch) -> "PrecomputedOutputs":
        return self

    def run(self, batch: ImageBatch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Return the stored rows of the images, which must have the content that the kit was made from."""
        self._require_all(batch.ids)
        rows = [self._rows[image] for image in batch.ids]
        for image, row, digest in zip(batch.ids, rows, batch.hashes, strict=True):
            if self.image_hashes is not None and self.image_hashes[row] != digest.hex():
                raise EvalError(
                    f"{self.identity.path} comes from a kit that was made from other images: {image} differs. "
                    "Export the kit again from this data, and run the model on it."
                )
        return {name: self.arrays[name][rows] for name in names}

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {image: row for row, image in enumerate(self.ids)}

    @property
    def _cure(self) -> str:
        chosen = self.feeding.options if self.feeding else {}
        flags = [f"--{name.replace('_', '-')} {value}" for name, value in chosen.items() if name != "preprocess"]
        return _SAME_IMAGES + (f" The kit had: {', '.join(flags)}." if flags else "")

    def _require_all(self, wanted: Sequence[str]) -> None:
        if missing := [image for image in wanted if image not in self._rows]:
            raise EvalError(f"{self.identity.path} lacks the ids {some(missing)}. {self._cure}")

    def _described(self, name: str) -> Output:
        shape, dtype = self.arrays[name][0].shape, str(self.arrays[name][0].dtype)
        known = next((each for each in self.model.outputs if each.described.name == name), None) if self.model else None
        if known is None:
            return Output(name, shape, dtype)
        ranked = known.described.ranked or (known.is_maximum and math.prod(shape) == 1)
        return replace(known.described, shape=shape, dtype=dtype, ranked=ranked)


def require_numbers(array: NDArray[Any], what: str | Path) -> NDArray[Any]:
    """Return the array, unless it holds anything but numbers. `what` names it in the error."""
    if array.dtype.kind not in "fiub":
        raise EvalError(f"{what} holds {array.dtype}, not numbers. Save the model's scores as they come.")
    return array


def known_and_wanted(images: ImageSet, options: MeasureOptions) -> tuple[set[str], list[str]]:
    """Return the ids of all images of the data, and the ids of those that this run, or this part of it, scores."""
    entries, part = images.source.entries, partition(images.selection, options.num_parts, options.part_index)
    return {entry.id for entry in entries}, [entries[at].id for at in part]
