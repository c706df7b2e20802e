"""The options of `export`."""

from typing import Literal

from pydantic import Field

from olive_image_eval.options.base import Options, PathText
from olive_image_eval.options.data import SelectionOptions, SourceOptions
from olive_image_eval.options.run import PreprocessOptions


class KitOptions(Options):
    """The options that `export` takes besides those that choose and preprocess images."""

    half: Literal["search", "verdict"] | None = Field(None, description="Export one of the two halves of the images.")
    constant_inputs: PathText | None = Field(None, description="An .npz file of the model's other inputs, by name.")


class ExportOptions(KitOptions, PreprocessOptions, SelectionOptions, SourceOptions):
    """All options of `export`, which together decide a kit's tensors."""
