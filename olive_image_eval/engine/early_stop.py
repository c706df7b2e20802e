"""Scoring with `--early-stop`: in a seeded order, until every candidate's verdict is settled."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise

from olive_image_eval import codes
from olive_image_eval.data.selection import seeded_order
from olive_image_eval.engine.collector import Collector
from olive_image_eval.engine.images import Images
from olive_image_eval.engine.plan import Plan
from olive_image_eval.engine.shards import Feed
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.coverage import NOTHING, kind_of, more_to_see
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.result import worst
from olive_image_eval.gate.subgroups import Key, option_for
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import NO_CLASS, is_labelled
from olive_image_eval.tasks.judge import Judge

IMAGES_BETWEEN_LOOKS = 25
"""Looks fall on fixed counts, so that neither batch size nor workers can change where a run stops."""


@dataclass
class EarlyStop:
    plan: Plan
    images: Images
    limits: Limits
    feed: Feed
    collector: Collector
    advance: Callable[[], None]

    def __post_init__(self) -> None:
        task, models = self.plan.task, len(self.plan.task.run.models)
        labelled = bool(is_labelled(self.plan.labels[self.images.selection]).any())
        self._rates = task.judge.rate_limits(self.limits, paired=models > 1, labelled=labelled)
        if not self._rates:
            raise EvalError("--early-stop needs a limit on a share of the images to stop on, such as --min-accuracy.")
        if models > 1 and not labelled:
            task.run.findings.append(
                codes.EARLY_STOP_WITHOUT_LABELS(
                    "Without labels, --early-stop cannot look for rare classes, and may miss their loss."
                )
            )
        self._counts = {model: dict.fromkeys(self._rates, NOTHING) for model in range(1, models) or [0]}
        self._counted = self._next_full_look = 0

    def score(self) -> None:
        """What follows the stop is left out, as if it had never been read."""
        pictures = self._pictures()
        order = [position for copies in pictures for position in copies]
        looks = set(islice(accumulate(map(len, pictures)), IMAGES_BETWEEN_LOOKS - 1, None, IMAGES_BETWEEN_LOOKS))
        done = self._sample(order, looks)
        if done < len(order):
            self._probe(order[done:])
        self.collector.skipped.require_tolerable(len(self.collector) + len(self.collector.skipped.images))

    def _pictures(self) -> list[list[int]]:
        """The copies of each picture, in a seeded order in which having many does not bring one forward."""
        copies: dict[bytes | int, list[int]] = defaultdict(list)
        for position in self.images.selection:
            copies[self.images.hashes.get(position, position)].append(position)
        by_first = {positions[0]: positions for positions in copies.values()}
        return [by_first[first] for first in seeded_order(list(by_first), self.images.seed)]

    def _sample(self, order: list[int], looks: set[int]) -> int:
        done = 0
        with closing(self.feed.shards(order)) as shards:
            for shard in shards:
                cuts = [place for place in range(1, len(shard.ids)) if done + place in looks]
                for start, end in pairwise([0, *cuts, len(shard.ids)]):
                    self.collector.add(shard, range(start, end))
                    done += end - start
                    if done in looks and self._rates_are_settled() and self._all_is_settled(order, done):
                        return done
                self.advance()
        return done

    def _judges(self, since: int = 0) -> dict[int, Judge]:
        task, records = self.plan.task, self.collector.since(since)
        records = replace(records, predictions=task.with_threshold(records.predictions))
        return {
            model: task.judge(task.run, Evidence.of(records, model, self.limits), self.limits) for model in self._counts
        }

    def _rates_are_settled(self) -> bool:
        verdicts = []
        for model, new in self._judges(self._counted).items():
            counts = self._counts[model]
            for kind in counts:
                counts[kind] += new.outcomes(kind.counts)
            decided = [
                kind.decide(limit, counts[kind], "anytime", new.evidence.alpha)
                if counts[kind].total
                else "inconclusive"
                for kind, limit in self._rates.items()
            ]
            verdicts.append(worst(list(decided)))
        self._counted = len(self.collector)
        return "inconclusive" not in verdicts

    def _all_is_settled(self, order: list[int], done: int) -> bool:
        """The limits on classes and slices take longer to judge, so they are looked at less and less often."""
        if done < self._next_full_look:
            return False
        self._next_full_look = done + done // 10
        checks = (judge.checks() for judge in self._judges().values())
        verdicts = [worst([check.verdict for check in of_model]) for of_model in checks]
        self._passing = [model for model, verdict in zip(self._counts, verdicts, strict=True) if verdict == "pass"]
        unseen = self._members(order[done:]).keys() - self._members(order[:done]).keys()
        asked = self.limits.asked_for()
        awaited = any(option_for(kind_of(key)) in asked for key in unseen)
        return "inconclusive" not in verdicts and not (awaited and self._passing)

    def _members(self, positions: list[int]) -> dict[Key, list[int]]:
        members = defaultdict(list)
        for column, values in [(None, self.plan.labels[:, 0]), *self.plan.columns.items()]:
            for position, value in zip(positions, values[positions].tolist(), strict=True):
                if value != NO_CLASS:
                    members[column, value].append(position)
        return members

    def _probe(self, rest: list[int]) -> None:
        """Before a pass, see a few images of every class and slice, and more where those are lost."""
        data, sampled = self.plan.task.run.data, len(self.collector)
        while True:
            members, wanted = self._members(rest), set[int]()
            for judge in (each for model, each in self._judges().items() if model and model in self._passing):
                groups = judge.subgroups.values()
                seen = {group.key: group.seen for of_kind in groups for group in of_kind}
                for key, positions in members.items():
                    wanted.update(positions[: more_to_see(key, seen.get(key, NOTHING), len(positions), self.limits)])
            if not wanted:
                data.unscored = [(*key, len(positions)) for key, positions in members.items()]
                return
            with closing(self.feed.shards(sorted(wanted))) as shards:
                for shard in shards:
                    self.collector.add(shard, range(len(shard.ids)))
                    self.advance()
            rest = [position for position in rest if position not in wanted]
            data.probes = len(self.collector) - sampled
