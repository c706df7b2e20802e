"""The parameters of the Olive data components."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from olive_image_eval.options.base import Options, PathText, as_list
from olive_image_eval.options.data import LabelOptions, SelectionOptions, SourceOptions

DEFAULT_PREPROCESS = "imagenet"
"""What `image_pre_process` does without `preprocess`, as the script of Olive's MobileNetV3 recipe does."""


class DatasetOptions(SelectionOptions, SourceOptions):
    """The parameters of the component `image_dataset`."""

    reserved_only: bool = Field(False, description="Give the images that `reserve` sets aside, not the rest.")
    shuffle: bool = Field(False, description="Give the images in a seeded order.")


class PreProcessOptions(LabelOptions):
    """The parameters of the component `image_pre_process`."""

    input_col: str | None = Field(None, description="The column of images of a `datasets` dataset.")
    label_col: str | None = Field(None, description="Its column of labels.")
    max_samples: int | None = Field(None, ge=1, description="Take the first so many, or a sample with `shuffle`.")
    shuffle: bool = False
    seed: int = Field(42, ge=0)
    shuffle_buffer: int = Field(1000, ge=1, description="Rows held while shuffling a stream for `max_samples`.")
    split: str | None = Field(None, description="The split of a DatasetDict.")
    preprocess: PathText | None = Field(None, description=f"As --preprocess. Default: {DEFAULT_PREPROCESS}.")
    allow: Annotated[list[str], BeforeValidator(as_list)] = Field([], description="Codes of doubts to accept.")
    ignore_exif: bool = False
    input_name: str | list[str] = Field("x", description="The model's input, or its inputs in order.")
    layout: Literal["CHW", "HWC"] = "CHW"
    ignore_labels: bool = Field(False, description="Give every image the label -1; calibration needs none.")
    skip_invalid: str | int | float | None = Field(None, description="As --skip-invalid. It costs a pass of decoding.")
    content_sha256: str | None = Field(None, description="Set by `run`, to put the images into Olive's cache key.")


class LoaderOptions(Options):
    """The parameters of the component `image_dataloader`."""

    batch_size: int = Field(1, ge=1)
    last_batch: Literal["keep", "discard", "rollover"] = "keep"
    round_batch: bool = Field(False, description="Fill a short last batch with the first images, labelled -1.")
    shuffle: bool = Field(False, description="Another seeded order in each epoch.")
    seed: int = Field(42, ge=0)
    shuffle_buffer: int | None = Field(None, ge=1, description="Read in order, and shuffle within so many images.")
    num_parts: int = Field(1, ge=1)
    part_index: int = Field(0, ge=0)
    preprocess_threads: int | None = Field(None, ge=1, description="Default: the CPUs that the process may use.")
    prefetch_buffer: int = Field(4, ge=0, description="Batches made ahead.")
    constant_inputs: PathText | None = Field(
        None, description="An .npz file of the model's other inputs, added to every batch as they are."
    )
    pin_memory: bool = Field(True, description="Only where there is a GPU.")
    verbose: bool = Field(False, description="Log the number of images and batches.")
    ctx: Literal["cpu", "gpu", "cpu_pinned"] | None = Field(None, description="MXNet's: 'cpu' turns pinning off.")
    device_id: int | None = Field(None, description="MXNet's: a negative one turns pinning off.")
    shuffle_chunk_size: int | None = Field(None, ge=0, description="MXNet's, in MB: 8 images of buffer for each.")
    shuffle_chunk_seed: int | None = Field(None, ge=0, description="MXNet's: replaces `seed`.")
