"""The options of `explain` and `repair`: those of `compare`, and how hard to look."""

from typing import Self

from pydantic import Field, model_validator

from olive_image_eval.options.base import Options
from olive_image_eval.options.run import CompareOptions


class DiagnosisOptions(Options):
    """Options that say how thoroughly the damage of each layer is measured."""

    probe_images: int = Field(24, ge=1, le=1000, description="How many images to measure the worst layers on.")


class SearchOptions(Options):
    """Options that limit the search of `repair`."""

    time_budget: float = Field(600, gt=0, description="Seconds after which the search starts no further trial.")
    search_samples: int = Field(1000, ge=1, description="How many images to score in each trial, at most.")
    calibration_samples: int = Field(100, ge=1, description="How many images to calibrate on.")


class ExplainOptions(CompareOptions, DiagnosisOptions):
    """All options of `explain`."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.num_parts > 1:
            raise ValueError("--num-parts cannot be used here: a diagnosis is not merged. Use --max-samples")
        return self


class RepairOptions(ExplainOptions, SearchOptions):
    """All options of `repair`."""

    @model_validator(mode="after")
    def _has_both_halves(self) -> Self:
        if self.half is not None:
            raise ValueError("--half cannot be used with repair, which searches on one half and judges on the other")
        return self
