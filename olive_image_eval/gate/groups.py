"""Losses that an average hides: those of one class, or of one slice of the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import some
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import ALPHA, Interval, Outcomes, drop_interval, sign_test, z_for
from olive_image_eval.gate.limits import SMALL_DROP, against, decide
from olive_image_eval.gate.result import Check, SliceFigures, Verdict

GUARDED_DROP = 0.25
GUARDED_CHANGE = 0.5
"""Without labels every changed answer looks like a loss, though about half of them are none."""

Key = tuple[str | None, int | str]
"""A column and one of its values; for a class, None and its number."""


@dataclass(frozen=True)
class Group:
    key: Key
    name: str
    counted: Outcomes
    """What a limit is judged on."""
    seen: Outcomes
    """What the default guard looks at: the probes of an early stop too, and copies as one."""

    @property
    def drop(self) -> float:
        return (self.seen.lost - self.seen.gained) / self.seen.total if self.seen.total else 0.0


@dataclass(frozen=True)
class Marks:
    """Which images each model got right, among those that can be marked."""

    evidence: Evidence
    before: NDArray[np.bool_]
    after: NDArray[np.bool_]
    among: NDArray[np.bool_]

    def outcomes(self) -> Outcomes:
        return Outcomes.count(self.before, self.after, self.evidence.weights(self.among))

    def by_class(self, classes: NDArray[np.int32], names: Sequence[str]) -> list[Group]:
        return self._grouped(None, classes, lambda label: names[int(label)])

    def by_slice(self) -> list[Group]:
        return [
            group
            for column, values in self.evidence.slices.items()
            for group in self._grouped(column, values, lambda value: f"{column}={value}")  # noqa: B023
        ]

    def _grouped(
        self, column: str | None, values: NDArray[np.generic], name: Callable[[int | str], str]
    ) -> list[Group]:
        present, members = np.unique(values[self.among], return_inverse=True)
        cells = 4 * members + (2 * ~self.before + ~self.after)[self.among]
        counted, seen = (
            np.bincount(cells, weights[self.among], 4 * len(present)).round(6).reshape(-1, 4).tolist()
            for weights in (self.evidence.weights(self.among), self.evidence.shares(self.among))
        )
        return [
            Group((column, value), name(value), Outcomes(*counted[at]), Outcomes(*seen[at]))
            for at, value in enumerate(present.tolist())
        ]


def beyond_chance(groups: Sequence[Group]) -> list[Group]:
    """Those whose net loss is more than luck, worst first, by an exact sign test.

    The 5% are shared among the groups that are large enough to reach their share (Tarone, Biometrics 1990, 46:515).
    """
    luckiest = np.sort([0.5 ** round(group.seen.total) for group in groups])
    shares = np.arange(1, len(groups) + 2)
    tests = shares[np.searchsorted(luckiest, ALPHA / shares, "right") <= shares][0]
    losing = (group for group in groups if group.drop > 0)
    found = [each for each in losing if sign_test(round(each.seen.lost), round(each.seen.gained)) <= ALPHA / tests]
    return sorted(found, key=lambda group: -group.drop)


def describe(groups: Sequence[Group]) -> str:
    return some((f"{g.name!r} ({g.seen.lost - g.seen.gained:,.0f} of {g.seen.total:,.0f} images)" for g in groups), str)


def check_groups(
    option: str, limit: float | Literal["none"] | None, groups: Sequence[Group], evidence: Evidence
) -> Check | None:
    """`option` is max_class_drop or max_slice_drop. The default guard makes a check only when it fails."""
    if limit == "none" or not groups:
        return None
    labelled = evidence.has_labels or evidence.of_changes is not None
    guarded, noun = GUARDED_DROP if labelled else GUARDED_CHANGE, option.split("_")[1]
    collapsed = [group for group in beyond_chance(groups) if group.drop > max(guarded, limit or 0)]
    # A stricter limit than the guard's must not let through what the guard would fail.
    if collapsed and (limit is None or limit <= guarded):
        what = f"lost over {guarded * 100:g} points" if labelled else f"changed over {guarded:.0%} of the answers"
        summary = f"The candidate {what} in the {noun} {describe(collapsed)}, which is beyond chance."
        worst = collapsed[0]
        bound = guarded if limit is None else limit
        return Check(name=option, subject=worst.name, verdict="fail", limit=bound, estimate=worst.drop, summary=summary)
    return None if limit is None else _check_every(option, noun, limit, groups, evidence)


def _check_every(option: str, noun: str, limit: float, groups: Sequence[Group], evidence: Evidence) -> Check:
    """To pass, all must hold, which needs no correction. To fail, one is enough, so there the 5% are shared."""
    method, strict = evidence.method, z_for(evidence.alpha / len(groups))

    unlucky = {group.key for group in beyond_chance(groups) if group.drop > GUARDED_DROP}

    def judged(group: Group) -> tuple[Verdict, Interval, Group]:
        if not group.counted.total:
            return "inconclusive", Interval(estimate=0, low=-1, high=1), group
        interval = SMALL_DROP.interval(group.counted, method, evidence.alpha)
        verdict = decide(option, limit, interval, method)
        may_be_luck = verdict == "fail" and method != "point" and drop_interval(group.counted, strict).low <= limit
        return "inconclusive" if may_be_luck and group.key not in unlucky else verdict, interval, group

    order = ["fail", "inconclusive", "pass"]
    found = sorted(map(judged, groups), key=lambda each: (order.index(each[0]), -each[1].estimate, -each[1].high))
    verdict, interval, worst = found[0]
    others = [group.name for same, _, group in found[1:] if same == verdict != "pass"]
    spread = "" if method == "point" else f" ({interval.low * 100:.2f} to {interval.high * 100:.2f})"
    summary = (
        f"The worst {noun} of {len(groups):,}, {worst.name!r}, drops {interval.estimate * 100:.2f} points{spread} on "
        f"{worst.counted.total:,.0f} images; {against(option, verdict, f'{limit * 100:g} points')}."
        + (f" So it is with {some(others)}." if others else "")
    )
    return Check(name=option, subject=worst.name, verdict=verdict, limit=limit, **dict(interval), summary=summary)


def slice_figures(slices: Sequence[Group], evidence: Evidence) -> list[SliceFigures]:
    unlucky = {group.key for group in beyond_chance(slices)} if evidence.has_labels else set()
    figures = []
    for group in slices:
        counts = group.counted if group.counted.total else group.seen
        each = SliceFigures(column=str(group.key[0]), value=str(group.key[1]), images=round(counts.total))
        each.top1 = counts.right_after / counts.total if evidence.has_labels else None
        if evidence.paired:
            each.lost, each.gained, each.beyond_chance = round(counts.lost), round(counts.gained), group.key in unlucky
            each.drop = SMALL_DROP.interval(counts, evidence.method) if evidence.has_labels else None
        figures.append(each)
    return figures
