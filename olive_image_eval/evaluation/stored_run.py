"""A model of an earlier run, as a runner. Its records are found by image content, so the data may have moved."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.conditions import difference, task_conditions
from olive_image_eval.facts import ModelFacts, Output, RunFacts
from olive_image_eval.records import Records
from olive_image_eval.runners.base import Batch, Identity, Opened

_CURE = "Give the same --data, --split, --max-samples and --seed as then."


class StoredRun:
    def __init__(self, folder: Path, records: Records, model: int) -> None:
        self.folder, self.then, self.model = folder, records.facts, records.facts.models[model]
        self.preprocess = self.model.preprocess or self.then.preprocess
        self._predictions = records.predictions[model]
        self._rows = {digest.tobytes(): row for row, digest in enumerate(records.image_hashes)}
        facts = self.model
        self.identity = Identity(facts.path, facts.sha256, facts.size_bytes, facts.quantized)
        output = facts.output or Output("scores", (self.then.labels.num_outputs,), "float32")
        self.opened = Opened((output,), facts.batch_size, facts.placement, needs_pixels=False)

    def open(self, example: Batch) -> "StoredRun":
        return self

    def run(self, batch: Batch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        if not all(digest in self._rows for digest in batch.hashes):
            raise EvalError(f"The data differs from the baseline's. {_CURE}")
        return {names[0]: self._predictions[[self._rows[digest] for digest in batch.hashes]]}

    def require_comparable(self, today: RunFacts, model: ModelFacts) -> None:
        if today.data.selected != self.then.data.selected:
            raise EvalError(f"The data differs from the baseline's. {_CURE}")
        if what := difference(task_conditions(today), task_conditions(self.then)):
            raise EvalError(f"The run in {self.folder} differs in {what}. Check --subset-argmax.")
        if self.preprocess.fingerprint != today.preprocess.fingerprint:
            today.warnings.append(f"The baseline was scored with other preprocessing: {self.preprocess.ops}")
