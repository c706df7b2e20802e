"""Notices that a model's files were rewritten after they were hashed."""

import hashlib
import os
from pathlib import Path

from olive_image_eval.errors import EvalError

_CTIME_SHOWS_WRITES = os.name != "nt"
"""On Windows `st_ctime` is the time at which the file was created, and elsewhere that of its last change."""


class Stamps:
    """The sizes and dates of a model's files at the time when they were hashed."""

    def __init__(self) -> None:
        self._stamps: dict[Path, tuple[int, ...]] = {}

    def take(self, file: Path) -> None:
        """Note a file's size and dates. Call it before the file is hashed, and in the order of hashing."""
        self._stamps[file] = _stamp(file)

    def require_unchanged(self, sha256: str, *, quickly: bool = False) -> None:
        """Raise if a file was rewritten. `sha256` is the hash that all files together had.

        On Windows the dates do not show a copy that keeps the size and the date of modification, so the files are
        hashed again. `quickly` trusts the dates even there, for a check that is repeated after every batch.
        """
        now = {file: _stamp(file) for file in self._stamps}
        changed = [file for file, stamp in now.items() if stamp != self._stamps[file]]
        if not changed and (quickly or _CTIME_SHOWS_WRITES):
            return
        # A new link or mode moves only the last part of a stamp, but so does a copy that keeps size and date.
        if any(now[file][:-1] != self._stamps[file][:-1] for file in changed) or self._hash() != sha256:
            names = " or ".join(map(str, changed[:1] or list(now)[:2]))
            raise EvalError(f"{names} changed during the run. Run again when nothing is writing to it.")
        self._stamps = now

    def _hash(self) -> str:
        digest = hashlib.sha256()
        for file in self._stamps:
            with file.open("rb") as opened:
                hashlib.file_digest(opened, lambda: digest)
        return digest.hexdigest()


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
