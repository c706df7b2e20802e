"""The options that say which images are read, and what their labels mean."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from olive_image_eval.options.base import Options, PathText

BoxFormat = Literal[
    "xyxy", "xywh", "cxcywh", "yxyx", "xyxy-normalized", "xywh-normalized", "cxcywh-normalized", "yxyx-normalized"
]
"""What the four numbers of a box mean. They are pixels or, if normalized, shares of the picture's width and height."""


class SourceOptions(Options):
    """How the data is opened: its split, its columns, and the side files of some formats."""

    split: str | None = Field(None, description="The split to read, where the source has several, or 'all'.")
    revision: str | None = Field(None, description="Branch, tag or commit of a Hub dataset.")
    config_name: str | None = Field(None, description="Configuration of a Hub dataset that has several.")
    streaming: bool = Field(False, description="Stream a dataset instead of downloading it.")
    image_root: PathText | None = Field(None, description="The folder of a list's images, where it is not found.")
    image_column: str | None = Field(None, description="The column of images, where several could be.")
    label_column: str | None = Field(None, description="The column of labels, where several could be, or 'none'.")
    box_format: BoxFormat | None = Field(None, description="What the four numbers mean in a table's column of boxes.")
    masks: PathText | None = Field(None, description="Segmentation: the folder of masks, paired by file name.")
    mask_column: str | None = Field(None, description="Segmentation: the column of masks, or of their paths.")
    path_imglist: PathText | None = Field(None, description="MXNet .lst file whose labels replace those of a .rec.")
    path_imgidx: PathText | None = Field(None, description="MXNet .idx file that lists the records of a .rec.")
    label_width: int | None = Field(None, ge=1, description="Labels per MXNet record.")

    @property
    def without_labels(self) -> bool:
        """Whether `--label-column none` asks to ignore the data's labels."""
        return (self.label_column or "").lower() == "none"


def _parse_group_pattern(pattern: str) -> str:
    try:
        if not re.compile(pattern).groups:
            raise ValueError(f"{pattern!r} captures nothing. Put the part that names the group in parentheses")
    except re.error as error:
        raise ValueError(f"{pattern!r} is no regular expression ({error})") from None
    return pattern


class GroupOptions(Options):
    """Which images belong together, and so count as one piece of evidence."""

    group_by: str | None = Field(
        None,
        description="Images that count as one piece of evidence: a column such as patient, 'folder', or 'none' for "
        "independent pictures. Default: near-identical pictures.",
    )
    group_pattern: Annotated[str, AfterValidator(_parse_group_pattern)] | None = Field(
        None, description="A regular expression whose first capture in an image's id names its group."
    )

    @model_validator(mode="after")
    def _one_way_to_group(self) -> Self:
        if self.group_by is not None and self.group_pattern is not None:
            raise ValueError("--group-by and --group-pattern both name the groups. Give one of them")
        return self

    @property
    def groups_near_copies(self) -> bool:
        """Whether near-identical pictures form the groups, which they do unless the user names others."""
        return self.group_by is None and self.group_pattern is None

    @property
    def group_column(self) -> str | None:
        """The column of the data that names the groups, if one does."""
        return None if self.group_by in ("none", "folder") else self.group_by


class SelectionOptions(GroupOptions):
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
