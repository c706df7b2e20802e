"""`Geometry`: where the pixels that a model sees lie in the original picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.errors import EvalError

Size = tuple[int, int]
"""A height and a width."""


@dataclass(frozen=True)
class Geometry:
    """The map from the original picture, after it was turned upright, to the preprocessed one.

    Coordinates are those of pixel edges, and each pair here is (y, x). A point moves to `scale * point + offset`.
    Tasks map predictions back with it, so labels are never transformed.
    """

    original: Size
    size: Size
    scale: tuple[float, float] = (1, 1)
    offset: tuple[float, float] = (0, 0)
    lost_at: str | None = None
    """The first op that moved pixels in a way that cannot be followed, such as a random flip."""

    def then(self, size: Size, scale: tuple[float, float] = (1, 1), offset: tuple[float, float] = (0, 0)) -> "Geometry":
        """Return the geometry after one more op, which scales, then shifts, and gives a picture of this size."""
        scales = self.scale[0] * scale[0], self.scale[1] * scale[1]
        offsets = self.offset[0] * scale[0] + offset[0], self.offset[1] * scale[1] + offset[1]
        return Geometry(self.original, size, scales, offsets, self.lost_at)

    def boxes_in_original(self, boxes: NDArray[Any]) -> NDArray[np.float64]:
        """Map boxes (x1, y1, x2, y2) from the pixels of the model's input to those of the original picture."""
        if self.lost_at:
            raise EvalError(
                f"--preprocess: predictions cannot be mapped back to the picture through {self.lost_at}. Remove that "
                "step from the op string."
            )
        corners = (np.reshape(boxes, (-1, 2, 2)) - self.offset[::-1]) / self.scale[::-1]
        return np.asarray(np.sort(corners, axis=1).reshape(-1, 4))  # A mirror swaps the left and the right edge.
