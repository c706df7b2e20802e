"""A model of an earlier run, as a runner. Its records are found by image content, so the data may have moved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from olive_image_eval import codes
from olive_image_eval.engine.conditions import difference, task_conditions
from olive_image_eval.engine.images import Images
from olive_image_eval.errors import EvalError, some
from olive_image_eval.facts import ModelFacts, Output, RunFacts
from olive_image_eval.findings import Finding
from olive_image_eval.records import NO_CLASS, Records
from olive_image_eval.runners.base import Batch, Identity, Opened

LEAST_SHARED = 0.95
_DIFFERS = "The data differs from the baseline's"
_CURE = "Give the same --data, --split, --max-samples and --seed as then, or score its model again."


class StoredRun:
    def __init__(self, folder: Path, records: Records, model: int) -> None:
        self.folder, self.then, self.model = folder, records.facts, records.facts.models[model]
        self.preprocess = self.model.preprocess or self.then.preprocess
        self._predictions, self._labelled = records.predictions[model], _labelled(records)
        self._rows = {digest.tobytes(): row for row, digest in enumerate(records.image_hashes)}
        facts = self.model
        self.identity = Identity(
            facts.path, facts.sha256, facts.size_bytes, facts.quantized, quantized_share=facts.quantized_share
        )
        output = facts.output or Output("scores", (self.then.labels.num_outputs,), "float32")
        # Images that it skipped are decoded, so that they are skipped again.
        self.opened = Opened(
            (output, *facts.further_outputs),
            facts.batch_size,
            facts.placement,
            needs_pixels=bool(self.then.data.skipped),
            float_factor=None if facts.quantized else 1.0,
        )

    def open(self, example: Batch) -> "StoredRun":
        return self

    def run(self, batch: Batch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        for image, digest in zip(batch.ids, batch.hashes, strict=True):
            if digest not in self._rows:
                raise EvalError(f"{_DIFFERS}: {image} was invalid in {self.folder}. {_CURE}")
        return {names[0]: self._predictions[[self._rows[digest] for digest in batch.hashes]]}

    def shared_with(self, images: Images, slice_by: list[str]) -> tuple[Images, list[Finding]]:
        """Those of today's images that it has too, and what to say if they are not all."""
        entries, skipped = images.source.entries, {image.id for image in self.then.data.skipped}
        today = {
            at: digest for at, digest in images.hashes.items() if entries[at].id not in skipped or digest in self._rows
        }
        shared, new = self._rows.keys() & today.values(), {at for at in today if today[at] not in self._rows}
        counts = f"{len(shared):,} of today's {len(set(today.values())):,} images, and of its own {len(self._rows):,}"
        if len(shared) < LEAST_SHARED * max(len(self._rows), len(set(today.values()))):
            raise EvalError(f"{_DIFFERS}: {self.folder} shares only {counts}. {_CURE}")
        kept = [at for at in images.selection if at not in new]
        names, old = images.source.class_names, self.then.labels.class_names
        unseen = {label for at in new for label in entries[at].labels} - {
            label for at in kept for label in entries[at].labels
        }
        gone = {label for _, of in self._labelled for label in of}
        gone -= {label for digest, of in self._labelled if digest in shared for label in of}
        if lacking := [
            *(names[label] if names else label for label in sorted(unseen)),
            *(old[at] for at in sorted(gone)),
        ]:
            raise EvalError(f"{_DIFFERS}: {self.folder} shares no image of the class {some(lacking)}. {_CURE}")
        for column, values in ((name, images.source.column(name)) for name in slice_by):
            if absent := sorted({values[at] for at in new} - {values[at] for at in kept}):
                raise EvalError(f"{_DIFFERS}: {self.folder} shares no image with the {column} {some(absent)}. {_CURE}")
        if not new and len(shared) == len(self._rows):
            return images, []
        return replace(images, selection=kept), [
            codes.BASELINE_SHARES_IMAGES(f"Judged on the images that {self.folder} shares: {counts}.")
        ]

    def relabelled(self, today: Records) -> list[Finding]:
        count = sum(bool(labels) for _, labels in _labelled(today) - self._labelled)
        return (
            [
                codes.BASELINE_RELABELLED(
                    f"{count:,} of the images have another label than in {self.folder}. Today's labels count."
                )
            ]
            if count
            else []
        )

    def require_comparable(self, today: RunFacts, model: ModelFacts, *, is_gated: bool) -> None:
        """`model` is its place in today's run, which learns how it was really preprocessed."""
        if what := difference(task_conditions(today), task_conditions(self.then)):
            raise EvalError(
                f"The run in {self.folder} differs in {what}. Give the same --task, --subset-argmax and texts."
            )
        if "threshold" in self.then.limits and is_gated and "threshold" not in today.limits:
            raise EvalError(
                f"The run in {self.folder} has --threshold {self.then.limits['threshold']}. Say which holds today."
            )
        if (model.preprocess or today.preprocess).fingerprint == self.preprocess.fingerprint:
            return
        if model.preprocess:
            raise EvalError(
                f'--reference-preprocess is not what {self.folder} was scored with: "{self.preprocess.ops}".'
            )
        model.preprocess = self.preprocess
        today.findings.append(
            codes.BASELINE_PREPROCESSING(f"{model.name} was scored with other preprocessing: {self.preprocess.ops}")
        )


def _labelled(records: Records) -> set[tuple[bytes, frozenset[int]]]:
    pairs = zip(records.image_hashes, records.labels.tolist(), strict=True)
    return {(digest.tobytes(), frozenset(labels) - {NO_CLASS}) for digest, labels in pairs}
