"""The images of a run: which ones, and how they become tensors."""

import hashlib
import runpy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from olive_image_eval.data.batching import batches
from olive_image_eval.data.open import open_source
from olive_image_eval.data.selection import draw, select
from olive_image_eval.data.source import ImageData, Source, content_hash
from olive_image_eval.engine.skipping import SkippedImages
from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.options.data import SourceOptions
from olive_image_eval.options.run import MeasureOptions, PreprocessOptions
from olive_image_eval.preprocess.pipeline import image_transform
from olive_image_eval.preprocess.resolve import Preprocessing, resolve_preprocessing
from olive_image_eval.runners.base import Batch, Tensors


@dataclass(frozen=True)
class Images:
    source: Source
    selection: Sequence[int]
    preprocessing: Preprocessing
    seed: int
    skip_invalid: str | None

    def tensors(self, transform: Callable[[ImageData], Tensors] | None = None) -> Iterator[tuple[int, Tensors]]:
        """The position and tensors of each valid image. Reading goes in short runs, as most callers want only a few."""
        transform = transform or image_transform(self.preprocessing, self.seed)
        skipped = SkippedImages(self.skip_invalid, len(self.selection))
        for positions in batches(self.selection, 32):
            for position, image in zip(positions, self.source.read(positions), strict=True):
                try:
                    if isinstance(image, InvalidImageError):
                        raise image
                    tensors = transform(image)
                except InvalidImageError as error:
                    skipped.add(self.source.entries[position].id, str(error))
                else:
                    yield position, tensors

    def examples(self, count: int) -> list[Tensors]:
        return [tensors for _, tensors in islice(self.tensors(), count)]

    def first(self, count: int) -> Batch:
        """The first valid images, to open or time a model with."""
        transform = image_transform(self.preprocessing, self.seed)
        positions, tensors = zip(*islice(self.tensors(transform), count), strict=True)
        ids = [self.source.entries[position].id for position in positions]
        return Batch(ids, content_hashes(self.source, positions), tensors, transform)

    @cached_property
    def hashes(self) -> dict[int, bytes]:
        """Of each selected image that can be read, by position. It costs a pass over the files."""
        read = zip(self.selection, self.source.read(self.selection), strict=True)
        return {at: content_hash(image) for at, image in read if not isinstance(image, InvalidImageError)}

    def selection_sha256(self) -> str:
        digest = hashlib.sha256()
        for position in self.selection:
            entry = self.source.entries[position]
            digest.update(ascii((entry.id, entry.labels)).encode())
        return digest.hexdigest()


def load_preprocessing(options: PreprocessOptions) -> Preprocessing:
    if options.ops_script is not None:
        try:
            runpy.run_path(options.ops_script)
        except Exception as error:  # It is the user's code.
            raise EvalError(f"--ops-script {options.ops_script} failed: {type(error).__name__}: {error}") from error
    return resolve_preprocessing(options.preprocess, ignore_exif=options.ignore_exif)


def choose_images(data: object, options: MeasureOptions) -> Images:
    preprocessing = load_preprocessing(options)
    source = open_source(data, options)
    selection = select(source, options)
    if options.half:
        # Another seed than the selection's, whose first draws would otherwise all land in the search half.
        search, verdict = draw(source, selection, len(selection) // 2, options.seed + 1)
        if options.half == "verdict":  # A copy of a picture that was searched on is not held out.
            searched = set(content_hashes(source, search))
            read = zip(verdict, source.read(verdict), strict=True)
            verdict = [
                at for at, image in read if isinstance(image, InvalidImageError) or content_hash(image) not in searched
            ]
        selection = search if options.half == "search" else verdict
        if not search or not verdict:
            raise EvalError(f"{source.description} has too few different images to be cut into two halves.")
    return Images(source, selection, preprocessing, options.seed, options.skip_invalid)


def open_calibration(data: object, options: MeasureOptions) -> Source | None:
    if options.calibration is not None:
        return open_source(options.calibration, SourceOptions(split=options.calibration_split))
    if options.calibration_split is not None:
        return open_source(data, options.model_copy(update={"split": options.calibration_split}))
    return None


def content_hashes(source: Source, positions: Sequence[int]) -> list[bytes]:
    return [content_hash(image) for image in source.read(positions) if not isinstance(image, InvalidImageError)]
