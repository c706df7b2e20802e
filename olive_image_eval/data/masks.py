"""Finds the mask of each image, in the folder of `--masks` or the column of `--mask-column`, and reads its values."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.files import images_at, is_image_name, user_path, walk
from olive_image_eval.data.pictures import open_picture
from olive_image_eval.data.source import Entry, Index, IndexedSource, Source, find_column, plain_name
from olive_image_eval.data.splits import is_split_name, same_split
from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.options.data import SourceOptions

_ENDING = re.compile(
    r"[_.-](mask|masks|seg|segmentation|label|labels|gt|l|img|image|sat|leftimg8bit|gt(fine|coarse)_label(train)?ids)$"
)
"""The endings by which datasets tell a photo's name from its mask's, as in `a_leftImg8bit` and `a_gtFine_labelIds`."""
Parts = tuple[str, ...]


def find_masks(source: Source, options: SourceOptions, reopen: Callable[[SourceOptions], Source]) -> Source:
    """Return a source with the mask of each image, as `Source.masks` describes it.

    `reopen` opens the same data with other options, which is how a column of embedded masks is read.
    """
    if options.mask_column is None:
        folder = user_path(str(options.masks))
        if not folder.is_dir():
            raise EvalError(f"--masks: there is no folder {folder.absolute()}.")
        if folder.resolve() == user_path(source.description).resolve():
            raise EvalError("--masks and --data are the same folder. Move the masks into a folder of their own.")
        return _files(folder, _paired(source, folder))
    if plain_name(options.mask_column) in map(plain_name, source.columns):
        cells = source.columns[find_column(source.description, list(source.columns), options.mask_column, "")]
        data = user_path(source.description)
        folder = user_path(options.masks or options.image_root or str(data if data.is_dir() else data.parent))
        return _files(folder, [str(cell or "").strip().replace("\\", "/") for cell in cells])
    try:
        return reopen(options.model_copy(update={"image_column": options.mask_column, "mask_column": None}))
    except EvalError as error:
        raise EvalError(str(error).replace("--image-column", "--mask-column")) from None


def _files(folder: Path, names: Sequence[str]) -> Source:
    return IndexedSource(str(folder), Index([Entry(name, ()) for name in names]), images_at(names, folder))


def _paired(source: Source, folder: Path) -> list[str]:
    """Return the path of each image's mask within the folder, or an empty text if it has none.

    Names are compared without their extension and letter case. Among masks of one name, an image takes the one whose
    folders end most like its own.
    """
    files = list(filter(is_image_name, walk(folder)))
    above = "/".join(filter(None, (PurePath(source.description).stem, source.split)))
    names, owners = [""] * len(source.entries), dict[str, str]()
    for is_exact in (True, False):
        by_end: dict[Parts, list[str]] = defaultdict(list)
        for name in (name for name in files if name not in owners):
            parts = _parts(name, exact=is_exact)
            for depth in range(1, len(parts) + 1):
                by_end[parts[-depth:]].append(name)
        paths = [_parts(f"{above}/{entry.id}", exact=is_exact) for entry in source.entries]
        for depth in range(max(map(len, paths)), 0, -1):
            taken = set(owners)
            for position, (entry, parts) in enumerate(zip(source.entries, paths, strict=True)):
                alike = () if names[position] or len(parts) < depth else by_end.get(parts[-depth:], ())
                if found := [name for name in alike if name not in taken and _may_be_in(name, parts[:-1])]:
                    _require_one_pair(folder, found, [owners.setdefault(found[0], entry.id), entry.id])
                    names[position] = found[0]
    return names


def _require_one_pair(folder: Path, masks: Sequence[str], images: Sequence[str]) -> None:
    otherwise = "or list the pairs in a table and give --mask-column."
    if masks[1:]:
        raise EvalError(
            f"Both {masks[0]} and {masks[1]} in {folder} could be the mask of {images[1]}. Give --masks a folder with "
            f"one mask for each image, {otherwise}"
        )
    if images[0] != images[1]:
        raise EvalError(
            f"{folder / masks[0]} could be the mask of both {images[0]} and {images[1]}. Keep the masks outside the "
            f"folder of --data, in subfolders like the images', {otherwise}"
        )


def _parts(path: str, *, exact: bool) -> Parts:
    name = portable_name(path).casefold()
    name = posixpath.splitext(name)[0] if is_image_name(name) else name
    return tuple((name if exact else _ENDING.sub("", name)).split("/"))


def _may_be_in(mask: str, folders: Sequence[str]) -> bool:
    """Tell whether a mask can belong to an image in these folders. Splits often number their files alike."""
    own, splits = (list(filter(is_split_name, each)) for each in (mask.casefold().split("/")[:-1], folders))
    return not (own and splits) or any(same_split(one, other) for one in own for other in splits)


def mask_values(picture: Any, *, turns_upright: Callable[[], bool]) -> NDArray[Any]:
    """Return the number that each pixel of an opened mask holds. For a palette that is the index, and not the colour.

    A mask with an EXIF orientation is turned if `turns_upright` says that the photos are. A file that cannot hold
    class numbers raises a ValueError.
    """
    if picture.format in ("JPEG", "MPO"):
        raise ValueError("it is a JPEG, whose compression changes class numbers. Save the masks as PNG")
    if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1 and turns_upright():
        picture = ImageOps.exif_transpose(picture)
    values = np.asarray(picture)
    if values.ndim == 3:
        channels = values[..., : 1 if picture.mode in ("LA", "PA") else 3]
        if (channels != channels[..., :1]).any():
            raise ValueError("it holds colours, and not class numbers. Save the masks as grey or palette PNGs")
        return values[..., 0]
    # Pillow gives a picture of one bit as booleans whose bytes are 255.
    return np.where(values, 1, 0).astype(np.uint8) if values.dtype == bool else values


def values_in(masks: Source, positions: Iterable[int]) -> set[int]:
    """Return the numbers that occur in the masks of these images, except 255, which usually marks no class."""
    present, found = sorted(at for at in positions if masks.entries[at].id), set[int]()
    for at, content in zip(present, masks.read(present), strict=True):
        try:
            if isinstance(content, InvalidImageError):
                raise content
            picture = open_picture(content) if isinstance(content, bytes) else Image.fromarray(content)
            found.update(np.unique(mask_values(picture, turns_upright=lambda: False)).tolist())
        except (InvalidImageError, OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise EvalError(f"The mask {masks.entries[at].id} cannot be read: {error}.") from None
    return found - {255}
