"""Checked reads of binary files for the readers of RecordIO and SequenceFiles, with errors that give a byte offset."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from olive_image_eval.data.source import MAX_IMAGE_BYTES
from olive_image_eval.errors import EvalError


class Cursor:
    """Reads a binary file that may be damaged. Every length is checked before memory is allocated for it."""

    def __init__(self, stream: BinaryIO, path: Path, origin: int | None = None) -> None:
        self._stream, self.path, self._origin = stream, path, origin
        self.size = stream.seek(0, os.SEEK_END)
        self.record = stream.seek(0)

    @property
    def offset(self) -> int:
        """The position of the next byte to be read."""
        return self._stream.tell()

    def start_record(self, offset: int | None = None) -> bool:
        """Note that a record starts here or at `offset`, for later errors. Tell whether any bytes are left."""
        self.record = self.offset if offset is None else self._stream.seek(offset)
        return self.record < self.size

    def read(self, length: int) -> bytes:
        """Read exactly `length` bytes."""
        self._check(length)
        return self._stream.read(length)

    def skip(self, length: int) -> None:
        """Move on by `length` bytes, which must exist."""
        self._check(length)
        self._stream.seek(length, os.SEEK_CUR)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        """Read the values of a `struct` format."""
        return struct.unpack(layout, self.read(struct.calcsize(layout)))

    def within(self, content: bytes) -> "Cursor":
        """Return a cursor on bytes that were unpacked from the current record. Its errors name that record."""
        return Cursor(io.BytesIO(content), self.path, self.record)

    def check_limit(self, length: int) -> None:
        """Raise an error if a record of this length is over the size limit."""
        if length > MAX_IMAGE_BYTES:
            raise self.damaged(f"a record is past the limit of {MAX_IMAGE_BYTES >> 20} MB")

    def damaged(self, problem: str) -> EvalError:
        """Return the error for a damaged file, with the offset of the current record."""
        offset = self.record if self._origin is None else self._origin
        return EvalError(f"{self.path} is cut or corrupt at byte {offset}: {problem}. Copy or pack it again.")

    def _check(self, length: int) -> None:
        self.check_limit(length)
        if not 0 <= length <= self.size - self.offset:
            raise self.damaged(f"{length} more bytes are expected, and {self.size - self.offset} are left")


@contextmanager
def open_container(path: Path) -> Iterator[Cursor]:
    """Open a file and yield a cursor on it."""
    try:
        with path.open("rb") as stream:
            yield Cursor(stream, path)
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def starts_with(path: Path, magic: bytes) -> bool:
    """Tell whether a path is a readable file that starts with these bytes."""
    try:
        if not path.is_file():  # Opening a named pipe would wait for ever.
            return False
        with path.open("rb") as stream:
            return stream.read(len(magic)) == magic
    except (OSError, ValueError):
        return False
