"""Users' text and our numbers, written the same way in every format."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from olive_image_eval.gate.intervals import Interval

_UNSAFE = re.compile(
    # Controls, bidirectional marks, line separators, and what UTF-8 or XML cannot hold. Joiners belong to scripts.
    r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
# GitHub obeys `::name` at the start of a line; it, Azure and TeamCity obey `##name[` anywhere in one.
_CI_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#\w*\[)")
MISSING = "-"


def visible(text: str) -> str:
    """One line that shows all that it holds: control, escape and bidi characters are spelled out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable(text: str) -> str:
    """One line that no terminal or CI log acts on."""
    return _CI_COMMAND.sub(lambda match: rf"{match[0][:-1]}\x{ord(match[0][-1]):x}", visible(text))


def shorten(text: str, length: int) -> str:
    """Cut out the middle, since paths and names tend to differ at their end."""
    half = (length - 3) // 2
    return text if len(text) <= length else f"{text[:half]}...{text[-half:]}"


def percent(share: float | None, digits: int = 2) -> str:
    return MISSING if share is None else f"{share:.{digits}%}"


def points(share: float) -> str:
    return f"{share * 100:z.2f}"


def span(interval: "Interval") -> str:
    return f"{points(interval.low)} to {points(interval.high)}"


def quantity(value: float) -> str:
    """Three significant digits or more, and never an exponent."""
    digits = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3 if value >= 0.1 else 4
    return f"{value:,.{digits}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
