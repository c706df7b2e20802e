"""The options of `explain` and `repair`: those of `compare`, and how hard to look."""

from typing import Literal, Self

from pydantic import Field, model_validator

from olive_image_eval.options.base import Options
from olive_image_eval.options.run import CompareOptions
from olive_image_eval.options.tune import BudgetOptions


class DiagnosisOptions(Options):
    """Options that say how thoroughly the damage of each layer is measured."""

    probe_images: int = Field(24, ge=1, le=1000, description="How many images to measure the worst layers on.")


class SearchOptions(Options):
    """Options that steer the search of `repair`."""

    target: Literal["cpu", "vnni", "arm"] | None = Field(
        None, description="The CPU that the model ships on. Default: cpu, which means any, and takes 7-bit weights."
    )
    time_budget: float | None = Field(None, gt=0, description="The same as --budget, in seconds.")
    search_samples: int = Field(1000, ge=1, description="How many images to score in each trial, at most.")
    calibration_samples: int = Field(100, ge=1, description="How many images to calibrate on.")


class ExplainOptions(CompareOptions, DiagnosisOptions):
    """All options of `explain`."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.num_parts > 1:
            raise ValueError("--num-parts cannot be used here: a diagnosis is not merged. Use --max-samples")
        return self


class RepairOptions(ExplainOptions, SearchOptions, BudgetOptions):
    """All options of `repair`."""

    @model_validator(mode="after")
    def _has_both_halves(self) -> Self:
        if self.half is not None:
            raise ValueError("--half cannot be used with repair, which keeps its own images apart from the verdict")
        if self.time_budget and "budget" in self.model_fields_set:
            raise ValueError("--time-budget and --budget say the same. Give only --budget")
        if self.target and self.provider.lower() not in ("cpu", "cpuexecutionprovider"):
            raise ValueError("--target names a kind of CPU, so it cannot be used with another --provider")
        return self
