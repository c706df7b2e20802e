"""The summary for a terminal or a CI log: 80 columns, and ASCII apart from users' text."""

from collections.abc import Iterator

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.table import Table
from rich.text import Text

from olive_image_eval.gate.result import Report
from olive_image_eval.report import breakdowns, measures, overview
from olive_image_eval.tasks.view import Table as TextTable
from olive_image_eval.text import MISSING, percent, printable, shorten

WIDTH = 80
NAME_WIDTH = 24
LONGEST_NAME = 40
LAYERS_SHOWN = 5
WARNINGS_SHOWN = 20
ROWS_SHOWN = 12
_CANDIDATES_PER_TABLE = 2
_BOLD = "1"
_STYLES = {"pass": "1;32", "inconclusive": "1;33", "fail": "1;31", "error": "1;31"}

Line = tuple[str, str, str]
"""A lead, its ANSI style, and the plain rest of the line."""


def render_terminal(report: Report, *, color: bool) -> str:
    verdict = overview.verdict_word(report)
    sections = [
        _labelled(f"{verdict.upper()}  ", report.summary, _STYLES.get(verdict, _BOLD)),
        _comparison(report),
        _titled("Checks", _checks(report)),
        *(
            _titled(printable(shorten(table.title, WIDTH // 2)), _breakdown(table))
            for table in breakdowns.brief(report)
        ),
        _titled("Placement", _placement(report)),
        _titled("Layers by share of the output error", _layers(report)),
        _titled("Warnings", _warnings(report)),
        _titled("Next", _next_steps(report)),
    ]
    blocks = ("\n".join(_paint(line, color) for line in section) for section in sections)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _paint(line: Line, color: bool) -> str:
    lead, style, rest = line
    return (f"\x1b[{style}m{lead}\x1b[0m{rest}" if color and style else lead + rest).rstrip()


def _titled(title: str, lines: Iterator[Line]) -> Iterator[Line]:
    if body := list(lines):
        yield title, _BOLD, ""
        yield from body


def _labelled(label: str, text: str, style: str = "") -> Iterator[Line]:
    first, *others = _wrap(text, WIDTH - len(label))
    yield label, style, first
    yield from ((" " * len(label), "", line) for line in others)


def _wrap(text: str, width: int) -> list[str]:
    """By columns rather than characters. Any word may come to start a line, so each is made safe for that."""
    lines: list[str] = []
    for word in printable(text).split():
        for piece in _chop(word, width):
            if lines and cell_len(lines[-1]) + 1 + cell_len(piece) <= width:
                lines[-1] += f" {piece}"
            else:
                lines.append(piece)
    return lines or [""]


def _chop(word: str, width: int) -> list[str]:
    growth = len(r"\x3a") - 1 if "::" in word else 0
    return [printable(piece) for piece in chop_cells(word, width - growth)]


def _comparison(report: Report) -> Iterator[Line]:
    models, rows = report.models(), measures.side_by_side(report)
    if not models:
        return
    for first in range(1, max(2, len(models)), _CANDIDATES_PER_TABLE):
        shown = [0, *range(len(models))[first : first + _CANDIDATES_PER_TABLE]]
        table = Table("", box=None, pad_edge=False)
        for model in shown:
            table.add_column(Text("\n".join(_wrap(models[model].name, NAME_WIDTH))), overflow="fold")
        for row in rows:
            table.add_row(f"  {row.title}", *(str(row.cells[model] or MISSING) for model in shown))
        yield from _lines(table)
        yield "", "", ""
    yield from _labelled("  ", f"{overview.sample_note(report)} {overview.method_note(report)}")


def _lines(table: Table, indent: str = "") -> Iterator[Line]:
    for line in Console(width=WIDTH - len(indent)).render_lines(table):
        yield indent, "", printable("".join(segment.text for segment in line))


def _breakdown(breakdown: TextTable) -> Iterator[Line]:
    table = Table(box=None, pad_edge=False)
    for title in breakdown.heading:
        table.add_column(title, overflow="fold")
    for row in breakdown.rows[:ROWS_SHOWN]:
        names, figures = row[: breakdown.names], row[breakdown.names :]
        # Without a colon, no piece of a folded name can start a CI command and so grow past the width.
        names = [shorten(printable(name), LONGEST_NAME).replace("::", r"\x3a\x3a") for name in names]
        table.add_row(*(Text(printable(cell)) for cell in names + figures))
    yield from _lines(table, "  ")
    if note := breakdown.note_for(ROWS_SHOWN):
        yield from _labelled("  ", note)


def _checks(report: Report) -> Iterator[Line]:
    checked, several = overview.checked_models(report), len(report.candidates) > 1
    width = max((len(check.verdict) for _, checks in checked for check in checks), default=0)
    indent = "    " if several else "  "
    for model, checks in checked:
        if several:
            yield from _labelled("  ", f"{model.name}: {model.verdict}")
        for check in checks:
            yield from _labelled(f"{indent}{check.verdict:<{width}}  ", check.summary, _STYLES[check.verdict])


def _placement(report: Report) -> Iterator[Line]:
    for model in report.models():
        yield from _labelled("  ", f"{model.name}: {overview.placement_note(model.placement)}")
    if note := overview.time_note(report):
        yield from _labelled("  ", note)


def _layers(report: Report) -> Iterator[Line]:
    for layer in report.layers[:LAYERS_SHOWN]:
        yield from _labelled(f"  {percent(layer.damage, 1):>6}  ", f"{layer.name} ({layer.op_type})")
        for cause in layer.causes:
            yield from _labelled(" " * 10, cause)


def _warnings(report: Report) -> Iterator[Line]:
    of_gate, of_run, more = overview.warnings(report, WARNINGS_SHOWN)
    for warning in of_gate + of_run:
        yield from _labelled("  - ", warning)
    if more:
        yield from _labelled("  - ", f"{more:,} more are in report.json.")


def _next_steps(report: Report) -> Iterator[Line]:
    for sentence, command in ((step.message, step.command) for step in report.advice()):
        yield from _labelled("  - ", sentence)
        if command:
            yield "    ", "", printable(command)
