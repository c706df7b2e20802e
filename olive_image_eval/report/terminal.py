"""Renders a report for a terminal or a CI log: in 80 columns, and in ASCII apart from users' text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from olive_image_eval.gate.result import Report
from olive_image_eval.report.measures import Comparison
from olive_image_eval.report.sections import ListItem, Section, sections
from olive_image_eval.tasks.view import Table
from olive_image_eval.text import MISSING, printable, shorten, summary_with_code

WIDTH = 80
NAME_WIDTH = 24
LONGEST_NAME = 40
ROWS_SHOWN = 12
_CANDIDATES_PER_TABLE = 2
_LAST = ("layers", "doubts", "warnings", "next")
"""A terminal shows the end of the output, so the sections to act on go there."""
_COLORS = {"pass": ";32", "inconclusive": ";33", "allowed": ";33", "fail": ";31", "error": ";31"}
_CONSOLE = Console(width=WIDTH - 2, height=1)


def render_terminal(report: Report, *, color: bool) -> str:
    """Return the verdict and the brief sections as text, with ANSI colors if `color` is set."""
    verdict = report.verdict or "no verdict"
    ordered = sorted(sections(report), key=lambda each: _LAST.index(each.kind) if each.kind in _LAST else -1)
    blocks = [_wrapped(summary_with_code(report), f"{verdict.upper()}  ", verdict), *map(_section, ordered)]
    text = "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks) + "\n"
    # Every escape character in it is ours, since those of users' text are spelled out.
    return text if color else re.sub(r"\x1b\[[\d;]+m", "", text)


def _section(section: Section) -> Iterator[str]:
    if isinstance(body := section.body, Comparison):
        yield from _comparison(body)
    else:
        yield from map(_bold, _wrapped(section.title, ""))
    if isinstance(body, Table):
        rows = [[shorten(name, LONGEST_NAME) for name in row[: body.names]] + row[body.names :] for row in body.rows]
        for row in rows[: body.at_fault]:
            row[0] += " (fails)"
        yield from _table(body.heading, rows[:ROWS_SHOWN])
    elif isinstance(body, list):
        yield from _list(body)
    if note := f"{body.note_for(ROWS_SHOWN)} {section.note}".strip() if isinstance(body, Table) else section.note:
        yield from _wrapped(note, "  ")


def _bold(text: str, verdict: str = "") -> str:
    return f"\x1b[1{_COLORS.get(verdict, '')}m{text}\x1b[0m"


def _lines(text: str, width: int) -> list[str]:
    """Wrap a text. Any part of it may come to start a line, so each line is made safe for a CI log."""
    return [printable(line.plain.rstrip()) for line in Text(printable(text)).wrap(_CONSOLE, width)]


def _wrapped(text: str, label: str, verdict: str = "") -> Iterator[str]:
    """Yield the lines of a text that stands to the right of a label. The label takes the color of a `verdict`."""
    first, *others = _lines(text, WIDTH - len(label))
    yield (_bold(label, verdict) if verdict in _COLORS else label) + first
    yield from (" " * len(label) + line for line in others)


def _list(items: list[ListItem]) -> Iterator[str]:
    width = max(len(item.tag) for item in items)
    for item in items:
        label = f"  {item.tag:<{width}}  " if width else "  - "
        yield from _wrapped(item.text, label, item.tag)
        for detail in item.details:
            yield from _wrapped(detail, " " * len(label))
        if item.command:
            yield f"    {printable(item.command)}"


def _comparison(comparison: Comparison) -> Iterator[str]:
    """Yield the side-by-side table. Many candidates continue in further tables, each beside the reference."""
    names = comparison.names
    for first in range(1, max(2, len(names)), _CANDIDATES_PER_TABLE):
        shown = [0, *range(len(names))[first : first + _CANDIDATES_PER_TABLE]]
        rows = ([row.title, *(str(row.cells[model] or MISSING) for model in shown)] for row in comparison.rows)
        yield from [""] * (first > 1)
        yield from _table(["", *(names[model] for model in shown)], rows)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    table = rich_table.Table(box=None, pad_edge=False)
    for title in heading:
        table.add_column(Text("\n".join(_lines(title, NAME_WIDTH))), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    for line in _CONSOLE.render_lines(table):
        yield "  " + printable("".join(segment.text for segment in line))
