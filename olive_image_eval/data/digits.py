"""The demo's data: the 1,797 handwritten digits that scikit-learn ships (Alpaydin and Kaynak, UCI, CC BY 4.0)."""

from collections.abc import Iterator, Sequence

import numpy as np

from olive_image_eval.data.source import Entry, ImageData, Source
from olive_image_eval.data.splits import choose_split
from olive_image_eval.installs import needing

DIGITS = "sklearn:digits"
_TRAINING_IMAGES = 700
_BRIGHTEST = 16


class DigitsSource(Source):
    def __init__(self, split: str | None) -> None:
        with needing("The demo's data"):
            from sklearn.datasets import load_digits

        digits = load_digits()
        # The file is ordered by writer. This generator's stream is frozen, so the splits are the same everywhere.
        order = np.random.RandomState(0).permutation(len(digits.target))
        splits = {"train": order[:_TRAINING_IMAGES], "test": order[_TRAINING_IMAGES:]}
        split = choose_split(DIGITS, list(splits), split)
        rows = np.sort(splits[str(split)])
        super().__init__(DIGITS, [Entry(f"digit-{row:04}", (int(digits.target[row]),)) for row in rows])
        self.split = split
        self._pixels = np.rint(digits.images[rows] * 255 / _BRIGHTEST).astype(np.uint8)[..., None].repeat(3, axis=3)

    def read(self, positions: Sequence[int]) -> Iterator[ImageData]:
        return (self._pixels[position] for position in positions)
