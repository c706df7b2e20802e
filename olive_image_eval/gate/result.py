"""The report: what `compare` returns and `report.json` holds. Accuracies and drops are fractions."""

from typing import Literal

from pydantic import Field

from olive_image_eval.facts import Facts, Layer, Placement, RunFacts, TuneTrial, WrittenLimits
from olive_image_eval.gate.figures import TaskChanges, TaskFigures
from olive_image_eval.gate.intervals import Interval
from olive_image_eval.gate.latency import Latency, Speedup

Verdict = Literal["pass", "inconclusive", "fail", "error"]
EXIT_CODES: dict[Verdict | None, int] = {None: 0, "pass": 0, "inconclusive": 4, "fail": 3, "error": 2}
"""From best to worst."""
_LONGEST_ERROR = 3000


def worst(verdicts: list[Verdict | None]) -> Verdict | None:
    return max(verdicts, key=list(EXIT_CODES).index, default=None)


class Check(Facts):
    """One limit, held against one model."""

    name: str
    """The option that sets the limit, or the name of a guard that holds without one."""
    subject: str | None = None
    """The class or slice that it is about: for a limit on all of them, the worst."""
    verdict: Verdict
    limit: float
    estimate: float
    low: float | None = None
    high: float | None = None
    summary: str
    """What was found, as a sentence."""
    images_needed: int | None = None
    """About how many images would settle an inconclusive check 9 times in 10, if these rates are the true ones."""


class ClassChange(Facts):
    label: int
    images: int
    reference_right: int
    lost: int
    gained: int
    beyond_chance: bool
    """The net loss is more than luck, given how many classes were looked at."""


class Confusion(Facts):
    label: int
    predicted: int
    images: int


class ScoreShift(Facts):
    """How far the probability of the reference's answer moved. Outside the candidate's top 5 it counts as 0."""

    mean: float
    median: float
    largest: float


class Changes(Facts):
    score_shift: ScoreShift
    classes: list[ClassChange]
    """The classes in which an image was lost or gained, by net loss. An image counts under its first label."""
    new_confusions: list[Confusion]
    """The most frequent wrong answers on images that the reference got right."""


class ClassFigures(Facts):
    label: int
    images: int
    recall: float
    precision: float | None
    """Null where the model never names the class."""


class SliceFigures(Facts):
    """The images that have one value in a column. Without labels, `lost` counts changed answers."""

    column: str
    value: str
    images: int
    top1: float | None = None
    lost: int | None = None
    gained: int | None = None
    drop: Interval | None = None
    beyond_chance: bool = False


class ModelResult(TaskFigures):
    name: str
    """The `model` of its records."""
    path: str
    size_mb: float | None
    top1: float | None = None
    top5: float | None = None
    """Null without labels."""
    top1_interval: Interval | None = None
    top5_interval: Interval | None = None
    calibration_error: float | None = None
    """Expected calibration error over 15 equal bins of confidence."""
    ties: int = 0
    """Images whose two best scores are equal; the lower class index wins."""
    non_finite: int
    """Images with a NaN or infinite score; they count as wrong."""
    placement: Placement
    latency: Latency | None
    classes: list[ClassFigures] = []
    """Those that were judged. An image counts under its first label."""
    slices: list[SliceFigures] = []
    answers: dict[int, int] = {}
    """Images per predicted class, most frequent first. Only where no image has a label."""
    checks: list[Check] = []
    verdict: Verdict | None = None


class CandidateResult(ModelResult, TaskChanges):
    lost: int | None = None
    gained: int | None = None
    agreement: float | None = None
    """The share of all images, labelled or not, with the reference's top-1 answer."""
    drop: Interval | None = None
    drop_bounds: list[float] | None = None
    """Under `--label-changes`, the estimate if all missing labels favour the candidate, and if none does."""
    top5_drop: Interval | None = None
    speedup: Speedup | None
    changes: Changes | None = None
    """Like `agreement`, null for a task whose answers are no classes."""


class Samples(Facts):
    evaluated: int = 0
    skipped: int = 0
    labelled: int = 0
    distinct: int = 0
    """The evaluated images, with copies counted once."""
    selected: int = 0
    """More than were evaluated and skipped in a part, or after an early stop."""


class LabelChanges(Facts):
    """Counts of pictures, over all candidates."""

    changed: int
    labelled: int
    missing: int


class Report(Facts):
    schema_version: Literal[1] = Field(1, alias="schema")
    verdict: Verdict | None
    """The worst of all models; null when there was nothing to gate."""
    exit_code: int
    summary: str
    """What was decided or, with the verdict `error`, what went wrong."""
    unfinished: bool = False
    """The run is still going, or was killed. The verdict is `error` until it ends."""
    next_steps: list[str] = []
    """Sentences. One that ends in a command has it on a line of its own."""
    warnings: list[str] = []
    samples: Samples = Field(default_factory=Samples)
    method: Literal["interval", "point", "anytime"] | None = None
    """How limits were judged. Each end of an interval is a one-sided 95% bound; `anytime` ones allow for stopping."""
    limits: WrittenLimits = {}
    reference: ModelResult | None = None
    """The only model of `evaluate`. Null if an error came before any record."""
    candidates: list[CandidateResult] = []
    alpha: float = 0.05
    """The risk at each end of an interval. `--pick` divides it among the candidates."""
    label_changes: LabelChanges | None = None
    time: str | None = None
    command: str | None = None
    """For an error that came before any record: when it was, and the command that met it."""
    picked: str | None = None
    """The name of the candidate to ship, under `--pick` and from `tune`."""
    trials: list[TuneTrial] = []
    unjudged_classes: list[int] = []
    """The model's classes of which no labelled image was judged."""
    suggested_label_map: dict[str, int | str] | None = None
    """A `--label-map` that fits the answers better than the labels did."""
    layers: list[Layer] = []
    """Worst first. Only `explain` fills it."""
    run: RunFacts | None = None
    """What it takes to repeat the run."""

    def gated(self) -> list[ModelResult]:
        """The models that limits apply to: the candidates, or the only model."""
        return [*self.candidates] or ([self.reference] if self.reference else [])


def error_report(message: str | None) -> Report:
    """Without a message, the report that stands in the folder while a run is under way."""
    summary = message or "The run has not finished: it is still going, was interrupted, or crashed. See its log."
    if len(summary) > _LONGEST_ERROR:  # It quotes an input that is absurdly long. The cure comes last.
        summary = f"{summary[: _LONGEST_ERROR // 2]} [...] {summary[-_LONGEST_ERROR // 2 :]}"
    return Report(verdict="error", exit_code=EXIT_CODES["error"], summary=summary, unfinished=message is None)
