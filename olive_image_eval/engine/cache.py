"""The cache of predictions, which is also how an interrupted run resumes.

One SQLite file holds one model under one set of conditions, by image content. Labels are not in it.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from olive_image_eval.data.batching import batches
from olive_image_eval.records import Predictions, packed, unpacked
from olive_image_eval.runners.remembered import REMEMBERED_FILES

_FILES = "predictions-*.sqlite"
_SECONDS_BETWEEN_SAVES = 1.0
_HASHES_PER_QUERY = 256
"""Older SQLite takes at most 999 parameters."""
_NOT_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}
"""After these faults the entries are still good. After any other fault the file is started anew."""


def cache_size(folder: Path) -> int:
    """Return the number of bytes that our files in the cache folder take."""
    return sum(stat.st_size for stat in _files(folder).values())


def trim_cache(folder: Path, most_bytes: float) -> None:
    """Delete the cache's files that were unused longest, until the rest fit. Files of others are left alone."""
    total = 0
    for path, stat in sorted(_files(folder).items(), key=lambda file: -file[1].st_mtime):
        total += max(1, stat.st_size)
        if total > most_bytes:
            with suppress(OSError):  # Another run has removed it or, on Windows, has it open.
                path.unlink()


def _files(folder: Path) -> dict[Path, os.stat_result]:
    files = {}
    for path in chain(folder.glob(_FILES), folder.glob(REMEMBERED_FILES)):
        with suppress(FileNotFoundError):  # Another run may be trimming.
            files[path] = path.stat()
    return files


class PredictionCache:
    """The cached records of one model under one set of conditions.

    A cache only saves time, so none of its faults ends a run: it switches itself off and sets `problem`.
    """

    def __init__(self, folder: Path, conditions: dict[str, object], record: np.dtype[Any]) -> None:
        """Open or create the file. `conditions` is everything but the image that can change a prediction."""
        self._record = record
        self._key = hashlib.sha256(json.dumps([conditions, str(record)], sort_keys=True).encode()).digest()
        self._path = folder / _FILES.replace("*", self._key.hex()[:32])
        self._unsaved: list[tuple[bytes, bytes]] = []
        self._saved_at, self._lock = time.monotonic(), threading.Lock()
        self._database: sqlite3.Connection | None = None
        self.problem: str | None = None
        with self._tolerating_faults():
            folder.mkdir(parents=True, exist_ok=True)
            self._open()

    def _open(self) -> None:
        self._database = sqlite3.connect(self._path, timeout=30, check_same_thread=False)
        # What a power cut tears is caught by the checksums, so waiting for the disk would buy nothing.
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("CREATE TABLE IF NOT EXISTS entries (image BLOB PRIMARY KEY, entry BLOB) WITHOUT ROWID")
        self._path.touch()

    def get(self, image_hashes: Sequence[bytes]) -> tuple[list[int], Predictions]:
        """Return the places in `image_hashes` that have an undamaged entry, and their records."""
        entries = {}
        for some in batches(image_hashes, _HASHES_PER_QUERY):
            entries.update(self._entries(some))
        found = {
            place: entry[:-4]
            for place, image in enumerate(image_hashes)
            if (entry := entries.get(image)) and entry == self._sealed(image, entry[:-4])
        }
        return list(found), unpacked(list(found.values()), self._record)

    def put(self, image_hashes: Sequence[bytes], records: Predictions) -> None:
        """Add the records of some images. Only one thread may call it, while any may call `get`."""
        for image, entry in zip(image_hashes, packed(records, self._record), strict=True):
            self._unsaved.append((image, self._sealed(image, entry)))
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._save()

    def close(self) -> None:
        """Save what is still unsaved, and close the file."""
        self._save()
        if self._database:
            self._database.close()

    def _entries(self, image_hashes: list[bytes]) -> dict[bytes, bytes]:
        # All come in one row, because each row would give up Python's lock and wait to get it back.
        query = "SELECT group_concat(hex(image) || hex(entry)) FROM entries WHERE image IN ({})"
        with self._lock, self._tolerating_faults():
            if self._database:
                [(text,)] = self._database.execute(query.format(",".join("?" * len(image_hashes))), image_hashes)
                return {row[:32]: row[32:] for row in map(bytes.fromhex, (text or "").split(","))}
        return {}

    def _save(self) -> None:
        entries, self._unsaved, self._saved_at = self._unsaved, [], time.monotonic()
        with self._lock:
            if self._database and entries:
                with self._tolerating_faults(), self._database:
                    for some in batches(entries, _HASHES_PER_QUERY):
                        values = ",".join(["(?, ?)"] * len(some))
                        self._database.execute(f"INSERT OR REPLACE INTO entries VALUES {values}", [*chain(*some)])

    def _sealed(self, image_hash: bytes, prediction: bytes) -> bytes:
        return prediction + zlib.crc32(self._key + image_hash + prediction).to_bytes(4)

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            if self._database:
                self._database.close()
            self._database = None
            self.problem = f"The prediction cache in {self._path.parent} could not be used ({error})."
            if not isinstance(error, OSError) and getattr(error, "sqlite_errorcode", 0) & 0xFF not in _NOT_DAMAGE:
                with suppress(OSError, sqlite3.Error):
                    self._path.unlink()
                    self._open()
                    self.problem = None
