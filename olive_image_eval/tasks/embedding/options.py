"""The options of the task embedding."""

from pydantic import Field

from olive_image_eval.options.base import Options, Share


class EmbeddingLimits(Options):
    """The limits that only embeddings can be held to."""

    min_cosine: Share | None = Field(
        None,
        description="Require this mean cosine similarity between an embedding model's vectors and the reference's.",
    )
    min_neighbour_overlap: Share | None = Field(
        None, description="Require an embedding model to keep this share of each image's ten nearest neighbours."
    )
