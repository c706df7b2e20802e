"""The errors that users can cure. Anything else that escapes is a bug, and exits 1 with a traceback."""

import difflib
from collections.abc import Callable, Iterable


class EvalError(Exception):
    """Bad input or a missing provider: exit 2. The message names the file or option at fault, and the cure.

    It derives from none of the built-in kinds, because Olive swallows several of them and exits 0.
    """


class InvalidImageError(EvalError):
    """One image cannot be read or preprocessed, which `--skip-invalid` may tolerate. The message is the reason."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence ` Did you mean 'x'?` for the nearest known name, or nothing when none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def some(names: Iterable[object], show: Callable[[object], str] = repr) -> str:
    """The first few, for a message."""
    listed = list(names)
    return ", ".join(map(show, listed[:5])) + (f" and {len(listed) - 5:,} more" if len(listed) > 5 else "")
