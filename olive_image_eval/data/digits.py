"""The demo's data: the 1,797 handwritten digits that scikit-learn ships (Alpaydin and Kaynak, UCI, CC BY 4.0)."""

from functools import partial

import numpy as np

from olive_image_eval.data.source import Entry, Index, IndexedSource
from olive_image_eval.data.splits import choose_split
from olive_image_eval.installs import needing

DIGITS = "sklearn:digits"
_TRAINING_IMAGES = 700
_BRIGHTEST = 16


class DigitsSource(IndexedSource):
    """The `train` or the `test` split of the digits, as RGB pictures of 8 x 8 pixels."""

    def __init__(self, split: str | None) -> None:
        with needing("The demo's data"):
            from sklearn.datasets import load_digits

        digits = load_digits()
        # The file is ordered by writer. This generator's stream is frozen, so the splits are the same everywhere.
        order = np.random.RandomState(0).permutation(len(digits.target))
        splits = {"train": order[:_TRAINING_IMAGES], "test": order[_TRAINING_IMAGES:]}
        split = choose_split(DIGITS, list(splits), split)
        rows = np.sort(splits[split])
        index = Index([Entry(f"digit-{row:04}", (int(digits.target[row]),)) for row in rows])
        pixels = np.rint(digits.images[rows] * 255 / _BRIGHTEST).astype(np.uint8)[..., None].repeat(3, axis=3)
        super().__init__(DIGITS, index, partial(map, pixels.__getitem__), split)
