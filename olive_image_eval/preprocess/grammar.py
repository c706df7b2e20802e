"""Parses and writes op strings, which have the form `name|name(literals)|...`. Nothing in them is evaluated."""

import ast
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from olive_image_eval.errors import EvalError

MAX_LENGTH = 10_000

_PIECE = re.compile(r"""(?:'[^']*'|"[^"]*"|[^|])+""")
_NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)


@dataclass(frozen=True)
class Call:
    """The name of an op or a preset with its arguments, as one piece of an op string."""

    name: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    position: int = 1
    """Where the call starts in the string that the user wrote, counted in characters from 1."""

    def __str__(self) -> str:
        arguments = [*map(_literal, self.args), *(f"{name}={_literal(value)}" for name, value in self.kwargs.items())]
        return f"{self.name}({', '.join(arguments)})" if arguments else self.name

    def fault(self, problem: str) -> EvalError:
        """Return an error about this call, which says where it stands in the op string."""
        return EvalError(f"--preprocess, {self.name} at character {self.position}: {problem}")


def call(name: str, /, *args: Any, **kwargs: Any) -> Call:
    """Make a `Call` from a name and arguments."""
    return Call(name, args, kwargs)


def unparse(calls: Iterable[Call]) -> str:
    """Write calls as an op string."""
    return "|".join(map(str, calls))


def parse(text: str) -> list[Call]:
    """Split an op string into its calls. The names and arguments are not checked yet."""
    if len(text) > MAX_LENGTH:
        raise EvalError(f"--preprocess has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return [
        _parse_call(piece[0].strip(), piece.end() - len(piece[0].lstrip()) + 1)
        for piece in _PIECE.finditer(text)
        if piece[0].strip()
    ]


def _parse_call(text: str, position: int) -> Call:
    name = _NAME.match(text)
    if not name:
        raise EvalError(f"--preprocess, at character {position}: expected the name of an op, not {text[:40]!r}.")
    bare = Call(name[0], position=position)
    arguments = text[name.end() :].strip()
    if not arguments:
        return bare
    try:
        # A backslash stands for itself, so that a Windows path can be typed as it is.
        node = ast.parse("op" + arguments.replace("\\", "\\\\"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        node = None
    if not (arguments[0] == "(" and isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        raise bare.fault(f"cannot read {text[:80]!r}. Write name or name(arguments), with | between ops.")
    kwargs = {keyword.arg: _value(keyword.value, bare) for keyword in node.keywords if keyword.arg}
    if len(kwargs) != len(node.keywords):
        raise bare.fault("name each keyword argument, and only once.")
    return Call(bare.name, tuple(_value(argument, bare) for argument in node.args), kwargs, position)


def _value(node: ast.expr, where: Call) -> Any:
    if isinstance(node, ast.Name):
        meant = node.id.title() if node.id in ("true", "false", "none") else f"'{node.id}', with the quotes"
        raise where.fault(f"{node.id} is not a literal. Write {meant}.")
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise where.fault("arguments must be literals: numbers, quoted text, True, False, None or lists.") from None


def _literal(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        # Single quotes survive inside the double quotes of JSON and of every shell.
        return f'"{text}"' if "'" in text else f"'{text}'"
    if isinstance(value, list | tuple) and len(value) > 1:
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    return repr(value)
