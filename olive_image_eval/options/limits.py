"""The limits of the gate."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from olive_image_eval.options.base import Options, Share, parse_number, parse_share

DEFAULT_MAX_DROP = 0.01
LARGEST_BARE_DROP = 0.2


def _parse_drop(value: object) -> float:
    text = str(value).strip()
    if not text.endswith("%") and parse_number(text) > LARGEST_BARE_DROP:
        raise ValueError(
            f"{text} would allow a drop of {float(text) * 100:g} points. "
            f"If you mean {float(text):g}%, write {float(text):g}%; a drop above 20 points needs the % sign"
        )
    return parse_share(value)


Drop = Annotated[float, BeforeValidator(_parse_drop)]


class Limits(Options):
    max_drop: Drop | None = Field(None, description="Largest loss of top-1 accuracy, absolute. Default: 1%.")
    max_top5_drop: Drop | None = Field(None, description="Largest loss of top-5 accuracy, absolute.")
    min_relative_accuracy: Share | None = Field(None, description="Least top-1, as a share of the reference's.")
    min_accuracy: Share | None = Field(None, description="Least top-1 accuracy.")
    min_agreement: Share | None = Field(None, description="Least share of images with the reference's answer.")
    min_speedup: float | None = Field(None, gt=0, description="Least speed-up over the reference.")
    max_latency_ms: float | None = Field(None, gt=0, description="Largest median latency.")
    max_size_mb: float | None = Field(None, gt=0, description="Largest size, with external weights (10^6 bytes).")
    max_fallback: Share | None = Field(
        None, description="Largest share of nodes left to the CPU. Default: any, but no Conv, Gemm or MatMul."
    )
    rule: Literal["interval", "point"] = Field(
        "interval", description="Hold the confidence interval against each limit, or the estimate alone."
    )
    on_inconclusive: Literal["block", "allow"] = Field(
        "block", description="Whether an inconclusive verdict exits 4 and holds the model back, or exits 0."
    )

    def asked_for(self) -> list[str]:
        """The names of the limits that are set."""
        return [name for name in Limits.model_fields if name.startswith(("max_", "min_")) and name in self.as_written()]

    def as_written(self) -> dict[str, str | float]:
        """The limits that are set, in a form that `parse` reads back: a large drop needs its % sign."""
        values = self.model_dump(include=set(Limits.model_fields), exclude_defaults=True)
        return {name: f"{value * 100:.10g}%" if name.endswith("_drop") else value for name, value in values.items()}
