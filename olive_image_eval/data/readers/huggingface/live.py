"""Objects of the `datasets` library, as Olive's own loader hands them over. Rows keep their order."""

import io
import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import PIL.Image

from olive_image_eval.data import codes
from olive_image_eval.data.files import Location, TemporaryFolder, images_at, read_image
from olive_image_eval.data.readers.arrow_columns import ArrowColumns, ArrowIndexBuilder, image_location
from olive_image_eval.data.source import MAX_IMAGE_BYTES, IndexedSource, Source
from olive_image_eval.data.splits import choose_split
from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.options.data import SourceOptions


def open_live(data: Any, options: SourceOptions) -> Source:
    """Open a dataset, a stream or one split of a dictionary of them."""
    if isinstance(data, datasets.DatasetDict | datasets.IterableDatasetDict):
        splits = {str(name): dataset for name, dataset in data.items()}
        split: str | None = choose_split("The dataset", splits, options.split)
        data = splits[str(split)]
    elif isinstance(data, datasets.Dataset | datasets.IterableDataset):
        split = str(data.split) if data.split else None
        if split:
            choose_split("The dataset", [split], options.split)
    else:
        raise EvalError(f"The data is a {type(data).__name__}. Give a path, a Hub id or a `datasets` dataset.")
    description = f"dataset {data.info.dataset_name}" if data.info.dataset_name else "the dataset"
    opener = _open_dataset if isinstance(data, datasets.Dataset) else open_stream
    source = opener(description, data, options)
    source.split = split
    return source


def _open_dataset(description: str, dataset: Any, options: SourceOptions) -> Source:
    columns = ArrowColumns.find(description, dataset.features.arrow_schema, options)
    # The Arrow format gives the stored bytes, where any other would decode them.
    rows = dataset.with_format("arrow", columns=[columns.image, *columns.others])
    index = ArrowIndexBuilder(description, columns)
    for batch in rows.iter(1000):
        index.add_batch(batch)
    source = IndexedSource(description, index.finish(options), partial(_read_rows, rows, columns.image, Path.cwd()))
    if dataset.format["type"] == "custom":
        message = (
            f"The transform that is set on {description} would not be applied. Give its steps to --preprocess, and "
            "pass the dataset without it: dataset.with_format(None)."
        )
        source.findings.append(codes.TRANSFORM_NOT_APPLIED(message))
    return source


def _read_rows(rows: Any, column: str, base: Path, positions: Sequence[int]) -> Iterator[bytes | InvalidImageError]:
    return (read_image(image_location(rows[position][column][0].as_py()), base) for position in positions)


def open_stream(description: str, stream: Any, options: SourceOptions) -> Source:
    """Read a stream once into a temporary file, because a second pass need not give the same rows in the same order."""
    features = stream.features
    rows = _rows(description, (stream.decode(False) if features else stream).with_format(None))
    first = next(rows, None)
    if first is None:
        raise EvalError(f"{description} holds no images. Check --data and --split.")
    features = features or datasets.Dataset.from_list([first]).features
    columns = ArrowColumns.find(description, features.arrow_schema, options)

    temporary = TemporaryFolder()
    index, locations = ArrowIndexBuilder(description, columns), list[Location]()
    for row in itertools.chain([first], rows):
        image = row.get(columns.image)
        path = image.get("path") if isinstance(image, dict) else image if isinstance(image, str) else None
        index.add_row(path, row)
        location = _encoded(image) if isinstance(image, PIL.Image.Image) else image_location(image)
        if isinstance(location, str) and location.startswith(("hf://", "zip://")):
            location = _fetch(location)
        locations.append(temporary.keep(location) if isinstance(location, bytes) else location)
    return IndexedSource(description, index.finish(options), images_at(locations), temporary=temporary)


def _rows(description: str, stream: Any) -> Iterator[dict[Any, Any]]:
    try:
        yield from stream
    except Exception as error:  # A stream runs the network, a file format and the user's own functions.
        raise EvalError(f"The stream of {description} broke off: {type(error).__name__}: {error}") from error


def _fetch(address: str) -> bytes:
    """Download one image. A streamed image folder yields the addresses of its files, and not their content."""
    try:
        with datasets.utils.file_utils.xopen(address, "rb") as file:
            return bytes(file.read(MAX_IMAGE_BYTES + 1))
    except Exception as error:
        raise EvalError(f"Cannot fetch {address}: {type(error).__name__}: {error}") from error


def _encoded(image: PIL.Image.Image) -> bytes:
    """Encode a picture that the user's code decoded, without loss. `datasets` would compress a JPEG a second time."""
    file = io.BytesIO()
    storable = image if image.mode in ("1", "L", "LA", "P", "I;16", "RGBA") else image.convert("RGB")
    storable.save(file, "PNG", compress_level=1, exif=image.getexif())
    return file.getvalue()
