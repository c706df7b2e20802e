"""The search of `tune`. It orders the trials without looking at the judged images, and then judges them in order."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import TuneTrial
from olive_image_eval.gate.costs import check_costs
from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.preconditions import DEVICE_LIMITS
from olive_image_eval.gate.result import Report
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.tune import Goal
from olive_image_eval.records import Records
from olive_image_eval.text import summary_with_code
from olive_image_eval.tuning.budget import Budget
from olive_image_eval.tuning.job import Job
from olive_image_eval.tuning.screening import Screen, score_alone
from olive_image_eval.tuning.sequence import last_to_pass
from olive_image_eval.tuning.store import ModelStore
from olive_image_eval.tuning.trials import Say, Trial, Trials

# The share of the remaining time that each stage may use. The rest is for timing the models and for judging them.
_SHARE_FOR_SETTINGS = 0.65
_SHARE_FOR_FLOAT_LAYERS = 0.8
_SMALLER = 0.99
_OUTCOMES = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive", "error": "no verdict"}


@dataclass(frozen=True)
class Judged:
    """A trial that was scored on the judged images, with the limits that it was held to and its report."""

    trial: Trial
    records: Records
    limits: Limits
    report: Report


class TuneSearch:
    """Finds the fastest or smallest quantization of a model that passes the gate."""

    def __init__(self, job: Job, goal: Goal, budget: Budget, say: Say) -> None:
        self._job, self.goal, self._budget, self._say = job, goal, budget, say
        self._untimed = job.options.model_copy(update={"no_latency": True, **dict.fromkeys(DEVICE_LIMITS)})
        self._store = ModelStore(job)
        self.trials = Trials(job, self._store, Screen(job, self._store.reference, self._score_reference()), budget, say)
        self._order: list[Trial] = []
        self._judged: dict[str, Judged] = {}

    def run(self) -> Judged:
        """Make, order and judge the trials. Return the winner or, if there is none, the one trial that was judged."""
        trials = self.trials
        trials.try_settings(self._after(_SHARE_FOR_SETTINGS))
        trials.time([*trials.made.values()])
        if self.goal == "fastest" and not any(trial.figures.speedup for trial in trials.made.values()):
            self.goal = "smallest"
            trials.warnings.append("A simulator's speed is not the device's, so the smallest model was looked for.")
        settings, deadline = len(trials.made), self._after(_SHARE_FOR_FLOAT_LAYERS)
        for base in trials.in_order(self._gainful(), self.goal):
            if base.doubtful:
                trials.try_float_layers(base, deadline)
        if repairs := [*trials.made.values()][settings:]:
            trials.time([*(each for each in self._gainful() if not each.hopeless and each not in repairs), *repairs])
        self._order = trials.in_order([each for each in self._gainful() if not each.hopeless], self.goal)
        if not self._order:
            # A gain that is not shown is no gain, whatever may be let through for want of images.
            return self._judge(self._least_bad(), self._with_gain().model_copy(update={"on_inconclusive": "block"}))
        limits = self._job.options
        winner = last_to_pass(self._in_time(), lambda trial: self._judge(trial, limits).report.verdict == "pass")
        return self._judged[(winner or self._order[0]).name]

    @property
    def found_no_gain(self) -> bool:
        """Whether no trial is clearly faster than the reference, or smaller if that is the goal."""
        floor = self._with_gain(Limits())
        return all(self._device_misses(trial, floor, *DEVICE_LIMITS) for trial in self.trials.made.values())

    def table(self, published: Trial | None) -> list[TuneTrial]:
        """Return a row of the report for every trial, and for every setting from which no model was made."""
        rows = []
        for name, trial in self.trials.made.items():
            figures = self._judged[name].report.candidates[0] if name in self._judged else trial.figures
            rows.append(
                TuneTrial(
                    name=name,
                    settings=trial.passes,
                    size_mb=figures.size_mb,
                    latency_ms=figures.latency.median_ms if figures.latency else None,
                    drop=figures.drop.estimate if figures.drop else None,
                    agreement=figures.agreement,
                    judged=name in self._judged,
                    outcome="published" if trial is published else self._outcome(trial),
                )
            )
        rest = self.trials.not_made.items()
        return [*rows, *(TuneTrial(name=name, settings=passes, outcome=reason) for name, (passes, reason) in rest)]

    def _outcome(self, trial: Trial) -> str:
        if trial.name in self._judged:
            return _OUTCOMES[self._judged[trial.name].report.verdict or "error"]
        if trial.hopeless:
            return "dropped on calibration images"
        better = "faster" if self.goal == "fastest" else "smaller"
        if self._device_misses(trial, self._with_gain(Limits()), *DEVICE_LIMITS):
            return f"not clearly {better} than float"
        if misses := self._device_misses(trial, self._job.options):
            return f"dropped for {misses[0].name}"
        return "not reached" if trial in self._order else f"not {better} than a closer model"

    def _score_reference(self) -> Records:
        """Score the reference on the judged images, which fills the cache.

        It is then gated against itself, so that a wrong set-up raises EvalError before any model is quantized.
        """
        job, options = self._job, self._untimed
        self._say(f"Scoring the float model on {len(job.judged.selection):,} images")
        records = score_alone(self._store.reference, job.judged, options)
        facts = records.facts.model_copy(update={"models": records.facts.models * 2})
        itself = gate(replace(records, facts=facts, predictions=records.predictions * 2), options)
        if itself.verdict == "error":
            raise EvalError(" ".join([summary_with_code(itself), *itself.next_steps]))
        return records

    def _after(self, share: float) -> float:
        """Return the deadline of a stage that may use this share of the time, with one verdict's time set aside."""
        return self._budget.after(share, kept_back=self.trials.seconds_per_image * len(self._job.judged.selection))

    def _with_gain(self, limits: Limits | None = None) -> Limits:
        """Return the limits with one more: the model must be faster, or smaller, than the reference."""
        limits = limits or self._job.options
        if self.goal == "fastest":
            return limits.model_copy(update={"min_speedup": max(1.0, limits.min_speedup or 0)})
        size = _SMALLER * self._store.reference.size_bytes / 1e6
        return limits.model_copy(update={"max_size_mb": min(size, limits.max_size_mb or size)})

    def _device_misses(self, trial: Trial, limits: Limits, *only: str) -> list[Check]:
        """Return the checks of speed, size and placement that a trial does not pass, or `only` the named ones."""
        checks = check_costs(trial.figures, limits)
        return [check for check in checks if check.verdict != "pass" and (not only or check.name in only)]

    def _gainful(self) -> list[Trial]:
        """Return the trials that beat the reference at the goal, and keep the limits on speed, size and placement."""
        return [trial for trial in self.trials.made.values() if not self._device_misses(trial, self._with_gain())]

    def _least_bad(self) -> Trial:
        """Return the trial to judge when none is promising, so that a verdict says why nothing is published.

        That is a single test, so if it passes after all, the pass is valid.
        """
        made = [*self.trials.made.values()]
        if gainful := self._gainful():
            return min(gainful, key=lambda each: each.distance)
        if self.goal == "smallest":
            return min(made, key=lambda each: (each.hopeless, each.file.size_bytes))
        return min(made, key=lambda each: (each.hopeless, -each.figures.speedup.low if each.figures.speedup else 0))

    def _in_time(self) -> Iterator[Trial]:
        """Yield the trials to judge: the first in any case, and each further one if it should end within the budget."""
        for trial in self._order:
            start = time.monotonic()
            yield trial
            if trial is not self._order[-1] and not self._budget.allows(time.monotonic() - start, self._budget.end):
                return

    def _judge(self, trial: Trial, limits: Limits) -> Judged:
        job = self._job
        self._say(f"Judging {trial.name}")
        records = measure(
            {"float": self._store.reference, trial.name: trial.file},
            job.data,
            job.options.model_copy(update={"no_latency": True}),
            self._untimed,
            images=job.judged,
        )
        # The timing that the order was built on is the one that is judged, so noise cannot end the sequence.
        for model, timing in zip(records.facts.models, trial.timings, strict=True):
            model.timing = timing
        self._judged[trial.name] = Judged(trial, records, limits, gate(records, limits))
        return self._judged[trial.name]
