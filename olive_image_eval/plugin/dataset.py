"""The torch dataset that `image_pre_process` returns."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from olive_image_eval.data.source import Source
from olive_image_eval.engine.images import Images, content_hashes
from olive_image_eval.errors import EvalError
from olive_image_eval.options.components import PreProcessOptions
from olive_image_eval.plugin.error_handling import exit_on_error
from olive_image_eval.preprocess.pipeline import image_transform
from olive_image_eval.preprocess.resolve import Preprocessing
from olive_image_eval.records import NO_CLASS

Item = tuple[dict[str, Any], int]


class ImageDataset:
    """The images at some positions of a source. It decodes an image when asked for it, and stores nothing.

    `labels` holds the class index of each position that has one.
    """

    def __init__(
        self,
        source: Source,
        positions: Sequence[int],
        labels: dict[int, int],
        preprocessing: Preprocessing,
        options: PreProcessOptions,
    ) -> None:
        if options.skip_invalid is not None:
            # Olive asks for the length first, so the invalid images must be known beforehand.
            images = Images(source, positions, preprocessing, options.seed, str(options.skip_invalid))
            positions = [position for position, _ in images.tensors()]
        self._source, self._positions, self._labels = source, positions, labels
        self._preprocessing, self._options = preprocessing, options
        self.images = Images(source, positions, preprocessing, options.seed, None)
        self._transform = image_transform(preprocessing, options.seed)
        self._names = [options.input_name] if isinstance(options.input_name, str) else options.input_name

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: int) -> Item:
        position = self._positions[index]
        with exit_on_error():
            ((_, arrays),) = replace(self.images, selection=[position]).tensors(self._transform)
            if len(arrays) != len(self._names):
                raise EvalError(
                    f"The preprocessing gives {len(arrays)} inputs, and input_name has another number of names. List "
                    "one name for each input."
                )
        inputs = {name: self._tensor(array) for name, array in zip(self._names, arrays, strict=True)}
        return inputs, self._labels.get(position, NO_CLASS)

    def _tensor(self, array: Any) -> Any:
        if self._options.layout == "CHW" and array.ndim == 3:
            array = array.transpose(2, 0, 1)
        return torch.from_numpy(np.array(array, np.float32, order="C"))

    def content_sha256(self) -> str:
        """Return one hash of all images and their preprocessing, for the key of Olive's cache."""
        content = [*content_hashes(self._source, self._positions), self._preprocessing.facts.fingerprint.encode()]
        return hashlib.sha256(b"".join(content)).hexdigest()
