"""The summary for a pull request. Users' text goes into code spans, where no host looks for links or mentions."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

from olive_image_eval.gate.result import Report
from olive_image_eval.report import breakdowns, measures, overview
from olive_image_eval.tasks.view import Table
from olive_image_eval.text import MISSING, percent, printable, shorten

MOST_BYTES = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""
LONGEST_TEXT = 2000
LONGEST_NAME = 80
LAYERS_SHOWN = 5
WARNINGS_SHOWN = 20
ROWS_SHOWN = 30
_MARKS = {"pass": "\N{WHITE HEAVY CHECK MARK}", "inconclusive": "\N{BLACK QUESTION MARK ORNAMENT}"}
_MARKS |= dict.fromkeys(("fail", "error"), "\N{CROSS MARK}")
_TOKEN = re.compile(
    r"(?P<start>\(?)(?:`(?P<code>[^`]+)`|(?P<name>'[^']+'))(?P<stop>\)?[.,;:]?)(?!\S)"
    r"|(?P<word>\S+?)(?P<end>[.,;:]?)(?!\S)"
)
_FIGURES = re.compile(r"([-\d.,%()/* ]|->|to)+")
_PLAIN_WORD = re.compile(r"\(?(-?\d[\d,.]*[%x]?|(?!.*gh-\d)(--)?[^\W_]+(['-][^\W_]+)*)\)?", re.IGNORECASE)


def render_markdown(report: Report) -> str:
    """The sections come in order of need, so that a report that is too long loses the least by its end."""
    mark = _MARKS.get(report.verdict or "", "")
    of_gate, of_run, more = overview.warnings(report, WARNINGS_SHOWN)
    blocks = [
        " ".join(filter(None, ["##", mark, "Image evaluation:", overview.verdict_word(report)])),
        _prose(report.summary),
        *_checks(report),
        *_comparison(report),
        *_next_steps(report),
        *(block for breakdown in breakdowns.brief(report) for block in _breakdown(breakdown)),
        *_layers(report),
    ]
    never_cut = ["### Warnings", *_bullets(of_gate)] if report.warnings else []
    last = [*_bullets(of_run), *([f"{more:,} more are in `report.html`."] if more else [])]
    # The room goes first to the verdict and the gate's warnings, wherever they stand.
    shown = _within_limit([*blocks[:2], *never_cut, *blocks[2:], *last])
    end = [] if shown == len(blocks + never_cut + last) else ["The rest is in `report.html`."]
    never_cut = never_cut[: shown - 2]
    blocks = blocks[: shown - len(never_cut)]
    return "\n\n".join([*[*blocks, *never_cut, *last][:shown], *end]) + "\n"


def _within_limit(blocks: list[str]) -> int:
    """How many of the blocks fit."""
    return sum(size <= MOST_BYTES for size in accumulate(len(block.encode()) + 2 for block in blocks))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    fence, pad = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _name(text: str) -> str:
    return _code(shorten(printable(text), LONGEST_NAME) or " ")


def _prose(text: str) -> str:
    """Our sentences quote users' text anywhere in them, so any word that is not plainly a word becomes code."""

    def keep_or_quote(token: re.Match[str]) -> str:
        if quoted := token["code"] or token["name"]:
            return token["start"] + _code(quoted) + token["stop"]
        return token[0] if _PLAIN_WORD.fullmatch(token["word"]) else _code(token["word"]) + token["end"]

    return _TOKEN.sub(keep_or_quote, shorten(printable(text.strip()), LONGEST_TEXT))


def _table(heading: list[str], alignment: list[str], rows: Iterable[list[str]]) -> str:
    lines = ([cell.replace("|", r"\|") for cell in row] for row in [heading, alignment, *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _checks(report: Report) -> Iterator[str]:
    rows = [
        [_name(model.name), f"{_MARKS[check.verdict]}&nbsp;{check.verdict}", _prose(check.summary)]
        for model, checks in overview.checked_models(report)
        for check in checks
    ]
    if rows:
        yield _table(["Model", "Result", "Check"], [":--"] * 3, rows)


def _comparison(report: Report) -> Iterator[str]:
    if models := report.models():
        rows = [[row.title, *(str(cell or MISSING) for cell in row.cells)] for row in measures.side_by_side(report)]
        rows.append(["Placement", *(_prose(overview.placement_note(model.placement)) for model in models)])
        yield _table(["", *(_name(model.name) for model in models)], [":--"] * (len(models) + 1), rows)
        notes = overview.sample_note(report), overview.method_note(report), _prose(overview.time_note(report))
        yield " ".join(filter(None, notes))


def _breakdown(breakdown: Table) -> Iterator[str]:
    names, rows = breakdown.names, breakdown.rows[:ROWS_SHOWN]
    yield f"### {_prose(breakdown.title)}"
    cells = ([*map(_name, row[:names]), *map(_prose_or_figure, row[names:])] for row in rows)
    yield _table(breakdown.heading, [":--"] * len(breakdown.heading), cells)
    if note := breakdown.note_for(ROWS_SHOWN):
        yield note


def _prose_or_figure(cell: str) -> str:
    return cell if _FIGURES.fullmatch(cell) else _prose(cell)


def _next_steps(report: Report) -> Iterator[str]:
    if report.next_steps:
        yield "### Next"
    for sentence, command in ((step.message, step.command) for step in report.advice()):
        yield _prose(sentence)
        if command:
            yield f"{_fence(command, 3)}sh\n{printable(command)}\n{_fence(command, 3)}"


def _layers(report: Report) -> Iterator[str]:
    rows = [
        [_name(layer.name), _name(layer.op_type), percent(layer.damage, 1), _prose(" ".join(layer.causes))]
        for layer in report.layers[:LAYERS_SHOWN]
    ]
    if rows:
        yield f"### {overview.layers_title(report)}"
        yield _table(["Layer", "Operator", "Share of the error", "Cause"], [":--", ":--", "--:", ":--"], rows)


def _bullets(warnings: list[str]) -> list[str]:
    return ["\n".join(f"- {_prose(warning)}" for warning in warnings)] if warnings else []
