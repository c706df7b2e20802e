"""Stored outputs as a runner, whatever file they came in. Each image's are looked up by its id."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from olive_image_eval.errors import EvalError, some
from olive_image_eval.facts import Output, Placement, Timing
from olive_image_eval.findings import Finding
from olive_image_eval.runners.base import UNOBSERVED, Batch, Identity, Opened
from olive_image_eval.runners.elsewhere.manifest import Feeding, KitModel

_SAME_IMAGES = "Give the --data, --split, --max-samples and --seed that the outputs were made with."


@dataclass(frozen=True)
class StoredOutputs:
    identity: Identity
    ids: Sequence[str]
    arrays: dict[str, NDArray[Any]]
    """By the name of the output, with a row for each id."""
    image_hashes: Sequence[str] | None = None
    """Of the images that the kit was made from."""
    model: KitModel | None = None
    feeding: Feeding | None = None
    """Like `model`, known only for outputs that came from a kit."""
    placement: Placement = field(default_factory=lambda: UNOBSERVED)
    timing: Timing | None = None
    batch_size: int = 1
    findings: tuple[Finding, ...] = ()
    skips_invalid: bool = False
    """Images are decoded although it needs no pixels, so that those are skipped which the kit skipped."""

    def for_images(self, known: Collection[str], wanted: Sequence[str], *, skips_invalid: bool) -> "StoredOutputs":
        """Checks its ids against those `known` to the data, and those `wanted` by this run."""
        path = self.identity.path
        if repeated := [image for image, count in Counter(self.ids).items() if count > 1]:
            raise EvalError(f"{path} repeats the ids {some(repeated)}. Keep one output for each image.")
        if unknown := [image for image in self.ids if image not in known]:
            raise EvalError(
                f"{path} has ids that the data lacks: {some(unknown)}. The data's are like {wanted[0]!r}. {self._cure}"
            )
        if not skips_invalid:
            self._require_all(wanted)
        return replace(self, skips_invalid=skips_invalid)

    @property
    def opened(self) -> Opened:
        return Opened(
            tuple(map(self._described, self.arrays)),
            self.batch_size,
            self.placement,
            self.model.class_names if self.model else None,
            self.timing,
            self.findings,
            needs_pixels=self.skips_invalid,
            float_factor=self.feeding.float_factor if self.feeding else None,
            integers_fed=self.feeding.integers_fed if self.feeding else None,
        )

    def open(self, example: Batch) -> "StoredOutputs":
        return self

    def run(self, batch: Batch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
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
        shape, dtype = self.arrays[name].shape[1:], str(self.arrays[name].dtype)
        known = next((each for each in self.model.outputs if each.described.name == name), None) if self.model else None
        if known is None:
            return Output(name, shape, dtype)
        ranked = known.described.ranked or (known.is_maximum and math.prod(shape) == 1)
        return replace(known.described, shape=shape, dtype=dtype, ranked=ranked)


def require_numbers(array: NDArray[Any], what: str | Path) -> NDArray[Any]:
    if array.dtype.kind not in "fiub":
        raise EvalError(f"{what} holds {array.dtype}, not numbers. Save the model's scores as they come.")
    return array
