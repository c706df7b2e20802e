"""Remembers what parsing and opening a model showed, so that a run whose predictions are cached needs neither.

Each value is a small file in the cache folder, named by a hash of all that decides it. The file holds a checksum and
JSON, never a pickle, since CI jobs share their caches. A file that is damaged or cannot be written only costs time.
"""

import functools
import hashlib
import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray
from pydantic import TypeAdapter

from olive_image_eval import __version__
from olive_image_eval.errors import EvalError
from olive_image_eval.runners.base import ImageBatch, Model, Opened, Runner

T = TypeVar("T")

REMEMBERED_FILES = f"model-{'[0-9a-f]' * 32}.facts"
_adapter = functools.cache(TypeAdapter)


class Remembered(Generic[T]):
    """The place in the cache folder for one value of a dataclass."""

    def __init__(self, folder: Path, kind: type[T], key: object) -> None:
        self._adapter: TypeAdapter[T] = _adapter(kind)  # type: ignore[arg-type]
        self._key = hashlib.sha256(json.dumps([__version__, kind.__name__, key], sort_keys=True).encode()).digest()
        self._path = folder / f"model-{self._key.hex()[:32]}.facts"

    def read(self) -> T | None:
        """Return the value, or None if there is none that is whole and has today's fields."""
        with suppress(OSError, ValueError):
            content = self._path.read_bytes()
            value = self._adapter.validate_json(content[64:])
            if self._sealed(value) == content:
                with suppress(OSError):
                    self._path.touch()  # The cache drops the files that were unused longest.
                return value
        return None

    def write(self, value: T) -> None:
        """Store the value, unless JSON would change it."""
        with suppress(OSError, ValueError):
            if self._adapter.validate_json((content := self._sealed(value))[64:]) == value:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_bytes(content)

    def _sealed(self, value: T) -> bytes:
        text = self._adapter.dump_json(value)
        return hashlib.sha256(self._key + text).hexdigest().encode() + text


class LazyRunner:
    """A runner that opens its model only when an image needs it, if an earlier run remembered what opening shows."""

    def __init__(self, model: Model, example: ImageBatch, remembered: Remembered[Opened] | None) -> None:
        self._model, self._example, self._remembered = model, example, remembered
        self._runner: Runner | None = None
        self._lock = threading.Lock()
        self.opened = (remembered and remembered.read()) or self._open().opened

    def run(self, batch: ImageBatch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Return the named outputs. The run was planned on `opened`, so a model that shows otherwise is an error."""
        with self._lock:
            runner = self._runner or self._open()
        if self._remembered and runner.opened != self.opened:
            raise EvalError(
                f"{self._model.identity.path} now loads differently from what the prediction cache "
                "recorded for it. Run again."
            )
        return runner.run(batch, names)

    def _open(self) -> Runner:
        self._runner = self._model.open(self._example)
        if self._remembered:
            self._remembered.write(self._runner.opened)
        return self._runner
