"""The options of the task zero-shot."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from olive_image_eval.options.base import Options, PathText

DEFAULT_PROMPT = "This is a photo of {}."
"""The prompt of transformers' zero-shot pipeline."""
CLASS_IN_PROMPT = re.compile(r"\{\w*\}")


def _require_place_for_class(prompt: str | list[str]) -> str | list[str]:
    for each in [prompt] if isinstance(prompt, str) else prompt:
        if not CLASS_IN_PROMPT.search(each):
            raise ValueError(f"{each!r} has no place for the class name. Mark it with {{}}, as in {DEFAULT_PROMPT!r}")
    return prompt


class ZeroShotOptions(Options):
    """Where the texts of the classes, and their features, come from."""

    prompt: Annotated[str | list[str], AfterValidator(_require_place_for_class)] | None = Field(
        None,
        description=f"Put each class name into this text, at the {{}}, for a zero-shot model. Several prompts are "
        f"averaged. Default: {DEFAULT_PROMPT!r}",
    )
    text_model: PathText | None = Field(
        None,
        description="Encode a zero-shot model's prompts with the model of this Hub id or folder. Default: the one "
        "that --preprocess names.",
    )
    text_features: PathText | None = Field(
        None,
        description="Read a zero-shot model's text features from this .npy or .npz file, with a row for each class, "
        "instead of using --text-model.",
    )


TEXT_OPTIONS = ("text_model", "text_features", "prompt")
