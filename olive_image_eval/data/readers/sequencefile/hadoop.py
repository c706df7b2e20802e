"""Parses Hadoop's SequenceFiles of Text keys and Text values, in all three compression modes."""

import io
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from olive_image_eval.data.readers.container import Cursor
from olive_image_eval.errors import EvalError

MAGIC = b"SEQ\x06"
MAX_BLOCK_RECORDS = 100_000
"""Hadoop closes a block at 1 MB, which holds fewer than this even of single pixels."""

_TEXT = b"org.apache.hadoop.io.Text"
_ZLIB = b"org.apache.hadoop.io.compress.DefaultCodec"
_SYNC_FOLLOWS = -1
_INFLATE_STEP = 2**22


class ValuePlace(NamedTuple):
    """Where a record's value lies in a SequenceFile."""

    offset: int
    """The byte at which the record starts or, in a block-compressed file, its block."""
    within: int
    """Where the value starts among the inflated values of its block."""


class SequenceFile:
    """An open SequenceFile whose header has been read and checked."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self._inflated_block: tuple[int, Cursor] | None = None
        if cursor.read(min(len(MAGIC), cursor.size)) != MAGIC:
            raise cursor.damaged("it does not start as a version 6 SequenceFile does (move any other file away)")
        classes = _text(cursor), _text(cursor)
        self._compressed, self._in_blocks = cursor.unpack("??")
        codec = _text(cursor) if self._compressed else _ZLIB
        if classes != (_TEXT, _TEXT) or codec != _ZLIB:
            found = b", ".join((*classes, codec)).decode("ascii", "replace")
            raise EvalError(
                f"{cursor.path} is not one of BigDL's image files: its header (byte 0) names {found!r:.200}. "
                "Write it with Text keys, Text values and DefaultCodec."
            )
        for _ in range(2 * cursor.unpack(">I")[0]):
            _text(cursor)
        self._sync = cursor.read(16)

    def keys(self) -> Iterator[tuple[bytes, ValuePlace]]:
        """Yield each record's key and the place of its value, without decompressing any value."""
        cursor = self.cursor
        while cursor.start_record():
            (length,) = cursor.unpack(">i")
            if length == _SYNC_FOLLOWS:
                self._pass_sync()
                if self._in_blocks and cursor.offset < cursor.size:
                    yield from self._block_keys()
            elif self._in_blocks:
                raise cursor.damaged("a block must start with a sync marker")
            else:
                (key_length,) = cursor.unpack(">i")
                key = _whole_text(cursor.within(cursor.read(key_length)))
                cursor.skip(length - key_length)
                yield key, ValuePlace(cursor.record, 0)

    def value(self, place: ValuePlace) -> bytes:
        """Read and decompress the value at a place that `keys` gave."""
        cursor = self.cursor
        cursor.start_record(place.offset)
        if self._in_blocks:
            values = self._block_values()
            values.start_record(place.within)
            return _text(values)
        length, key_length = cursor.unpack(">ii")
        cursor.skip(key_length)
        stored = cursor.read(length - key_length)
        return _whole_text(self._inflate(stored) if self._compressed else cursor.within(stored))

    def _pass_sync(self) -> None:
        if self.cursor.read(len(self._sync)) != self._sync:
            raise self.cursor.damaged("the sync marker is not the header's")

    def _block_keys(self) -> Iterator[tuple[bytes, ValuePlace]]:
        cursor = self.cursor
        count = _vint(cursor)
        if count > MAX_BLOCK_RECORDS:
            raise cursor.damaged(f"the block claims {count} records, and the limit is {MAX_BLOCK_RECORDS}")
        key_lengths, keys, value_lengths = (self._inflate(_text(cursor)) for _ in range(3))
        cursor.skip(_vint(cursor))
        within = 0
        for _ in range(count):
            yield _whole_text(cursor.within(keys.read(_vint(key_lengths)))), ValuePlace(cursor.record, within)
            within += _vint(value_lengths)
            cursor.check_limit(within)
        if keys.offset < keys.size:
            raise cursor.damaged(f"the block holds more than the {count} records that it claims")

    def _block_values(self) -> Cursor:
        cursor = self.cursor
        if self._inflated_block is None or self._inflated_block[0] != cursor.record:
            self._inflated_block = None
            cursor.skip(4 + len(self._sync))
            _vint(cursor)
            for _ in range(3):
                cursor.skip(_vint(cursor))
            self._inflated_block = cursor.record, self._inflate(_text(cursor))
        return self._inflated_block[1]

    def _inflate(self, stored: bytes) -> Cursor:
        """Decompress in steps, so that a few bytes that would grow to gigabytes are stopped at the limit."""
        inflater, inflated = zlib.decompressobj(), io.BytesIO()
        try:
            while not inflater.eof and (piece := inflater.decompress(stored, _INFLATE_STEP)):
                self.cursor.check_limit(inflated.tell() + len(piece))
                inflated.write(piece)
                stored = inflater.unconsumed_tail
        except zlib.error as error:
            raise self.cursor.damaged(f"the compressed data is damaged ({error})") from None
        if not inflater.eof:
            raise self.cursor.damaged("the compressed data ends early")
        return self.cursor.within(inflated.getvalue())


def _vint(cursor: Cursor) -> int:
    first: int = cursor.unpack("b")[0]
    if first >= 0:
        return first
    if -120 <= first <= -113:
        return int.from_bytes(cursor.read(-112 - first))
    raise cursor.damaged("a length is negative")


def _text(cursor: Cursor) -> bytes:
    return cursor.read(_vint(cursor))


def _whole_text(cursor: Cursor) -> bytes:
    text = _text(cursor)
    if cursor.offset < cursor.size:
        raise cursor.damaged("the lengths of a record contradict each other")
    return text
