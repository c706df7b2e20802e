"""The images of a run, how they become tensors, and how they are split into calibration, search and verdict.

A verdict on images that a model was calibrated or chosen on flatters it. So the splits are disjoint by content: a copy
of a picture under another name counts as that picture. `ImageSet.groups` says which images belong together.
"""

import hashlib
import runpy
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from olive_image_eval.data.batching import batches
from olive_image_eval.data.open import open_source
from olive_image_eval.data.selection import draw, reserved, select
from olive_image_eval.data.source import ImageData, Source, content_hash
from olive_image_eval.engine.skipping import SkippedImages
from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.findings import Code, Finding
from olive_image_eval.options.data import SourceOptions
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.pipeline import image_transform
from olive_image_eval.preprocess.resolve import Preprocessing, resolve_preprocessing
from olive_image_eval.runners.base import ImageBatch, ImageSet, Tensors

CALIBRATION_IMAGES_LEFT_OUT = Code(
    "calibration_images_left_out", "warning", "Some of the chosen images served for calibration, and were not judged."
)


@dataclass(frozen=True)
class Images(ImageSet):
    """Some of the images of a source, with the preprocessing that turns them into a model's inputs."""

    preprocessing: Preprocessing
    seed: int
    skip_invalid: str | None

    def tensors(self, transform: Callable[[ImageData], Tensors] | None = None) -> Iterator[tuple[int, Tensors]]:
        """Yield the position and the tensors of each valid image. It reads only a little ahead of its caller."""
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
        """Return the tensors of the first valid images."""
        return [tensors for _, tensors in islice(self.tensors(), count)]

    def first(self, count: int) -> ImageBatch:
        """Return the first valid images as a batch, to open or time a model with."""
        transform = image_transform(self.preprocessing, self.seed)
        positions, tensors = zip(*islice(self.tensors(transform), count), strict=True)
        ids = [self.source.entries[position].id for position in positions]
        return ImageBatch(ids, content_hashes(self.source, positions), tensors, transform)

    def for_reference(self, options: MeasureOptions) -> "Images":
        """Return the images as the reference sees them, which differs only under `--reference-preprocess`."""
        if options.reference_preprocess is None:
            return self
        own = resolve_preprocessing(options.reference_preprocess, ignore_exif=options.ignore_exif)
        return replace(self, preprocessing=own)

    def apart_from(self, groups: Iterable[Hashable]) -> "Images":
        """Return the images that belong to none of these groups. A content hash stands for the group of its picture."""
        taken = set(groups)
        dropped = {at for at, group in self.groups.items() if group in taken} if taken else set()
        return replace(self, selection=[at for at in self.selection if at not in dropped]) if dropped else self

    def without_calibration(self, groups: Iterable[Hashable]) -> "Images":
        """Leave out the images that belong to the calibration images' groups, and remember them for `findings`."""
        kept = self.apart_from(groups)
        if kept is self:
            return self
        if not kept.selection:
            raise EvalError(
                f"All {len(self.selection):,} images chosen from {self.source.description} are also used for "
                "calibration, so none is left to judge. Calibrate on other images, or give --reserve N in the place "
                "of --calibration to set N of them aside."
            )
        dropped = sorted(self.hashes.keys() - set(kept.selection))
        return replace(kept, left_out=(*self.left_out, *(self.hashes[at] for at in dropped)))

    def findings(self) -> Iterator[Finding]:
        """Yield what the user should know about the source, the preprocessing and the images that were left out."""
        yield from (*self.source.findings, *self.preprocessing.findings)
        if count := len(self.left_out):
            yield CALIBRATION_IMAGES_LEFT_OUT(
                f"{count:,} of the {count + len(self.selection):,} chosen images were also used for calibration, and "
                "are not judged, because they would flatter the candidate. To judge them, calibrate on other images.",
                count=count,
            )

    def selection_sha256(self) -> str:
        """Return a hash of the ids and labels of the selection, by which the parts of a run recognise each other."""
        digest = hashlib.sha256()
        for position in self.selection:
            entry = self.source.entries[position]
            digest.update(ascii((entry.id, entry.labels)).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class Splits:
    """Three sets of images that have no picture in common."""

    calibration: Images | None
    """The images that the quantizer takes its ranges from, where they are known."""
    search: Images | None
    """The half on which a search chooses a model, if the images were cut in two."""
    verdict: Images
    """The images that are judged."""


def split_images(
    data: object, options: MeasureOptions, *, calibration: Images | None = None, halves: bool = False
) -> Splits:
    """Open the data, choose images as the options say, and split them.

    The calibration images are the given ones, else those of `--calibration` and `--calibration-split`, else those
    that `--reserve` sets aside. With `halves`, the other images are cut into a search half and a verdict half.
    """
    preprocessing, source = _load_preprocessing(options), open_source(data, options)
    chosen = Images(source, select(source, options), preprocessing, options.seed, options.skip_invalid)
    if calibration is None and (named := open_calibration(data, options)):
        calibration = replace(chosen, source=named, selection=range(len(named.entries)))
    elif calibration is None and options.reserve:
        calibration = replace(chosen, selection=reserved(source, options))
    calibrated = calibration.groups.values() if calibration else ()
    if not halves:
        return Splits(calibration, None, chosen.without_calibration(calibrated))
    # The cut comes first, so that it is the same whatever is known of the calibration. Its seed is not the
    # selection's, whose first draws would otherwise all land in the search half.
    cut = draw(source, chosen.selection, len(chosen.selection) // 2, options.seed + 1)
    search, verdict = (replace(chosen, selection=half) for half in cut)
    verdict = verdict.apart_from(search.groups.values())
    if not search.selection or not verdict.selection:
        raise EvalError(f"{source.description} has too few different images to be cut into two halves.")
    return Splits(calibration, search.without_calibration(calibrated), verdict.without_calibration(calibrated))


def choose_images(data: object, options: MeasureOptions) -> Images:
    """Return the images to score: the search half under `--half search`, and otherwise those of the verdict."""
    splits = split_images(data, options, halves=options.half is not None)
    return splits.search if splits.search and options.half == "search" else splits.verdict


def open_calibration(data: object, options: MeasureOptions) -> Source | None:
    """Open the source that `--calibration` and `--calibration-split` name, if they name one."""
    if options.calibration is not None:
        return open_source(options.calibration, SourceOptions(split=options.calibration_split))
    if options.calibration_split is not None:
        same = options.model_dump(include=set(SourceOptions.model_fields), exclude_unset=True)
        return open_source(data, SourceOptions.parse(same | {"split": options.calibration_split}))
    return None


def content_hashes(source: Source, positions: Sequence[int]) -> list[bytes]:
    """Return the content hash of each of these images that can be read."""
    return [content_hash(image) for image in source.read(positions) if not isinstance(image, InvalidImageError)]


def _load_preprocessing(options: MeasureOptions) -> Preprocessing:
    if options.ops_script is not None:
        try:
            runpy.run_path(options.ops_script)
        except Exception as error:  # It is the user's code.
            raise EvalError(f"--ops-script {options.ops_script} failed: {type(error).__name__}: {error}") from error
    return resolve_preprocessing(options.preprocess, ignore_exif=options.ignore_exif)
