"""What every task provides. A task knows nothing of sessions, providers or files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Output, RunFacts
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.groups import Group, check_groups
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.gate.limits import Rate, check_rate
from olive_image_eval.gate.preconditions import DEVICE_LIMITS, NO_REFERENCE, refuse
from olive_image_eval.gate.result import Check
from olive_image_eval.options.base import flag
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import Labels, Predictions, Records

Reader = Callable[[NDArray[Any]], Predictions]
"""From an output, shaped (images, ...), to their records. It is sent to Ray's workers."""


@dataclass(frozen=True)
class Doubt:
    """A sign that the reference does not work on this data."""

    text: str
    """What was seen, and the cure."""
    only_warns: bool = False
    label_map: dict[str, int | str] | None = None


class Task(ABC):
    """It is made from a run's facts alone, so a stored run is judged as a fresh one is."""

    needs: ClassVar[dict[str, tuple[str, ...]]]
    """Its limits, each with what it needs of "labels" and "reference"."""
    stops_early: ClassVar[bool] = True
    """It has an anytime-valid test."""
    record: np.dtype[Any]
    """The structured type of one model's record for one image. Each field is a number or a row of numbers."""

    def __init__(self, run: RunFacts) -> None:
        self.run = run

    @classmethod
    @abstractmethod
    def choose_output(cls, outputs: Sequence[Output], asked: str | None, model: str, option: str) -> Output:
        """`asked` is the name that the user gave with the flag `option`, and `model` is for messages."""

    @abstractmethod
    def reader(self, output: Output) -> Reader: ...

    def blank(self, count: int) -> Predictions:
        return np.zeros(count, self.record)

    def filled(self, predictions: Predictions) -> ArrayLike:
        """Which places in the records' rows hold a value. The others stay as in `blank`, and are not stored."""
        return True

    def decide(self, records: Records, limits: Limits) -> None:  # noqa: B027
        """Bring the answers in the records up to date with a setting that needs no inference, such as a threshold."""

    @abstractmethod
    def is_answered(self, predictions: Predictions) -> NDArray[np.bool_]:
        """False where the output held a NaN or an infinity."""

    @abstractmethod
    def losses(self, reference: Predictions, candidate: Predictions, labels: Labels) -> NDArray[np.float32]:
        """0 for an image that the candidate kept. For a lost one, larger the more it is worth showing."""

    @abstractmethod
    def figures(self, evidence: Evidence) -> dict[str, Any]:
        """The task's fields of `ModelResult` or, where the evidence is paired, of `CandidateResult`."""

    def require_judgeable(self, limits: Limits, *, paired: bool, labelled: bool) -> None:
        foreign = set(limits.asked_for()) - {*self.needs, *DEVICE_LIMITS}
        task = self.run.task.name
        refuse(limits, foreign, f"the task {task} has no such figure; check --task")
        if limits.threshold is not None and "threshold" not in self.needs:
            raise EvalError(f"The task {task} has no --threshold. Leave it out, or give --task binary or multilabel.")
        if self.run.early_stop and not self.stops_early:
            raise EvalError(f"The task {task} needs a fixed set of images. Replace --early-stop with --max-samples.")
        if not paired:
            refuse(limits, [name for name, needs in self.needs.items() if "reference" in needs], NO_REFERENCE)
        if not labelled:
            names = [name for name, needs in self.needs.items() if "labels" in needs]
            instead = next(name for name, needs in self.needs.items() if needs == ("reference",))
            refuse(limits, names, f"no image has a label; give labelled data, or gate on {flag(instead)}")

    def rates(self, limits: Limits, *, paired: bool, labelled: bool) -> dict[Rate, float]:
        """The limits in force that are judged from counts. A run can stop early on those alone."""
        return {}

    def outcomes(self, counts: str, evidence: Evidence) -> Outcomes:
        """The counts that a `Rate` names."""
        raise NotImplementedError(counts)

    def groups(self, evidence: Evidence) -> dict[str, list[Group]]:
        """The classes under "max_class_drop" and the slices under "max_slice_drop", where the task has them."""
        return {}

    def checks(self, evidence: Evidence, limits: Limits) -> Iterator[Check]:
        for kind, limit in self.rates(limits, paired=evidence.paired, labelled=evidence.has_labels).items():
            yield check_rate(kind, limit, self.outcomes(kind.counts, evidence), evidence.method, evidence.alpha)
        for option, groups in self.groups(evidence).items() if evidence.paired else ():
            limit = getattr(limits, option)
            if check := check_groups(option, limit, groups, evidence):
                yield check

    def doubt(self, reference: Evidence) -> Doubt | None:
        return None

    def doubt_pair(self, evidence: Evidence, limits: Limits) -> str | None:
        """Why a candidate that keeps its limits has proved nothing by that, with the cure."""
        return None

    def unjudged_classes(self, evidence: Evidence) -> list[int]:
        return []

    def cautions(self, reference: Evidence, limits: Limits) -> Iterator[str]:
        """What a reader should know, though it changes no verdict."""
        return iter(())
