"""Ground truth other than classes, such as boxes. Coordinates are pixels of the upright picture."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Boxes:
    """The objects in one image."""

    corners: NDArray[np.float32]
    """A row (x1, y1, x2, y2) for each object."""
    classes: NDArray[np.int32]
    """Each object's class, as an index into the source's `class_names`."""
    crowd: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))
    """Whether each box covers a crowd, as in COCO. Any number of detections may match it, and none has to."""
    difficult: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))
    """Whether each object is marked as difficult, as in Pascal VOC. Neither finding nor missing it counts."""
    areas: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    """Each object's area in square pixels. It is the annotation's own, such as that of COCO's mask, or the box's."""
    is_turned: bool = False
    """The picture's EXIF orientation turns or mirrors it, so the boxes only fit a preprocessing that follows it."""

    def __post_init__(self) -> None:
        """Give every object the default of each field that was left out."""
        for name in ("crowd", "difficult"):
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.zeros(len(self.classes), np.bool_))
        if not len(self.areas):
            corners = self.corners.reshape(-1, 4).astype(np.float64)
            object.__setattr__(self, "areas", (corners[:, 2:] - corners[:, :2]).prod(axis=1))
