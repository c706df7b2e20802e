"""The options of the task embedding."""

from pydantic import Field

from olive_image_eval.options.base import Options, Share


class EmbeddingLimits(Options):
    """The limits that only embeddings can be held to."""

    min_cosine: Share | None = Field(None, description="Embedding: least mean cosine with the reference's vectors.")
    min_neighbour_overlap: Share | None = Field(
        None, description="Embedding: least share of an image's ten nearest neighbours that stay the same."
    )
