"""Renders a report as Markdown, for a pull request.

Users' text goes into code spans, where no host looks for markup, links or mentions.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

from olive_image_eval.gate.result import Report
from olive_image_eval.report.measures import Comparison
from olive_image_eval.report.sections import ListItem, Section, sections
from olive_image_eval.tasks.view import Table
from olive_image_eval.text import MISSING, printable, shorten, summary_with_code

MOST_BYTES = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""
LONGEST_TEXT = 2000
LONGEST_NAME = 80
ROWS_SHOWN = 30
_MARKS = {"pass": "\N{WHITE HEAVY CHECK MARK}", "inconclusive": "\N{BLACK QUESTION MARK ORNAMENT}"}
_MARKS |= dict.fromkeys(("fail", "error"), "\N{CROSS MARK}") | {"allowed": "\N{WARNING SIGN}"}
_TOKEN = re.compile(
    r"(?P<start>\(?)(?:`(?P<code>[^`]+)`|(?P<name>'[^']+'))(?P<stop>\)?[.,;:]?)(?!\S)"
    r"|(?P<word>\S+?)(?P<end>[.,;:]?)(?!\S)"
)
_FIGURES = re.compile(r"([-\d.,%()/* ]|->|to)+")
_PLAIN_WORD = re.compile(r"\(?(-?\d[\d,.]*[%x]?|(?!.*gh-\d)(--)?[^\W_]+(['-][^\W_]+)*)\)?", re.IGNORECASE)


def render_markdown(report: Report) -> str:
    """Return the verdict and the brief sections. If that is too long for a comment, the longest lines are left out."""
    mark = _MARKS.get(report.verdict or "", "")
    title = " ".join(filter(None, ["##", mark, "Image evaluation:", report.verdict or "no verdict"]))
    head = f"{title}\n\n{_prose(summary_with_code(report))}"
    lines = [(section.kind, line) for section in sections(report) for line in _section(section)]
    # The room goes to the doubts first, since nobody may overlook one that was allowed.
    ranked = sorted((kind != "doubts", len(line.encode()) + 1, at) for at, (kind, line) in enumerate(lines))
    fitting = sum(len(head.encode()) + total <= MOST_BYTES for total in accumulate(size for _, size, _ in ranked))
    kept = [lines[at][1] for at in sorted(at for *_, at in ranked[:fitting])]
    end = ["\nThe rest is in `report.html`."] if len(kept) < len(lines) else []
    return "\n".join([head, *kept, *end]) + "\n"


def _section(section: Section) -> Iterator[str]:
    """Yield the lines of a section. Those that cannot stand without each other come as one."""
    yield f"\n### {_prose(section.title)}\n"
    note = _prose(section.note)
    if isinstance(body := section.body, Comparison):
        rows = ([row.title, *(str(cell or MISSING) for cell in row.cells)] for row in body.rows)
        yield from _table(["", *map(_name, body.names)], rows)
    elif isinstance(body, Table):
        cells = [
            [*map(_name, row[: body.names]), *map(_prose_or_figure, row[body.names :])]
            for row in body.rows[:ROWS_SHOWN]
        ]
        for row in cells[: body.at_fault]:
            row[0] += " **fails**"
        yield from _table(body.heading, cells)
        note = f"{body.note_for(ROWS_SHOWN)} {note}".strip()
    elif isinstance(body, list):
        yield from map(_bullet, body)
    if note:
        yield f"\n{note}"


def _bullet(item: ListItem) -> str:
    tag = f"{_MARKS.get(item.tag, '')} {item.tag}: ".lstrip() if item.tag else ""
    lines = [f"- {tag}{_prose(item.text)}", *(f"  - {_prose(detail)}" for detail in item.details)]
    if item.command:
        lines += [f"  {_fence(item.command, 3)}sh", f"  {printable(item.command)}", f"  {_fence(item.command, 3)}"]
    return "\n".join(lines)


def _table(heading: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    yield f"{line(heading)}\n{line([':--'] * len(heading))}"
    yield from map(line, rows)


def _fence(text: str, least: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    fence, pad = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _name(text: str) -> str:
    return _code(shorten(printable(text), LONGEST_NAME) or " ")


def _prose(text: str) -> str:
    """Return a sentence in which all but plain words are code spans, since users' text can be anywhere in it."""

    def keep_or_quote(token: re.Match[str]) -> str:
        if quoted := token["code"] or token["name"]:
            return token["start"] + _code(quoted) + token["stop"]
        return token[0] if _PLAIN_WORD.fullmatch(token["word"]) else _code(token["word"]) + token["end"]

    return _TOKEN.sub(keep_or_quote, shorten(printable(text.strip()), LONGEST_TEXT))


def _prose_or_figure(cell: str) -> str:
    return cell if _FIGURES.fullmatch(cell) else _prose(cell)
