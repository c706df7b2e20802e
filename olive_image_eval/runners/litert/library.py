"""Imports LiteRT for the other modules, and turns its errors into `EvalError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from olive_image_eval.errors import EvalError
from olive_image_eval.installs import needing

with needing("A .tflite file"):
    from ai_edge_litert import __version__ as version
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter

__all__ = ["Interpreter", "litert_errors", "schema", "version"]


@contextmanager
def litert_errors(what_failed: str, cure: str) -> Iterator[None]:
    """Turn an error of LiteRT into an `EvalError` that says what failed, LiteRT's reason, and the cure."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        raise EvalError(f"{what_failed}: {' '.join(str(error).split()).rstrip('.')}. {cure}") from None
