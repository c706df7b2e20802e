"""Losses that an average hides: those of one class, or of one slice of the data. Both are called subgroups here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import some
from olive_image_eval.gate.evidence import Evidence, Mask
from olive_image_eval.gate.intervals import ALPHA, Interval, Outcomes, drop_interval, sign_test, z_for
from olive_image_eval.gate.metric import Check, Metric, Verdict, decide, say_against, say_value
from olive_image_eval.gate.rates import SMALL_DROP
from olive_image_eval.gate.result import SliceFigures

GUARDED_DROP = 0.25
"""The default guard fails a subgroup that loses more than this, beyond chance."""
GUARDED_CHANGE = 0.5
"""The same without labels, where every changed answer looks like a loss although about half of them are none."""

Kind = Literal["class", "slice"]
Key = tuple[str | None, int | str]
"""For a slice, a column and one of its values. For a class, None and the number of the class."""


def drop_metric(name: str, title: str, **fields: Any) -> Metric:
    """Declare a metric that is the reference's value minus the candidate's."""
    return Metric(name=name, title=title, unit="points", higher_is_better=False, **fields)


@dataclass(frozen=True)
class Subgroup:
    """The outcomes of both models on the images of one class or slice."""

    key: Key
    name: str
    counted: Outcomes
    """The outcomes that a limit is judged on."""
    seen: Outcomes
    """The outcomes that the default guard looks at. They include an early stop's probes, and count a group once."""

    @property
    def drop(self) -> float:
        """The net share of the images that the candidate lost."""
        return (self.seen.lost - self.seen.gained) / self.seen.total if self.seen.total else 0.0


AnySubgroup = TypeVar("AnySubgroup", bound=Subgroup)


@dataclass(frozen=True)
class ClassLoss:
    """One class under the reference and under a candidate, by the figure that the task judges classes on."""

    name: str
    figure: str
    """The title of that figure, such as Recall."""
    before: float
    after: float
    examples: int
    """The number of images or objects that the figure rests on."""
    beyond_chance: bool

    @property
    def drop(self) -> float:
        """The reference's figure minus the candidate's."""
        return self.before - self.after


@dataclass(frozen=True)
class Correctness:
    """How right each model is on each image, from 0 to 1. Totals, classes and slices all follow from it."""

    evidence: Evidence
    before: NDArray[Any]
    """The reference's correctness: true or false, or a fraction where an answer can be partly right."""
    after: NDArray[Any]
    among: Mask
    """The images that can be marked, such as those that have a label."""

    def outcomes(self) -> Outcomes:
        """Return the outcomes of the whole sample, which limits are judged on."""
        evidence = self.evidence
        effect = max(evidence.least_design_effect, evidence.design_effects(self.among & ~evidence.probed)[0])
        return Outcomes.count(self.before, self.after, evidence.weights(self.among)).grouped(float(effect))

    def guard_outcomes(self) -> Outcomes:
        """Return the outcomes for a test against chance, which counts probes too, and each group of images once."""
        images = Outcomes.count(self.before, self.after, self.evidence.guard_weights(self.among))
        votes = Outcomes.count(self.before[self.among], self.after[self.among], self.evidence.votes(self.among))
        return replace(votes, images=images)

    def by_class(self, classes: NDArray[np.int32], names: Sequence[str]) -> list[Subgroup]:
        """Return a subgroup for each class. `classes` gives the class that each image counts under."""
        return [Subgroup((None, label), names[label], *counts) for label, *counts in self.split(classes)]

    def by_slice(self) -> list[Subgroup]:
        """Return a subgroup for each value of each column that the run is sliced by."""
        return [
            Subgroup((column, value), f"{column}={value}", *counts)
            for column, values in self.evidence.slices.items()
            for value, *counts in self.split(values)
        ]

    def split(self, values: NDArray[Any]) -> list[tuple[Any, Outcomes, Outcomes]]:
        """Return each value that the images have, with the `counted` and the `seen` outcomes of its images."""
        present, members = np.unique(values[self.among], return_inverse=True)
        cells = Outcomes.cells(self.before, self.after)[:, self.among]
        evidence, among = self.evidence, self.among
        weights = (evidence.weights(among)[among], evidence.guard_weights(among)[among], evidence.votes(among, members))
        counted, seen, votes = (
            np.array([np.bincount(members, cell * each) for cell in cells]).T.round(6).tolist() for each in weights
        )
        effects = np.maximum(evidence.design_effects(among, members), evidence.least_design_effect).tolist()
        return [
            (
                value,
                Outcomes(*counted[at]).grouped(effects[at]),
                replace(Outcomes(*votes[at]), images=Outcomes(*seen[at])),
            )
            for at, value in enumerate(present.tolist())
        ]


def option_for(kind: Kind) -> str:
    """Return the name of the option that limits the loss of every class, or of every slice."""
    return f"max_{kind}_drop"


def beyond_chance(groups: Sequence[AnySubgroup]) -> list[AnySubgroup]:
    """Return the subgroups whose net loss is more than luck by an exact sign test, the worst first.

    The 5% are shared among the subgroups that are large enough to reach their share (Tarone, Biometrics 1990, 46:515).
    """
    luckiest = np.sort([0.5 ** round(group.seen.total) for group in groups])
    shares = np.arange(1, len(groups) + 2)
    tests = shares[np.searchsorted(luckiest, ALPHA / shares, "right") <= shares][0]
    losing = (group for group in groups if group.drop > 0)
    found = [each for each in losing if sign_test(round(each.seen.lost), round(each.seen.gained)) <= ALPHA / tests]
    return sorted(found, key=lambda group: -group.drop)


def say_losses(groups: Sequence[Subgroup]) -> str:
    """Return the first few subgroups by name, each with the number of images that it lost."""
    counts = ((group.name, group.seen.in_images()) for group in groups)
    return some(
        (f"{name!r} ({seen.lost - seen.gained:,.0f} of {seen.total:,.0f} images)" for name, seen in counts), str
    )


def check_subgroups(
    kind: Kind, limit: float | Literal["none"] | None, groups: Sequence[Subgroup], evidence: Evidence
) -> Check | None:
    """Hold all classes or all slices against a limit. The default guard gives a check only if it fails."""
    if limit == "none" or not groups:
        return None
    labelled = evidence.has_labels or evidence.labels_of_changes is not None
    guarded = GUARDED_DROP if labelled else GUARDED_CHANGE
    collapsed = [group for group in beyond_chance(groups) if group.drop > max(guarded, limit or 0)]
    # A stricter limit than the guard's must not let through what the guard would fail.
    if collapsed and (limit is None or limit <= guarded):
        what = f"lost over {guarded * 100:g} points" if labelled else f"changed over {guarded:.0%} of the answers"
        summary = f"The candidate {what} in the {kind} {say_losses(collapsed)}, which is beyond chance."
        found = {"estimate": collapsed[0].drop, "also_about": [group.name for group in collapsed[1:]]}
        return _check(kind, collapsed[0], "fail", guarded if limit is None else limit, found, summary)
    return None if limit is None else _check_every(kind, limit, groups, evidence)


def _check_every(kind: Kind, limit: float, groups: Sequence[Subgroup], evidence: Evidence) -> Check:
    """To pass, all must hold, which needs no correction. One is enough to fail, so there they share the 5%."""
    method, strict = evidence.method, z_for(evidence.alpha / len(groups))
    collapsed = {group.key for group in beyond_chance(groups) if group.drop > GUARDED_DROP}

    def judged(group: Subgroup) -> tuple[Verdict, Interval, Subgroup]:
        if not group.counted.total:
            return "inconclusive", Interval(estimate=0, low=-1, high=1), group
        interval = SMALL_DROP.interval(group.counted, method, evidence.alpha)
        verdict = decide(interval, limit, method, higher_is_better=False)
        may_be_luck = verdict == "fail" and method != "point" and drop_interval(group.counted, strict).low <= limit
        return "inconclusive" if may_be_luck and group.key not in collapsed else verdict, interval, group

    order = ["fail", "inconclusive", "pass"]
    found = sorted(map(judged, groups), key=lambda each: (order.index(each[0]), -each[1].estimate, -each[1].high))
    verdict, interval, worst = found[0]
    others = [group.name for same, _, group in found[1:] if same == verdict != "pass"]
    drop = drop_metric("drop", "Drop").measured(interval)
    summary = (
        f"The worst {kind} of {len(groups):,}, {worst.name!r}, drops {say_value(drop, method)} on "
        f"{worst.counted.in_images().total:,.0f} images; {say_against(drop, limit, verdict)}."
        + (f" The same holds for {some(others)}." if others else "")
    )
    return _check(kind, worst, verdict, limit, {**dict(interval), "also_about": others}, summary)


def _check(kind: Kind, worst: Subgroup, verdict: Verdict, limit: float, found: dict[str, Any], summary: str) -> Check:
    about = {"name": option_for(kind), "subject": worst.name, "unit": "points", "higher_is_better": False}
    return Check(**about, verdict=verdict, limit=limit, **found, summary=summary)


def slice_figures(slices: Sequence[Subgroup], evidence: Evidence) -> list[SliceFigures]:
    """Return the report's figures for each slice."""
    labelled, figures = evidence.has_labels, []
    losing = {group.key for group in beyond_chance(slices)} if labelled else set()
    for group in slices:
        outcomes = group.counted if group.counted.total else group.seen
        counts = outcomes.in_images()
        each = SliceFigures(column=str(group.key[0]), value=str(group.key[1]), images=round(counts.total))
        each.top1 = counts.right_after / counts.total if labelled else None
        if evidence.paired:
            each.lost, each.gained, each.beyond_chance = round(counts.lost), round(counts.gained), group.key in losing
            each.drop = SMALL_DROP.interval(outcomes, evidence.method) if labelled else None
        figures.append(each)
    return figures
