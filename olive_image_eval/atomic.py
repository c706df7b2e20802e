"""Writing a file in one step, so that a run that is killed never leaves half of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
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
        reason = os.strerror(error.errno) if error.errno else error
        raise EvalError(f"Cannot write {path}: {reason}. Make room there, or choose another folder.") from error
    finally:
        scratch.unlink(missing_ok=True)
