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

    split: str | None = Field(
        None, description="Read this split of the data, such as validation. Give 'all' to read every split."
    )
    revision: str | None = Field(None, description="Read this branch, tag or commit of a Hugging Face Hub dataset.")
    config_name: str | None = Field(None, description="Read this configuration of a Hub dataset that has several.")
    streaming: bool = Field(False, description="Stream a dataset instead of downloading it.")
    image_root: PathText | None = Field(
        None, description="Look in this folder for the images that a list or an annotation file names."
    )
    image_column: str | None = Field(
        None, description="Read the images from this column. It is needed only if several columns could hold them."
    )
    label_column: str | None = Field(
        None,
        description="Read the labels from this column, if several could hold them. Give 'none' to ignore the data's "
        "labels.",
    )
    box_format: BoxFormat | None = Field(
        None, description="Say what the four numbers of a box mean, for a table that has a column of boxes."
    )
    masks: PathText | None = Field(
        None, description="Read segmentation masks from this folder. Each is paired with its image by file name."
    )
    mask_column: str | None = Field(None, description="Read segmentation masks, or their paths, from this column.")
    path_imglist: PathText | None = Field(
        None, description="Replace the labels of an MXNet .rec file with those in this .lst file."
    )
    path_imgidx: PathText | None = Field(
        None, description="Read only the records of an MXNet .rec file that this .idx file lists."
    )
    label_width: int | None = Field(None, ge=1, description="Say how many labels each MXNet record has.")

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
        description="Count related images as one piece of evidence. Give a column such as patient, 'folder' to group "
        "by folder, or 'none' if all pictures are independent. Default: near-identical pictures form a group.",
    )
    group_pattern: Annotated[str, AfterValidator(_parse_group_pattern)] | None = Field(
        None,
        description="Group the images by a regular expression. Its first capture in an image's id is the name of the "
        "group.",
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
        None,
        ge=1,
        description="Use a random sample of this many images, in which each class keeps its share. Default: all "
        "images.",
    )
    seed: int = Field(42, ge=0, description="Seed the choice of the sample, its order, and any random preprocessing.")
    reserve: int = Field(0, ge=0, description="Set this many images aside for calibration; they are not judged.")
    num_parts: int = Field(
        1,
        ge=1,
        description="Divide the images into this many parts, to score them separately. `report` merges the parts.",
    )
    part_index: int = Field(0, ge=0, description="Choose which of the --num-parts parts to use, counting from 0.")

    @model_validator(mode="after")
    def _part_exists(self) -> Self:
        if self.part_index >= self.num_parts:
            raise ValueError(f"--part-index counts from 0, so it must be below --num-parts, which is {self.num_parts}")
        return self


class LabelOptions(Options):
    """How the data's labels are matched to the model's classes."""

    labels: PathText | list[str] | None = Field(
        None,
        description="Give the model's class names in the order of its outputs, as a file or by repeating the flag.",
    )
    label_map: PathText | dict[str, int | str] | None = Field(
        None, description="Map the data's labels to the model's class names or numbers, as this file says."
    )
    real_labels: PathText | None = Field(
        None, description="Replace the data's labels with the corrected ImageNet-ReaL labels in this real.json file."
    )
    label_offset: int | None = Field(
        None,
        description="Add this number to every class index. Default: 1 for a model with 1,001 outputs, whose first is "
        "the background.",
    )
    subset_argmax: bool = Field(
        False,
        description="Let a classifier choose only among the classes that the data has, instead of among all its "
        "outputs.",
    )
