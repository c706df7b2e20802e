"""Ground truth other than classes, such as boxes. Coordinates are pixels of the upright picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Boxes:
    """The objects in one image."""

    corners: NDArray[np.float32]
    """A row (x1, y1, x2, y2) for each object."""
    classes: NDArray[np.int32]
    """Each object's class, as an index into the source's `class_names`."""
