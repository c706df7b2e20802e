"""The parameters of the Olive data components."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from olive_image_eval.options.base import Options, PathText, as_list
from olive_image_eval.options.data import LabelOptions, SelectionOptions, SourceOptions

DEFAULT_PREPROCESS = "imagenet"
"""What `image_pre_process` does without `preprocess`, as the script of Olive's MobileNetV3 recipe does."""


class DatasetOptions(SelectionOptions, SourceOptions):
    """The parameters of the component `image_dataset`."""

    reserved_only: bool = Field(False, description="Return the images that `reserve` sets aside, instead of the rest.")
    shuffle: bool = Field(False, description="Return the images in a random order that `seed` fixes.")


class PreProcessOptions(LabelOptions):
    """The parameters of the component `image_pre_process`."""

    input_col: str | None = Field(None, description="Read the images from this column of a `datasets` dataset.")
    label_col: str | None = Field(None, description="Read the labels from this column of a `datasets` dataset.")
    max_samples: int | None = Field(
        None, ge=1, description="Use only this many images: the first ones or, with `shuffle`, a random sample."
    )
    shuffle: bool = False
    seed: int = Field(42, ge=0)
    shuffle_buffer: int = Field(
        1000, ge=1, description="Hold this many rows in memory while shuffling a stream for `max_samples`."
    )
    split: str | None = Field(None, description="Read this split of a DatasetDict.")
    preprocess: PathText | None = Field(
        None, description=f"Preprocess the images as --preprocess does. Default: {DEFAULT_PREPROCESS}."
    )
    allow: Annotated[list[str], BeforeValidator(as_list)] = Field(
        [], description="Accept the doubts that have these codes."
    )
    ignore_exif: bool = False
    input_name: str | list[str] = Field("x", description="Name the model's input, or all of its inputs in order.")
    layout: Literal["CHW", "HWC"] = "CHW"
    ignore_labels: bool = Field(
        False, description="Give every image the label -1. Use it for calibration, which needs no labels."
    )
    skip_invalid: str | int | float | None = Field(
        None,
        description="Skip unreadable images, as --skip-invalid does. Finding them costs an extra pass of decoding.",
    )
    content_sha256: str | None = Field(
        None, description="This is set by `run`, so that Olive's cache key changes when the images do."
    )


class LoaderOptions(Options):
    """The parameters of the component `image_dataloader`."""

    batch_size: int = Field(1, ge=1)
    last_batch: Literal["keep", "discard", "rollover"] = "keep"
    round_batch: bool = Field(False, description="Fill a short last batch with the first images, labelled -1.")
    shuffle: bool = Field(False, description="Shuffle the images anew in each epoch, in an order that `seed` fixes.")
    seed: int = Field(42, ge=0)
    shuffle_buffer: int | None = Field(
        None, ge=1, description="Read the images in order, and shuffle them within a buffer of this many."
    )
    num_parts: int = Field(1, ge=1)
    part_index: int = Field(0, ge=0)
    preprocess_threads: int | None = Field(
        None, ge=1, description="Preprocess on this many threads. Default: one for each CPU that the process may use."
    )
    prefetch_buffer: int = Field(4, ge=0, description="Prepare this many batches ahead.")
    constant_inputs: PathText | None = Field(
        None, description="Add the arrays of this .npz file to every batch, unchanged, as the model's other inputs."
    )
    pin_memory: bool = Field(True, description="Put the batches in pinned memory, if the machine has a GPU.")
    verbose: bool = Field(False, description="Log the number of images and batches.")
    ctx: Literal["cpu", "gpu", "cpu_pinned"] | None = Field(
        None, description="This is MXNet's option. 'cpu' turns pinned memory off."
    )
    device_id: int | None = Field(None, description="This is MXNet's option. A negative value turns pinned memory off.")
    shuffle_chunk_size: int | None = Field(
        None, ge=0, description="This is MXNet's option, in MB. Each MB adds 8 images to the shuffle buffer."
    )
    shuffle_chunk_seed: int | None = Field(None, ge=0, description="This is MXNet's option. It replaces `seed`.")
