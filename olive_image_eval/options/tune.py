"""The options of `tune`: those of `init`, how the models run, and what to look for."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from olive_image_eval.options.base import Options
from olive_image_eval.options.init import InitOptions
from olive_image_eval.options.run import CacheOptions, LabellingOptions, OutputOptions
from olive_image_eval.options.runtime import LatencyOptions, RuntimeOptions

_PART = r"(\d+(?:\.\d+)?) *(h|hours?|m|min|minutes?|s|sec|seconds?|$) *"
_SECONDS = {"h": 3600, "m": 60, "s": 1, "": 1}


def parse_duration(text: str) -> float:
    """Return the seconds in a length of time such as `90s` or `1h30m`. A bare number is a number of seconds."""
    plain = text.strip().lower()
    parts = re.findall(_PART, plain) if re.fullmatch(f"(?:{_PART})+", plain) else []
    seconds: float = sum(float(number) * _SECONDS[unit[:1]] for number, unit in parts)
    if not seconds or (len(parts) > 1 and not parts[-1][1]):
        raise ValueError(f"{text!r} is not a length of time: write 90s, 10m or 1h30m")
    return seconds


def _duration(value: object) -> str:
    parse_duration(str(value))
    return str(value)


class BudgetOptions(Options):
    """How long the search of `tune` or `repair` may take."""

    budget: Annotated[str, BeforeValidator(_duration)] = Field(
        "10m", description="How long the search may take, such as 90s or 1h. One model is judged in any case."
    )


class TuneOptions(
    LabellingOptions, OutputOptions, CacheOptions, LatencyOptions, RuntimeOptions, InitOptions, BudgetOptions
):
    """All options of `tune`."""

    pick: Literal["fastest", "smallest"] = Field("fastest", description="What to look for among the models that pass.")

    @model_validator(mode="after")
    def _can_choose(self) -> Self:
        if "provider" in self.model_fields_set:
            raise ValueError("--provider cannot be used with tune: --target chooses it, with the settings that suit it")
        if self.num_parts > 1:
            raise ValueError("--num-parts cannot be used with tune: a part has no verdict. Use --max-samples")
        if self.no_latency and self.pick == "fastest":
            raise ValueError("The fastest model cannot be found with --no-latency. Leave it out, or --pick smallest")
        return self
