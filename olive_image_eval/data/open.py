"""Opens whatever `--data` was given: a path, a pattern, a Hub id or an object of the `datasets` library."""

import glob
import os
import re
from functools import partial
from pathlib import Path

from olive_image_eval.data import codes
from olive_image_eval.data.columns import is_label_name, require_one_column, splits_in_columns
from olive_image_eval.data.digits import DIGITS, DigitsSource
from olive_image_eval.data.files import is_litter, user_path
from olive_image_eval.data.masks import find_masks
from olive_image_eval.data.readers import formats
from olive_image_eval.data.readers.base import TABLE_OPTIONS, DataPath, refuse_other_options
from olive_image_eval.data.readers.boxes.column import object_columns, with_boxes
from olive_image_eval.data.source import Source, plain_name
from olive_image_eval.data.splits import ALL, choose_rows, is_training, splits_in_paths
from olive_image_eval.data.subset import Subset
from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.hub import as_hub_id, how_to_name_the_hub
from olive_image_eval.installs import needing
from olive_image_eval.options.data import SourceOptions

_BRACE_RANGE = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")


def open_source(data: object, options: SourceOptions) -> Source:
    """Open one split of the data, with an entry for each image. No image is decoded."""
    if isinstance(data, Source):
        return data
    has_masks = options.masks is not None or options.mask_column is not None
    if has_masks:  # They are the labels, so no column or folder is searched for others.
        options = options.model_copy(update={"label_column": "none"})
    source = _with_objects(_open_whole(data, options), options)
    if options.without_labels:
        source.forget_labels()
    if has_masks:
        source.masks = find_masks(source, options, partial(_open_again, data))
    return _one_split(source, options.split) if options.split is None or source.split is None else source


def _open_whole(data: object, options: SourceOptions) -> Source:
    if isinstance(data, str | os.PathLike):
        source = _open_named(os.fspath(data), options, may_be_hub_id=isinstance(data, str))
    else:
        with needing(f"Data given as a {type(data).__name__}, not as a path,"):
            from olive_image_eval.data.readers.huggingface.live import open_live

        refuse_other_options(options, "a loaded dataset", *TABLE_OPTIONS)
        source = open_live(data, options)
    if not source.entries:
        raise EvalError(f"{source.description} holds no images. Check --data and --split.")
    return source


def _open_again(data: object, options: SourceOptions) -> Source:
    """Open another column of the same rows. A stream need not give them in the same order twice."""
    if options.streaming or type(data).__name__.startswith("IterableDataset"):
        raise EvalError("--mask-column cannot be read from a stream. Give the downloaded dataset, without --streaming.")
    return _open_whole(data, options)


def _with_objects(source: Source, options: SourceOptions) -> Source:
    """Label a table's images by its column of objects, unless another column is meant to label the whole images."""
    if source.has_boxes or options.without_labels:
        return source
    found = object_columns(source.columns)
    if options.label_column is not None:
        found = [name for name in found if plain_name(name) == plain_name(options.label_column)]
    elif options.box_format is None and any(is_label_name(name) for name in source.columns if name not in found):
        found = []
    if found:
        return with_boxes(source, require_one_column(source.description, found, "label_column"), options.box_format)
    if options.box_format is not None:
        raise EvalError(
            f"--box-format: no boxes were read from {source.description}. It applies to a column such as `objects`, "
            "whose cells hold `bbox` and `category`. Leave it out, or check --data and --label-column."
        )
    return source


def _one_split(source: Source, wanted: str | None) -> Source:
    """Apply the splits that only the columns or the paths of the images show, whatever format they came in."""
    rows = splits_in_columns(source.columns) or splits_in_paths([entry.id for entry in source.entries])
    splits = sorted(set(rows.names) - {""})
    if wanted is None and len(set(map(is_training, splits))) < 2:
        return source
    if wanted is None and not rows.is_flag:
        cure = "Choose one with --split, or all"
        if source.split:
            cure = f"Give --data only the held-out images or, if these are all meant, give --split {source.split}"
        message = f"{source.description} mixes training images with others, in the splits {', '.join(splits)}. {cure}."
        source.findings.append(codes.TRAINING_IMAGES(message))
        return source
    split, findings = choose_rows(source.description, splits, wanted, take_held_out=True)
    if split != ALL:
        source = Subset(source, [position for position, name in enumerate(rows.names) if name == split])
    source.split = split
    source.findings += findings
    return source


def _open_named(name: str, options: SourceOptions, *, may_be_hub_id: bool) -> Source:
    if not name.strip():
        raise EvalError("--data is empty. Give a folder, a file or the id of a Hub dataset.")
    if name == DIGITS:
        refuse_other_options(options, "the demo's digits", "split")
        return DigitsSource(options.split)
    if local := _local(name):
        reader, given = local
        refuse_other_options(options, reader.name, *reader.options)
        return reader.read(given, options)
    looks_like_a_file = not may_be_hub_id or formats.by_suffix(name) is not None
    if hub_id := as_hub_id(name, "dataset", looks_like_a_file=looks_like_a_file):
        with needing(f"{name} is no file or folder here, and a Hub dataset"):
            from olive_image_eval.data.readers.huggingface.hub import open_hub

        refuse_other_options(options, "a Hub dataset", *TABLE_OPTIONS, "revision", "config_name")
        return open_hub(hub_id, options)
    path, hint = user_path(name), "" if looks_like_a_file else how_to_name_the_hub(name, "dataset")
    raise EvalError(f"--data: there is no file or folder {path.absolute()}.{_near_miss(path)}{hint}")


def _local(name: str) -> tuple[formats.Reader, DataPath] | None:
    """Return the reader and its files if the name is an existing path or a pattern, and None otherwise."""
    path = user_path(name)
    if os.path.exists(path):  # noqa: PTH110 - pathlib raises on a name that is too long.
        if not (path.is_dir() or path.is_file()):
            raise EvalError(f"--data: {path} is a pipe or a device. Save its content to a file.")
        return formats.for_folder(path) if path.is_dir() else formats.for_file(path)
    # MXNet joins several files with semicolons, which its reader takes apart.
    if ";" in name and name.lower().endswith(".rec") and (reader := formats.by_suffix(name)):
        return reader, DataPath(name, Path())
    return _pattern(str(path)) if re.search(r"[*?\[{]", name) else None


def _pattern(pattern: str) -> tuple[formats.Reader, DataPath]:
    matches = [Path(match).absolute() for match in _expand(pattern)]
    files = {
        path: reader
        for path in matches
        if path.is_file() and not is_litter(path.name) and (reader := formats.by_suffix(path.name))
    }
    readers = set(files.values())
    if len(readers) != 1 or not all(reader.joins_files for reader in readers):
        found = "files of several kinds" if len(readers) > 1 else "no images, Parquet files or tars"
        raise EvalError(f"--data: the pattern {pattern} matches {found}.")
    folder = Path(os.path.commonpath([path.parent for path in files]))
    return readers.pop(), DataPath(pattern, folder, [path.relative_to(folder).as_posix() for path in files])


def _expand(pattern: str) -> list[str]:
    """Return the files of a glob, or of WebDataset's `shard-{000..063}.tar`, all of which must exist."""
    numbers = _BRACE_RANGE.search(pattern)
    if not numbers:
        return sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 - Path.glob takes no absolute pattern.
    files = []
    for number in range(int(numbers[1]), int(numbers[2]) + 1):
        shard = pattern.replace(numbers[0], f"{number:0{len(numbers[1])}}", 1)
        matches = _expand(shard)
        if not matches:
            raise EvalError(f"--data: there is no file {shard}, which {pattern} includes.")
        files += matches
    return files


def _near_miss(path: Path) -> str:
    """Return a sentence that suggests a similar name in the same folder, or nothing if there is none."""
    try:
        return suggest(path.name, [child.name for child in path.parent.iterdir() if child.suffix == path.suffix])
    except OSError:
        return ""
