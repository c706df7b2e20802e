"""The options of `export`."""

from typing import Literal

from pydantic import Field

from olive_image_eval.options.base import Options, PathText
from olive_image_eval.options.data import SelectionOptions, SourceOptions
from olive_image_eval.options.run import PreprocessOptions


class KitOptions(Options):
    """The options that `export` takes besides those that choose and preprocess images."""

    half: Literal["search", "verdict"] | None = Field(
        None,
        description="Export only one of two disjoint halves of the images: the one to search on, or the one for the "
        "verdict.",
    )
    constant_inputs: PathText | None = Field(
        None, description="Feed the model's other inputs from this .npz file, whose arrays are named like those inputs."
    )


class ExportOptions(KitOptions, PreprocessOptions, SelectionOptions, SourceOptions):
    """All options of `export`, which together decide a kit's tensors."""
