"""What the model's output means, and the limits that only some tasks have."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from olive_image_eval.options.base import Drop, Options, PathText, Share

DEFAULT_PROMPT = "This is a photo of {}."
"""That of transformers' zero-shot pipeline."""
DEFAULT_THRESHOLD = 0.5
CLASS_IN_PROMPT = re.compile(r"\{\w*\}")

TaskName = Literal["classification", "binary", "multilabel", "embedding", "zero-shot"]


def _as_task_name(value: object) -> object:
    plain = re.sub(r"[-_ ]", "", str(value).lower())
    return {"zeroshot": "zero-shot", "embeddings": "embedding"}.get(plain, plain)


def _require_place_for_class(prompt: str | list[str]) -> str | list[str]:
    for each in [prompt] if isinstance(prompt, str) else prompt:
        if not CLASS_IN_PROMPT.search(each):
            raise ValueError(f"{each!r} has no place for the class name. Mark it with {{}}, as in {DEFAULT_PROMPT!r}")
    return prompt


class TaskOptions(Options):
    """Those that decide the records."""

    task: Annotated[TaskName, BeforeValidator(_as_task_name)] | None = Field(
        None, description="What the output means. Default: what the model shows for certain, else classification."
    )
    prompt: Annotated[str | list[str], AfterValidator(_require_place_for_class)] | None = Field(
        None, description=f"Zero-shot: the text around a class name. Several are averaged. Default: {DEFAULT_PROMPT!r}"
    )
    text_model: PathText | None = Field(
        None, description="Zero-shot: the Hub id or folder of the model that encodes prompts. Default: --preprocess."
    )
    text_features: PathText | None = Field(
        None, description="Zero-shot: a .npy or .npz file with a row for each class, in the place of --text-model."
    )
    constant_inputs: PathText | None = Field(
        None, description="A .npz file with an array for each input of the model that is not the image."
    )


class TaskLimits(Options):
    """Those that can be changed without inference."""

    threshold: Share | None = Field(
        None, description=f"Binary and multilabel: the probability above which it is yes. Default: {DEFAULT_THRESHOLD}."
    )
    max_auc_drop: Drop | None = Field(None, description="Binary: largest loss of area under the ROC curve, absolute.")
    min_cosine: Share | None = Field(None, description="Embedding: least mean cosine with the reference's vectors.")
    min_neighbour_overlap: Share | None = Field(
        None, description="Embedding: least share of an image's ten nearest neighbours that stay the same."
    )
