"""Opens image files with Pillow, in those formats that are safe to read."""

import io
from functools import cache
from typing import BinaryIO

from PIL import Image

HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftypheim", b"ftypheis", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
# Left to itself, Pillow tries some forty formats, and starts Ghostscript for one of them.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "TGA")


def open_picture(data: bytes | bytearray | BinaryIO) -> Image.Image:
    """Open an image file with Pillow. Only its header is read."""
    file = io.BytesIO(data) if isinstance(data, bytes | bytearray) else data
    heif = file.read(12)[4:] in HEIF_BRANDS and reads_heif()
    return Image.open(file, formats=(*_FORMATS, "HEIF") if heif else _FORMATS)


@cache
def reads_heif() -> bool:
    """Let Pillow read HEIF files if `pillow_heif` is installed, and tell whether it is."""
    try:
        import pillow_heif
    except ModuleNotFoundError:
        return False
    pillow_heif.register_heif_opener()
    return True
