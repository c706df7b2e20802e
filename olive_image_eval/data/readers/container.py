"""What the readers of RecordIO and SequenceFiles share: reads that are checked, and errors with a byte offset."""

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
    """Reads a binary file without trusting it: no length that it states is allocated before it is checked."""

    def __init__(self, stream: BinaryIO, path: Path, origin: int | None = None) -> None:
        self._stream, self.path, self._origin = stream, path, origin
        self.size = stream.seek(0, os.SEEK_END)
        self.record = stream.seek(0)

    @property
    def offset(self) -> int:
        return self._stream.tell()

    def start_record(self, offset: int | None = None) -> bool:
        """Marks the place that errors will name, and tells whether anything is left to read there."""
        self.record = self.offset if offset is None else self._stream.seek(offset)
        return self.record < self.size

    def read(self, length: int) -> bytes:
        self._check(length)
        return self._stream.read(length)

    def skip(self, length: int) -> None:
        self._check(length)
        self._stream.seek(length, os.SEEK_CUR)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(struct.calcsize(layout)))

    def within(self, content: bytes) -> "Cursor":
        """A cursor on something unpacked from the current record, whose errors name that record."""
        return Cursor(io.BytesIO(content), self.path, self.record)

    def check_limit(self, length: int) -> None:
        if length > MAX_IMAGE_BYTES:
            raise self.damaged(f"a record is past the limit of {MAX_IMAGE_BYTES >> 20} MB")

    def damaged(self, problem: str) -> EvalError:
        offset = self.record if self._origin is None else self._origin
        return EvalError(f"{self.path} is cut or corrupt at byte {offset}: {problem}. Copy or pack it again.")

    def _check(self, length: int) -> None:
        self.check_limit(length)
        if not 0 <= length <= self.size - self.offset:
            raise self.damaged(f"{length} more bytes are expected, and {self.size - self.offset} are left")


@contextmanager
def open_container(path: Path) -> Iterator[Cursor]:
    try:
        with path.open("rb") as stream:
            yield Cursor(stream, path)
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def starts_with(path: Path, magic: bytes) -> bool:
    try:
        if not path.is_file():  # Opening a named pipe would wait for ever.
            return False
        with path.open("rb") as stream:
            return stream.read(len(magic)) == magic
    except (OSError, ValueError):
        return False
