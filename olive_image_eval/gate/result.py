"""The report: what `compare` returns and `report.json` holds. Accuracies and drops are fractions."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict, Field, computed_field

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Facts, Layer, Placement, RunFacts, TuneTrial, WrittenLimits
from olive_image_eval.findings import DoubtError, Finding
from olive_image_eval.gate.intervals import Interval
from olive_image_eval.gate.latency import Latency, Speedup
from olive_image_eval.gate.metric import Check, Method, Metric, Verdict

EXIT_CODES: dict[Verdict | None, int] = {None: 0, "pass": 0, "inconclusive": 4, "fail": 3, "error": 2}
"""The exit code of each verdict, from the best verdict to the worst."""
_LONGEST_ERROR = 3000


def worst(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """Return the worst of the verdicts, or None if there is none."""
    return max(verdicts, key=list(EXIT_CODES).index, default=None)


class ClassChange(Facts):
    """How many images of one class the candidate lost and gained."""

    label: int
    images: int
    reference_right: int
    lost: int
    gained: int
    beyond_chance: bool
    """The net loss is more than luck, given how many classes were looked at."""


class Confusion(Facts):
    """How many images of the class `label` were taken for the class `predicted`."""

    label: int
    predicted: int
    images: int


class ScoreShift(Facts):
    """How far the probability of the reference's answer moved. Outside the candidate's top 5 it counts as 0."""

    mean: float
    median: float
    largest: float


class Changes(Facts):
    """What changed between the reference's classes and the candidate's."""

    score_shift: ScoreShift
    classes: list[ClassChange]
    """The classes in which an image was lost or gained, by net loss. An image counts under its first label."""
    new_confusions: list[Confusion]
    """The most frequent wrong answers on images that the reference got right."""


class ClassFigures(Facts):
    """The recall and precision of one class."""

    label: int
    images: int
    recall: float
    precision: float | None
    """Null where the model never names the class."""


class SliceRecall(Facts):
    """The recall of one class on the images of one slice. After an early stop it includes the probes."""

    label: int
    images: int
    recall: float
    reference_recall: float
    beyond_chance: bool


class SliceFigures(Facts):
    """The figures of the images that have one value in a column. Without labels, `lost` counts changed answers."""

    column: str
    value: str
    images: int
    top1: float | None = None
    """The mean correctness of the slice's images. That is top-1 accuracy where an image has one class, the mean F1 by
    image for the task multilabel, and the nearest-neighbour accuracy for embeddings. For a detector it is the mAP."""
    lost: int | None = None
    gained: int | None = None
    drop: Interval | None = None
    beyond_chance: bool = False
    recalls: list[SliceRecall] = []
    """For a model with two classes, the recall of both. Otherwise that of each class that lost beyond chance."""


class ModelResult(Facts):
    """The figures of one model. Each of its task's metrics is also a field of its own, such as `top1`."""

    model_config = ConfigDict(extra="allow")

    name: str
    """The `model` of its records."""
    path: str
    size_mb: float | None
    quantized_share: float | None = None
    """The share of its weights, counted by element, that is quantized. Null where that cannot be read."""
    non_finite: int
    """The number of images with a NaN or infinite score. They count as wrong."""
    placement: Placement
    latency: Latency | None
    metrics: dict[str, Metric] = {}
    """Every figure that was measured, by name, with its title, unit and interval."""
    classes: list[ClassFigures] = []
    """The classes that were judged. An image counts under its first label."""
    slices: list[SliceFigures] = []
    checks: list[Check] = []
    verdict: Verdict | None = None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class CandidateResult(ModelResult):
    """The figures of a candidate, and how they differ from the reference's."""

    drop: Interval | None = None
    """The loss of the task's main metric, which `--max-drop` limits."""
    drop_bounds: list[float] | None = None
    """Under `--label-changes`, the estimate if all missing labels favour the candidate, and if none does."""
    lost: int | None = None
    gained: int | None = None
    """The numbers of images that only the reference, and only the candidate, got right."""
    agreement: float | None = None
    """The share of all images, labelled or not, that got the reference's answer."""
    speedup: Speedup | None
    changes: Changes | None = None
    """Null for a task whose answer is not one class."""


class Samples(Facts):
    """The numbers of images in a run."""

    evaluated: int = 0
    skipped: int = 0
    labelled: int = 0
    distinct: int = 0
    """The evaluated images, with copies counted once."""
    groups: int | None = None
    """The groups of images that belong together, each one piece of evidence. It is null in reports before 0.3."""
    selected: int = 0
    """The images of the whole selection. In a part, or after an early stop, it is more than were evaluated."""


class LabelChanges(Facts):
    """Under `--label-changes`, the numbers of pictures on which any candidate differs from the reference."""

    changed: int
    labelled: int
    missing: int


class Report(Facts):
    """The verdict of a run, with every figure behind it."""

    schema_version: Literal[1] = Field(1, alias="schema")
    verdict: Verdict | None
    """The worst verdict of all models. Null when there was nothing to gate."""
    exit_code: int
    summary: str
    """What was decided or, with the verdict `error`, what went wrong."""
    unfinished: bool = False
    """The run is still going, or was killed. The verdict is `error` until it ends."""
    findings: list[Finding] = []
    """The doubts, warnings and next steps, each with a stable code."""
    samples: Samples = Field(default_factory=Samples)
    method: Method | None = None
    """How limits were judged. Each end of an interval is a one-sided 95% bound; `anytime` ones allow for stopping."""
    limits: WrittenLimits = {}
    reference: ModelResult | None = None
    """The reference, or the only model of `evaluate`. Null if an error came before any record."""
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
    """The layers that `explain` found, the worst first."""
    run: RunFacts | None = None
    """What it takes to repeat the run."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        """The messages of the findings that are warnings."""
        return [each.message for each in self.findings if each.severity == "warning"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def next_steps(self) -> list[str]:
        """The messages of the findings that are advice. A command follows its message on a line of its own."""
        return ["\n".join(filter(None, [each.message, each.command])) for each in self.advice()]

    def advice(self) -> list[Finding]:
        """Return the findings that are next steps."""
        return [each for each in self.findings if each.severity == "advice"]

    def models(self) -> list[ModelResult]:
        """Return all models, the reference first."""
        return [self.reference, *self.candidates] if self.reference else []

    def gated(self) -> list[ModelResult]:
        """Return the models that limits apply to: the candidates, or the only model."""
        return [*self.candidates] or self.models()


def error_report(error: EvalError | str | None) -> Report:
    """Return the report of a run that ended in an error or, given None, of one that is still under way."""
    message, doubts = str(error or ""), error.doubts if isinstance(error, DoubtError) else ()
    summary = message or "The run has not finished: it is still going, was interrupted, or crashed. See its log."
    if len(summary) > _LONGEST_ERROR:  # It quotes an input that is absurdly long. The cure comes last.
        summary = f"{summary[: _LONGEST_ERROR // 2]} [...] {summary[-_LONGEST_ERROR // 2 :]}"
    findings = list(doubts) or ([codes.BAD_INPUT(summary)] if message else [])
    return Report(
        verdict="error", exit_code=EXIT_CODES["error"], summary=summary, unfinished=not message, findings=findings
    )
