"""Notices 10- or 12-bit data in 16-bit files, which comes out nearly black when scaled as 16 bits."""

from collections.abc import Sequence

import numpy as np
from PIL import ExifTags

from olive_image_eval.data import codes
from olive_image_eval.data.pictures import open_picture
from olive_image_eval.data.source import Source
from olive_image_eval.findings import Finding
from olive_image_eval.preprocess.decode import MAX_PIXELS, is_deep_grey
from olive_image_eval.preprocess.resolve import Preprocessing

_SAMPLE = 32
_MOST_BITS = 13
"""With this many bits in use, white comes out as 32 of 255. Pictures that use no more count as nearly black."""


def check_darkness(source: Source, positions: Sequence[int], preprocessing: Preprocessing) -> list[Finding]:
    """Return a finding if all of a sample of the images come out nearly black.

    The check ends at the first ordinary picture, so it usually reads only one header.
    """
    if any(call.name == "decode" and "bits" in call.kwargs for call in preprocessing.calls):
        return []
    sample, bits = positions[:: len(positions) // _SAMPLE + 1], 8
    for position in sample:
        (image,) = source.read([position])
        used = _bits_in_use(image) if isinstance(image, bytes) else None
        if used is None or used > _MOST_BITS:
            return []
        bits = max(bits, used)
    message = (
        f"Every picture comes out nearly black: the {len(sample)} that were checked use only {bits} of their 16 bits. "
        f"Give --preprocess its op string with bits={bits} in decode(), or bits=16 if the model was trained on them so."
    )
    return [codes.DARK_IMAGES(message)] if sample else []


def _bits_in_use(data: bytes) -> int | None:
    try:
        picture = open_picture(data)
        declared = getattr(picture, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))[0]
        if not is_deep_grey(picture) or declared != 16 or picture.width * picture.height > MAX_PIXELS:
            return None
        return int(np.asarray(picture).max()).bit_length()
    except Exception:  # A faulty file is reported when it is decoded.
        return None
