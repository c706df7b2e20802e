"""The options that say which images are read, and what their labels mean."""

from typing import Self

from pydantic import Field, model_validator

from olive_image_eval.options.base import Options, PathText


class SourceOptions(Options):
    """How the data is opened: its split, its columns, and the side files of some formats."""

    split: str | None = Field(None, description="The split to read, where the source has several.")
    revision: str | None = Field(None, description="Branch, tag or commit of a Hub dataset.")
    config_name: str | None = Field(None, description="Configuration of a Hub dataset that has several.")
    streaming: bool = Field(False, description="Stream a dataset instead of downloading it.")
    image_root: PathText | None = Field(None, description="The folder of a list's images, where it is not found.")
    image_column: str | None = Field(None, description="The column of images, where several could be.")
    label_column: str | None = Field(None, description="The column of labels, where several could be, or 'none'.")
    path_imglist: PathText | None = Field(None, description="MXNet .lst file whose labels replace those of a .rec.")
    path_imgidx: PathText | None = Field(None, description="MXNet .idx file that lists the records of a .rec.")
    label_width: int | None = Field(None, ge=1, description="Labels per MXNet record.")

    @property
    def without_labels(self) -> bool:
        """Whether `--label-column none` asks to ignore the data's labels."""
        return (self.label_column or "").lower() == "none"


class SelectionOptions(Options):
    """Which of the data's images are chosen."""

    max_samples: int | None = Field(
        None, ge=1, description="Judge a seeded sample of this size, in proportion to class sizes. Default: all."
    )
    seed: int = Field(42, ge=0, description="Seed of the sample, of its order, and of random preprocessing.")
    reserve: int = Field(0, ge=0, description="Set this many images aside for calibration; they are not judged.")
    num_parts: int = Field(1, ge=1, description="Cut the selection into this many parts; `report` merges them.")
    part_index: int = Field(0, ge=0, description="The part to score, from 0.")

    @model_validator(mode="after")
    def _part_exists(self) -> Self:
        if self.part_index >= self.num_parts:
            raise ValueError(f"--part-index counts from 0, so it must be below --num-parts, which is {self.num_parts}")
        return self


class LabelOptions(Options):
    """How the data's labels are matched to the model's classes."""

    labels: PathText | list[str] | None = Field(None, description="The model's class names, in output order.")
    label_map: PathText | dict[str, int | str] | None = Field(
        None, description="File that maps the data's labels to the model's class names or numbers."
    )
    real_labels: PathText | None = Field(None, description="ImageNet-ReaL's real.json, to replace the data's labels.")
    label_offset: int | None = Field(None, description="Added to every class index. Default: 1 for 1,001 outputs.")
    subset_argmax: bool = Field(False, description="Choose only among the data's classes, not among all outputs.")
