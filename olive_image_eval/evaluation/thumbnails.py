"""Thumbnails of lost images, kept with the records so that a report needs the data no more."""

import heapq
import io

from PIL import Image

from olive_image_eval.data.source import ImageData
from olive_image_eval.errors import InvalidImageError
from olive_image_eval.preprocess.decode import decode_rgb

MOST_THUMBNAILS = 120
SIDE = 160


class Thumbnails:
    """Keeps the losses that the reference was surest of, since those are the least likely to be near-ties."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, str, bytes]] = []

    def offer(self, image_id: str, image: ImageData, confidence: float) -> None:
        is_full = len(self._kept) == MOST_THUMBNAILS
        if is_full and (confidence, image_id) < self._kept[0][:2]:
            return
        try:
            entry = (confidence, image_id, _thumbnail(image))
        except InvalidImageError:  # An op of the user's own may read what we cannot.
            return
        (heapq.heapreplace if is_full else heapq.heappush)(self._kept, entry)

    def by_id(self) -> dict[str, bytes]:
        return {image_id: jpeg for _, image_id, jpeg in self._kept}


def _thumbnail(image: ImageData) -> bytes:
    picture = Image.fromarray(decode_rgb(image))
    # A browser would blur a very small picture, such as a digit of 8 pixels.
    if (factor := SIDE // max(picture.size)) > 1:
        picture = picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)
    picture.thumbnail((SIDE, SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=75)
    return file.getvalue()
