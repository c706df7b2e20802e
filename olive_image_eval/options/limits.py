"""The limits of the gate."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from olive_image_eval.options.base import Drop, Share, as_list, parse_drop, parse_share
from olive_image_eval.options.data import GroupOptions
from olive_image_eval.options.task import TaskLimits

DEFAULT_MAX_DROP = 0.01


def _parse_group_drop(value: object) -> float | str:
    return "none" if str(value).strip().lower() == "none" else parse_drop(value)


def _parse_named(value: object) -> object:
    """NAME=95% once or in a list, or an object. A share alone has the empty name."""
    listed = [value] if isinstance(value, int | float) else as_list(value)
    if isinstance(listed, list):
        pairs = [str(item).rpartition("=")[::2] for item in listed]
        if len(listed := dict(pairs)) < len(pairs):
            raise ValueError("a class is named twice. Give each class only one limit")
    return {str(name).strip(): share for name, share in listed.items()} if isinstance(listed, dict) else value


def _parse_fallback(value: object) -> float:
    if parse_share(value) == 1 and not str(value).strip().endswith("%"):
        raise ValueError(f"{value} would allow every node. Write 1% for one node in a hundred, or 100% for all")
    return parse_share(value)


GroupDrop = Annotated[float | Literal["none"], BeforeValidator(_parse_group_drop)]


class EvidenceOptions(GroupOptions):
    """What the user declares about the images and the set-up. It holds even in a run that has no limits."""

    allow: Annotated[list[str], BeforeValidator(as_list)] = Field(
        [], description="Accept the doubt or default guard that has this code, which its message names. Repeatable."
    )

    def declared(self) -> dict[str, Any]:
        """Return those of these options that are set."""
        return self.model_dump(include=set(EvidenceOptions.model_fields), exclude_defaults=True)


class Limits(TaskLimits, EvidenceOptions):
    """The limits of the gate, and the rules by which they are judged."""

    max_drop: Drop | None = Field(
        None,
        description="Limit how many points of accuracy (top-1, mAP or mIoU, depending on the task) a candidate may "
        "lose. Default: 1%.",
    )
    max_top5_drop: Drop | None = Field(
        None, description="Limit how many points of top-5 accuracy a classifier may lose, such as 1%."
    )
    min_relative_accuracy: Share | None = Field(
        None, description="Require a classifier to keep this share of the reference's top-1 accuracy, such as 99%."
    )
    min_accuracy: Share | None = Field(
        None, description="Require a classifier to reach this top-1 accuracy, such as 75%."
    )
    min_agreement: Share | None = Field(
        None, description="Require this much agreement with the reference's answers, such as 95%. It needs no labels."
    )
    max_class_drop: GroupDrop | None = Field(
        None,
        description="Limit how many points any one class may lose, or give 'none' for no limit. Default: a class "
        "fails if it loses over 25 points, beyond chance.",
    )
    min_recall: Annotated[dict[str, Share], BeforeValidator(_parse_named)] = Field(
        {}, description="Require a classifier to reach this recall for one class, written as NAME=95%. Repeatable."
    )
    slice_by: Annotated[list[str], BeforeValidator(as_list)] = Field(
        [],
        description="Judge the images separately for each value of this column, such as camera. Each value is a "
        "slice. Repeatable.",
    )
    max_slice_drop: GroupDrop | None = Field(
        None,
        description="Limit how many points any one slice may lose, or give 'none' for no limit. Default: a slice "
        "fails if it loses over 25 points, beyond chance.",
    )
    min_speedup: float | None = Field(
        None, gt=0, description="Require a candidate to be at least this many times as fast as the reference."
    )
    max_latency_ms: float | None = Field(
        None,
        gt=0,
        description="Limit the latency of one inference, in milliseconds. It is the geometric mean of the timed "
        "rounds' medians.",
    )
    max_size_mb: float | None = Field(
        None, gt=0, description="Limit the model's size in MB (10^6 bytes), including any external weights."
    )
    max_fallback: Annotated[float, BeforeValidator(_parse_fallback)] | None = Field(
        None,
        description="Limit the share of the graph's nodes that may fall back from the provider to the CPU. Default: "
        "any node may, except Conv, Gemm and MatMul.",
    )
    pick: Literal["fastest", "smallest"] | None = Field(
        None,
        description="Choose the fastest or smallest candidate that passes, and exit 0 if there is one. The "
        "candidates then share the 5% risk of a false pass.",
    )
    label_changes: bool = Field(
        False,
        description="Measure a classifier's loss on unlabelled images too. You label only those on which the models "
        "disagree.",
    )
    rule: Literal["interval", "point"] = Field(
        "interval",
        description="Choose what must keep each limit: the whole confidence interval, or only the measured value "
        "(point).",
    )
    on_inconclusive: Literal["block", "allow"] = Field(
        "block",
        description="Choose what an inconclusive verdict does: block exits 4 and holds the model back, and allow "
        "exits 0.",
    )

    @model_validator(mode="after")
    def _slices_are_named(self) -> Self:
        if isinstance(self.max_slice_drop, float) and not self.slice_by:
            raise ValueError("--max-slice-drop needs --slice-by, with the column that names the slices")
        return self

    def in_force(self, option: str | None) -> float | None:
        """Return the limit that an option sets, which for `max_drop` has a default."""
        limit: float | None = getattr(self, option) if option else None
        return DEFAULT_MAX_DROP if limit is None and option == "max_drop" else limit

    def asked_for(self) -> list[str]:
        """Return the names of the limits that are set."""
        return [
            name for name, value in self.as_written().items() if name.startswith(("max_", "min_")) and value != "none"
        ]

    def as_written(self) -> dict[str, Any]:
        """Return the limits that are set, in a form that `parse` reads back. A large drop needs its % sign."""
        values = self.model_dump(include=set(Limits.model_fields), exclude_defaults=True)
        drops = {name: value for name, value in values.items() if name.endswith("_drop") and value != "none"}
        drops |= {"max_fallback": 1} if self.max_fallback == 1 else {}
        return values | {name: f"{value * 100:.10g}%" for name, value in drops.items()}
