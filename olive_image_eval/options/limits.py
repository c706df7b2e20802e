"""The limits of the gate."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from olive_image_eval.options.base import Drop, Share, as_list, parse_drop, parse_number
from olive_image_eval.options.task import TaskLimits

DEFAULT_MAX_DROP = 0.01
_LARGEST_PLAIN_DROP = 0.05


def _parse_group_drop(value: object) -> float | str:
    return "none" if str(value).strip().lower() == "none" else parse_drop(value)


def _parse_named(value: object) -> object:
    """NAME=95% once or in a list, or an object. A share alone has the empty name."""
    listed = [value] if isinstance(value, int | float) else as_list(value)
    if isinstance(listed, list):
        pairs = [str(item).rpartition("=")[::2] for item in listed]
        if len(listed := dict(pairs)) < len(pairs):
            raise ValueError("a class is named twice. Give each one limit")
    return {str(name).strip(): share for name, share in listed.items()} if isinstance(listed, dict) else value


def _is_easily_misread(name: str, text: str) -> bool:
    """Fractions that people also write for percentages. They keep their meaning, and every report says it."""
    if text.endswith("%") or text.lower() == "none":
        return False
    return parse_number(text) > _LARGEST_PLAIN_DROP if name.endswith("_drop") else parse_number(text) == 1


GroupDrop = Annotated[float | Literal["none"], BeforeValidator(_parse_group_drop)]


class Limits(TaskLimits):
    max_drop: Drop | None = Field(None, description="Largest loss of top-1 accuracy, absolute. Default: 1%.")
    max_top5_drop: Drop | None = Field(None, description="Largest loss of top-5 accuracy, absolute.")
    min_relative_accuracy: Share | None = Field(None, description="Least top-1, as a share of the reference's.")
    min_accuracy: Share | None = Field(None, description="Least top-1 accuracy.")
    min_agreement: Share | None = Field(None, description="Least share of images with the reference's answer.")
    max_class_drop: GroupDrop | None = Field(
        None, description="Largest loss in any class. Default: fail a loss of over 25% that is beyond chance."
    )
    min_recall: Annotated[dict[str, Share], BeforeValidator(_parse_named)] = Field(
        {}, description="Least recall of a class, as NAME=95%. Repeatable."
    )
    slice_by: Annotated[list[str], BeforeValidator(as_list)] = Field(
        [], description="A column of the data, such as camera, whose values are judged apart. Repeatable."
    )
    max_slice_drop: GroupDrop | None = Field(None, description="Largest loss in any slice. Default: as for classes.")
    min_speedup: float | None = Field(None, gt=0, description="Least speed-up over the reference.")
    max_latency_ms: float | None = Field(None, gt=0, description="Largest median latency.")
    max_size_mb: float | None = Field(None, gt=0, description="Largest size, with external weights (10^6 bytes).")
    max_fallback: Share | None = Field(
        None, description="Largest share of nodes left to the CPU. Default: any, but no Conv, Gemm or MatMul."
    )
    pick: Literal["fastest", "smallest"] | None = Field(
        None, description="Choose the candidate to ship, and exit 0 if there is one. They share the 5% risk."
    )
    label_changes: bool = Field(
        False, description="Judge the drop on unlabelled images too, from labels for only the changed ones."
    )
    rule: Literal["interval", "point"] = Field(
        "interval", description="Hold the confidence interval against each limit, or the estimate alone."
    )
    on_inconclusive: Literal["block", "allow"] = Field(
        "block", description="Whether an inconclusive verdict exits 4 and holds the model back, or exits 0."
    )

    _spellings: dict[str, str] = PrivateAttr({})

    @model_validator(mode="wrap")
    @classmethod
    def _keep_spellings(cls, values: Any, parse: ModelWrapValidatorHandler[Self]) -> Self:
        limits = parse(values)
        if isinstance(limits.max_slice_drop, float) and not limits.slice_by:
            raise ValueError("--max-slice-drop needs --slice-by, with the column that names the slices")
        if isinstance(values, Mapping):
            names = [name for name in limits.asked_for() if name.endswith("_drop") or name == "max_fallback"]
            typed = {name: str(values[name]).strip() for name in names}
            limits._spellings = {name: text for name, text in typed.items() if _is_easily_misread(name, text)}
        return limits

    def spellings(self) -> dict[str, str]:
        return self._spellings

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
        """The limits that are set, in a form that `parse` reads back: a large drop needs its % sign."""
        values = self.model_dump(include=set(Limits.model_fields), exclude_defaults=True)
        drops = {name: value for name, value in values.items() if name.endswith("_drop") and value != "none"}
        return values | {name: f"{value * 100:.10g}%" for name, value in drops.items()}
