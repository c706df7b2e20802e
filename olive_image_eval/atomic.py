"""Writes a file in one step, so that a run that is killed never leaves half of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from olive_image_eval.errors import EvalError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file to write to. It takes the place of `path` if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def cannot_write(path: Path, error: OSError) -> EvalError:
    """Return the error for a file that could not be written, moved or removed."""
    reason = os.strerror(error.errno) if error.errno else error
    cure = "Close it if another program has it open" if isinstance(error, PermissionError) else "Make room there"
    return EvalError(f"Cannot write {path}: {reason}. {cure}, or choose another folder.")
