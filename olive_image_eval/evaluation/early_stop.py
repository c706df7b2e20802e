"""Scoring with `--early-stop`: in a seeded order, until every candidate's verdict is settled."""

from collections.abc import Callable, Sequence
from contextlib import closing

from olive_image_eval.data.selection import seeded_order
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.collector import Collector
from olive_image_eval.evaluation.shards import Feed
from olive_image_eval.judge.evidence import Evidence
from olive_image_eval.judge.intervals import Outcomes
from olive_image_eval.judge.limits import decide_limit
from olive_image_eval.judge.result import Verdict, worst
from olive_image_eval.options.limits import Limits
from olive_image_eval.tasks.base import Task

IMAGES_BETWEEN_LOOKS = 25
"""Looks fall on fixed counts, so that neither batch size nor workers can change where a run stops."""


class EarlyStop:
    def __init__(self, task: Task, limits: Limits, *, labelled: bool) -> None:
        models = len(task.run.models)
        self._task, self._rates = task, task.rates(limits, paired=models > 1, labelled=labelled)
        if not self._rates:
            raise EvalError("--early-stop needs a limit to stop on, such as --min-accuracy.")
        self._counts = {model: dict.fromkeys(self._rates, Outcomes(0, 0, 0, 0)) for model in range(1, models) or [0]}

    def score(self, feed: Feed, positions: Sequence[int], collector: Collector, advance: Callable[[], None]) -> None:
        """What follows the stop is left out, as if it had never been read."""
        counted = 0
        with closing(feed.shards(seeded_order(positions, self._task.run.data.seed))) as shards:
            for shard in shards:
                for place in range(len(shard.ids)):
                    collector.add(shard, range(place, place + 1))
                    if len(collector) == counted + IMAGES_BETWEEN_LOOKS:
                        verdicts, counted = self._look(collector, counted), len(collector)
                        if "inconclusive" not in verdicts:
                            collector.skipped.require_tolerable(len(collector) + len(collector.skipped.images))
                            return
                advance()

    def _look(self, collector: Collector, counted: int) -> list[Verdict | None]:
        new, verdicts = collector.since(counted), []
        for model, counts in self._counts.items():
            evidence = Evidence(new.predictions[0], new.predictions[model], model > 0, new.labels, "anytime")
            for kind in counts:
                counts[kind] += self._task.outcomes(kind.counts, evidence)
            verdicts.append(
                worst(
                    [
                        decide_limit(kind, limit, counts[kind], "anytime") if counts[kind].total else "inconclusive"
                        for kind, limit in self._rates.items()
                    ]
                )
            )
        return verdicts
