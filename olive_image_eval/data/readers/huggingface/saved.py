"""Arrow files as `datasets` writes them, in its cache or with `save_to_disk`. Reading them needs only pyarrow."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from olive_image_eval.data.files import ByteRange, Location, images_at, read_text
from olive_image_eval.data.readers.arrow_columns import (
    ArrowColumns,
    ArrowIndexBuilder,
    image_location,
    image_part,
    image_paths,
)
from olive_image_eval.data.readers.base import DataPath
from olive_image_eval.data.source import Index, IndexedSource, Source
from olive_image_eval.data.splits import choose_split
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions


def read(given: DataPath, options: SourceOptions) -> Source:
    """Open one split of a folder that `save_to_disk` wrote."""
    root = given.path
    folder, split = root, None
    try:
        if (root / "dataset_dict.json").is_file():
            split = choose_split(str(root), json.loads(read_text(root / "dataset_dict.json"))["splits"], options.split)
            folder = root / split
        state = json.loads(read_text(folder / "state.json"))
        files = [folder / file["filename"] for file in state["_data_files"]]
    except (ValueError, KeyError, TypeError):
        raise EvalError(f"{folder} is not a whole `save_to_disk` folder. Save the dataset again.") from None
    if split is None and options.split is not None and state.get("_split"):
        split = choose_split(str(root), [state["_split"]], options.split)
    source = open_arrow(str(root), files, options)
    source.split = split
    return source


def open_arrow(description: str, files: Sequence[Path], options: SourceOptions, rows: int | None = None) -> Source:
    """Open Arrow files as one source. With `rows`, only that many rows from the start are kept."""
    index, locations = None, list[Location]()
    for path in files:
        try:
            with pa.memory_map(str(path)) as file:
                content = file.read_buffer()
                batches = pa.ipc.open_stream(content)
                columns = ArrowColumns.find(description, batches.schema, options)
                index = index or ArrowIndexBuilder(description, columns)
                for batch in batches:
                    index.add_batch(batch)
                    locations += _locations(batch[columns.image], str(path.absolute()), content)
        except (pa.ArrowException, OSError) as error:
            raise EvalError(f"{path} is not a whole Arrow file ({error}). Save or download it again.") from None
    return IndexedSource(description, index.finish(options, rows) if index else Index([]), images_at(locations[:rows]))


def _locations(images: Any, file: str, content: Any) -> Iterator[Location]:
    """Yield where each image lies in the file. Reading through the memory map would keep every image in memory."""
    contents, paths = image_part(images, "bytes"), image_paths(images)
    if contents is None or contents.null_count == len(contents):
        yield from map(image_location, paths)
        return
    _, offsets, values = contents.buffers()
    bounds = np.frombuffer(offsets, np.int64 if pa.types.is_large_binary(contents.type) else np.int32).tolist()
    start = values.address - content.address
    if values.size and not 0 <= start < content.size:
        raise EvalError(f"{file} is compressed. Save the dataset with `save_to_disk`, or as Parquet.")
    for row, path in enumerate(paths, contents.offset):
        size = bounds[row + 1] - bounds[row]
        yield ByteRange(file, start + bounds[row], size) if size else image_location(path)
