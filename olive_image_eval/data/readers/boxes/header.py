"""Reads a picture's size and EXIF orientation from its header, without decoding its pixels."""

import io
import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from olive_image_eval.data.pictures import open_picture
from olive_image_eval.data.source import ImageData
from olive_image_eval.errors import InvalidImageError

Size = tuple[float, float]
"""A width and a height."""


class Header(NamedTuple):
    """The size of a picture once it is upright, and the EXIF orientation that makes it so."""

    upright: Size
    orientation: int = 1

    @property
    def stored(self) -> Size:
        """The size of the pixels as the file stores them."""
        return self.upright[::-1] if self.orientation > 4 else self.upright

    def turn_upright(self, corners: NDArray[np.float64]) -> NDArray[np.float64]:
        """Move boxes (x1, y1, x2, y2) from the stored pixels to the upright picture."""
        points = corners.reshape(-1, 2, 2)[..., :: -1 if self.orientation > 4 else 1]
        mirrored = self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8)
        return np.sort(np.where(mirrored, np.subtract(self.upright, points), points), axis=1).reshape(-1, 4)


def read_header(image: Path | ImageData | InvalidImageError) -> Header | None:
    """Return the header of a picture, or None if it is unreadable. Decoding it then says why."""
    if isinstance(image, np.ndarray):
        return Header((image.shape[1], image.shape[0]))
    if isinstance(image, InvalidImageError) or (isinstance(image, Path) and not image.is_file()):
        return None
    try:
        with image.open("rb") if isinstance(image, Path) else io.BytesIO(image) as file:
            picture = open_picture(file)
            # Pillow decodes a whole PNG to look for EXIF after its pixels, which the base class's method does not.
            in_header = picture.format == "PNG" and not _has_exif_chunk(file)
            exif = Image.Image.getexif(picture) if in_header else picture.getexif()
            orientation = exif.get(ExifTags.Base.Orientation, 1)
    except Exception:  # Pillow's readers raise nearly every built-in kind on a damaged file.
        return None
    # Pillow turns a TIFF by itself, whatever the preprocessing asks for.
    if orientation not in range(2, 9) or picture.format == "TIFF":
        return Header(picture.size)
    return Header(picture.size[::-1] if orientation > 4 else picture.size, orientation)


def _has_exif_chunk(png: BinaryIO) -> bool:
    png.seek(8)
    while len(start := png.read(8)) == 8:
        length, kind = struct.unpack(">I4s", start)
        if kind == b"eXIf":
            return True
        png.seek(length + 4, os.SEEK_CUR)
    return False
