"""Makes the trials, and puts those that are worth judging in order. All of it happens on the calibration images."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from olive_image_eval.api.console import progress_bar
from olive_image_eval.api.gate import gate
from olive_image_eval.diagnose.damage import inferences_to_rank, rank_layers
from olive_image_eval.diagnose.float_layers import FloatLayer, in_float, worst_first
from olive_image_eval.diagnose.graph_needs import FLOAT16_PASS, Passes
from olive_image_eval.diagnose.layers import split_into_layers
from olive_image_eval.diagnose.preparation import after_passes, as_olive_prepares
from olive_image_eval.diagnose.quantizer import (
    BARELY_QUANTIZED,
    NO_MEMORY_FOR_PERCENTILE,
    is_barely_quantized,
    percentile_fits_memory,
)
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Timing
from olive_image_eval.gate.result import CandidateResult
from olive_image_eval.options.tune import Goal
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.tasks import task_of
from olive_image_eval.tuning.budget import Budget
from olive_image_eval.tuning.job import Job
from olive_image_eval.tuning.screening import Screen
from olive_image_eval.tuning.sequence import Standing, order_of_testing
from olive_image_eval.tuning.settings import PERCENTILE, QUANTIZE
from olive_image_eval.tuning.store import ModelStore

Say = Callable[[str], None]
"""A function that is called with a description of each step, as that step begins."""

_DAMAGE_REMOVED = (0.3, 0.6, 0.9)


@dataclass(eq=False)
class Trial:
    """A quantized model that was made and runs, with its figures on the calibration images."""

    name: str
    passes: Passes
    file: ModelFile
    figures: CandidateResult
    distance: float
    """The mean distance of its scores from the reference's."""
    doubtful: bool
    """It may well fail the gate, so it is worth trying again with its worst layers in float."""
    hopeless: bool
    """It misses the limits by so much that it is not worth judging."""
    timings: tuple[Timing | None, Timing | None] = (None, None)
    """The reference's latencies and its own, measured in the same rounds."""


class Trials:
    """The trials of one search: it makes them, scores them on the calibration images, and times them."""

    def __init__(self, job: Job, store: ModelStore, screen: Screen, budget: Budget, say: Say) -> None:
        self._job, self._store, self._screen, self._budget, self._say = job, store, screen, budget, say
        self.made: dict[str, Trial] = {}
        self.not_made: dict[str, tuple[Passes, str]] = {}
        """For each setting that gave no trial, its passes and the reason."""
        self.warnings: list[str] = []
        self.seconds_per_image = screen.seconds_per_image()
        self._longest_trial = 0.0

    def try_settings(self, deadline: float) -> None:
        """Make a trial of each setting until the deadline. One trial is made even if that takes longer."""
        for name, passes in self._job.settings.items():
            images = len(self._job.calibration.selection)
            if self.made and not self._budget.allows(self._longest_trial, deadline):
                self.not_made[name] = passes, "not tried: out of time"
            elif name == PERCENTILE and not percentile_fits_memory(self._store.reference, images):
                self.not_made[name] = passes, "not tried: too little memory"
                self.warnings.append(NO_MEMORY_FOR_PERCENTILE)
            else:
                self._try(name, passes)
        if not self.made:
            outcomes = "; ".join(f"{name} ({reason})" for name, (_, reason) in self.not_made.items())
            raise EvalError(" ".join([f"No setting gave a quantized model that runs: {outcomes}.", *self.warnings[:1]]))

    def try_float_layers(self, base: Trial, deadline: float) -> None:
        """Make variants of a trial with more and more of its worst layers in float, until one is not doubtful."""
        probing = self.seconds_per_image * inferences_to_rank(base.file, self._job.options)
        before = {name: each for name, each in base.passes.items() if name != QUANTIZE}
        # A target with passes of its own, such as an NPU, would leave a float layer to the CPU.
        if QUANTIZE not in base.passes or before != self._job.draft.needs.passes_before(base.passes[QUANTIZE]["type"]):
            return
        if not self._budget.allows(probing + self._longest_trial, deadline):
            return
        self._say(f"Finding the worst layers of {base.name}")
        try:
            worst = self._worst_layers(base.file, before)
        except EvalError as error:
            self.warnings.append(f"No layer of {base.name} could be left in float. {error}")
            return
        for count in dict.fromkeys(_counts(worst)):
            name = f"{base.name}, {count} {'layers' if count > 1 else 'layer'} in float"
            if not self._budget.allows(self._longest_trial, deadline):
                return
            trial = self._try(name, {**before, QUANTIZE: in_float(base.passes[QUANTIZE], worst[:count])})
            if trial is None or not trial.doubtful:
                return

    def time(self, trials: list[Trial]) -> None:
        """Time these trials and the reference. They run in the same rounds, so that their speeds can be compared."""
        if not self._job.options.no_latency:
            self._say(f"Timing {len(trials) + 1} models")
        records = self._screen.measure({trial.name: trial.file for trial in trials}, timed=True)
        of_reference, *timings = (model.timing for model in records.facts.models)
        for trial, figures, timing in zip(trials, gate(records, None).candidates, timings, strict=True):
            trial.figures, trial.timings = figures, (of_reference, timing)

    def in_order(self, trials: list[Trial], goal: Goal) -> list[Trial]:
        """Return those of the trials that are worth judging, in the order in which to judge them."""
        standings = [Standing(each.name, each.distance, each.file.size_bytes, each.timings[1]) for each in trials]
        return [self.made[each.name] for each in order_of_testing(standings, goal)]

    def _try(self, name: str, passes: Passes) -> Trial | None:
        self._say(f"Trying {name}")
        start = time.monotonic()
        try:
            file = self._store.model(name, passes)
            if is_barely_quantized(file) and all(each["type"] != FLOAT16_PASS for each in passes.values()):
                self.not_made[name] = passes, f"dropped: {BARELY_QUANTIZED}"
                return None
            records = self._screen.measure({name: file})
        except EvalError as error:
            self.not_made[name] = passes, "could not be made or run"
            self.warnings.append(f"The setting {name} could not be tried. {error}")
            return None
        self._longest_trial = max(self._longest_trial, time.monotonic() - start)
        (figures,) = gate(records, None).candidates
        doubtful, hopeless = self._screen.is_doubtful(records), self._screen.is_hopeless(records)
        self.made[name] = Trial(
            name, passes, file, figures, task_of(records.facts).mean_distance(records, 1), doubtful, hopeless
        )
        return self.made[name]

    def _worst_layers(self, model: ModelFile, before: Passes) -> list[FloatLayer]:
        reference, run = self._store.reference, self._screen.measure({"trial": model}).facts
        layered = split_into_layers(
            reference, model, lambda original: [as_olive_prepares(after_passes(original.model, before))]
        )
        with progress_bar("Probing layers") as progress:
            ranking = rank_layers(layered, reference, model, self._screen.images, run, self._job.options, progress)
        return worst_first(ranking, layered, model, self.warnings)


def _counts(worst: list[FloatLayer]) -> Iterator[int]:
    """Yield the numbers of layers to try in float: the fewest that cause each share in `_DAMAGE_REMOVED`."""
    totals = list(accumulate(layer.damage for layer in worst))
    for share in _DAMAGE_REMOVED if worst else ():
        yield next((count for count, total in enumerate(totals, 1) if total >= share), len(worst))
