"""Reads Parquet files in place, with pyarrow."""

import bisect
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from olive_image_eval.data.files import Location, TemporaryFolder, read_image
from olive_image_eval.data.readers.arrow_columns import ArrowColumns, ArrowIndexBuilder, image_location
from olive_image_eval.data.readers.base import DataPath
from olive_image_eval.data.source import IndexedSource, Source
from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.options.data import SourceOptions


class _RowGroup(NamedTuple):
    file: Path
    number: int
    start: int


def read(given: DataPath, options: SourceOptions) -> Source:
    """Open one split of a set of Parquet files. Of the images, only the names are read."""
    split, files = given.shards(options.split)
    with _opened(files[0]) as first:
        columns = ArrowColumns.find(given.description, first.schema_arrow, options)
    index, groups, rows = ArrowIndexBuilder(given.description, columns), [], 0
    for path in files:
        with _opened(path) as file:
            if ArrowColumns.find(str(path), file.schema_arrow, options) != columns:
                raise EvalError(f"{path} has other columns or classes than {files[0]}. Give --data one dataset.")
            index.add_batch(file.read(_columns_to_index(file.schema_arrow, columns), use_threads=False))
            for number in range(file.num_row_groups):
                groups.append(_RowGroup(path.absolute(), number, rows))
                rows += file.metadata.row_group(number).num_rows
    return IndexedSource(given.description, index.finish(options), _RowGroupReader(columns.image, groups), split)


class _RowGroupReader:
    """Reads images by position from row groups, which can only be read from front to back.

    It remembers its place between calls, because callers read batch by batch. A group that is asked for a second time,
    as in a shuffled order, is copied to a temporary file. So memory stays bounded, and no group is unpacked more than
    twice.
    """

    def __init__(self, column: str, groups: Sequence[_RowGroup]) -> None:
        self._column, self._groups = column, groups
        self._lock = threading.Lock()
        self._visited: set[_RowGroup] = set()
        self._copies: dict[_RowGroup, list[Location]] = {}
        self._scratch: TemporaryFolder | None = None
        self._group: _RowGroup | None = None
        self._row = -1
        self._rest: Iterator[Any] = iter(())

    def __reduce__(self) -> tuple[Any, ...]:
        return _RowGroupReader, (self._column, self._groups)

    def __call__(self, positions: Sequence[int]) -> Iterator[bytes | InvalidImageError]:
        for position in positions:
            group = self._groups[bisect.bisect_right(self._groups, position, key=lambda group: group.start) - 1]
            yield read_image(self._locate(group, position - group.start), group.file.parent)

    def _locate(self, group: _RowGroup, row: int) -> Location:
        with self._lock:
            if group not in self._visited:
                self._visited.add(group)
                self._group, self._row, self._rest = group, -1, self._cells(group)
            if group == self._group and row > self._row:
                passed_over, self._row = row - self._row - 1, row
                return image_location(next(islice(self._rest, passed_over, None)).as_py())
            if group not in self._copies:
                self._copies[group] = [self._keep(image_location(cell.as_py())) for cell in self._cells(group)]
            return self._copies[group][row]

    def _keep(self, location: Location) -> Location:
        if not isinstance(location, bytes):
            return location
        self._scratch = self._scratch or TemporaryFolder()
        return self._scratch.keep(location)

    def _cells(self, group: _RowGroup) -> Iterator[Any]:
        with _opened(group.file) as file:
            for batch in file.iter_batches(16, [group.number], [self._column], use_threads=False):
                yield from batch[self._column]


def _columns_to_index(schema: Any, columns: ArrowColumns) -> list[str]:
    """Return the columns that the index needs, which is all but the images' bytes."""
    kind = schema.field(columns.image).type
    if pa.types.is_struct(kind):
        return [*columns.others, f"{columns.image}.path"]
    return columns.others if "binary" in str(kind) else [columns.image, *columns.others]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        # Without a buffer size, pyarrow loads a row group's whole column at once.
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise EvalError(f"{path} is not a whole Parquet file ({error}). Copy or download it again.") from None
