"""The sections of a report: what the terminal, Markdown and the page show below the verdict, before any markup."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from olive_image_eval.facts import CPU
from olive_image_eval.findings import Finding
from olive_image_eval.gate.result import ModelResult, Report
from olive_image_eval.records import Records
from olive_image_eval.report import breakdowns, charts, overview, scatter
from olive_image_eval.report.classes import class_table
from olive_image_eval.report.gallery import gallery
from olive_image_eval.report.measures import side_by_side
from olive_image_eval.report.trials import explain_choice, trial_table
from olive_image_eval.text import counted, percent, stopping_doubt, with_code


@dataclass(frozen=True)
class ListItem:
    """One entry of a list, such as a check, a warning or a next step."""

    text: str
    tag: str = ""
    """A word or a figure of ours that stands before the text, such as a check's verdict."""
    details: Sequence[str] = ()
    """Further sentences, each of which gets a line of its own."""
    command: str | None = None
    """A command to paste, which no format may wrap or shorten."""


@dataclass(frozen=True)
class Section:
    """A titled part of a report. Its title and its body can hold users' text, which the renderer must escape."""

    kind: str
    """The page renders it with the template of this name or, if there is none, as a list."""
    title: str
    body: object
    """A list of `ListItem`, a `Table` or a `Comparison`. In a section that only the page has, it is whatever that
    section's template draws. A section whose body is empty is left out."""
    note: str = ""
    model: ModelResult | None = None
    """The model that the section is about, if it is about only one."""


def sections(report: Report, records: Records | None = None, *, full: bool = False) -> list[Section]:
    """Return the sections that have something to show, those that the reader needs most first.

    With `full` they are the page's, whose gallery and charts of single images need the `records`. Otherwise they are
    the brief ones of the terminal and Markdown.
    """
    command = [ListItem("", command=report.command)] if full and report.command and not report.run else []
    found = [
        Section("command", "The command", command),
        *_checks(report),
        Section("doubts", "Doubts about the set-up", doubts(report)),
        Section("next", "What to do next", [_step(each, full=full) for each in report.advice()]),
        Section("warnings", "Warnings", warnings(report, most=100 if full else 20)),
        _layers(report, most=12 if full else 5),
        *(_figures(report, records, full=full) if report.reference else ()),
        Section("run", "About this run", report.run if full else None),
    ]
    return [section for section in found if section.body]


def doubts(report: Report) -> list[ListItem]:
    """Return the doubts about the set-up with their codes, apart from the one that the summary states."""
    stated = stopping_doubt(report)
    return [
        ListItem(
            with_code(f"{doubt.subject}: {doubt.message}" if doubt.subject else doubt.message, doubt),
            "allowed" if doubt.allowed else "error",
        )
        for doubt in report.findings
        if doubt.severity == "error" and doubt is not stated and report.run
    ]


def warnings(report: Report, most: int = 20) -> list[ListItem]:
    """Return the warnings, at most `most` for each code and model, so that a flood of one kind hides no other."""
    seen: Counter[tuple[str, str | None]] = Counter()
    items = []
    for warning in (each for each in report.findings if each.severity == "warning"):
        seen[warning.code, warning.subject] += 1
        if seen[warning.code, warning.subject] <= most:
            items.append(ListItem(warning.message))
    more = seen.total() - len(items)
    return [*items, ListItem(f"{more:,} more are in report.json.")] if more else items


def _step(step: Finding, *, full: bool) -> ListItem:
    """Return a next step. On the page, the step that asks for labels names no path, as the folder may have moved."""
    if not full or "command_in_folder" not in step.details:
        return ListItem(step.message, command=step.command)
    return ListItem(
        f"Label {counted(step.details['images'], 'changed image')} in label.html, and save its file over the "
        "to-label.csv beside this page, or fill in that file yourself. Then run this in the folder that holds them:",
        command=step.details["command_in_folder"],
    )


def _checks(report: Report) -> Iterator[Section]:
    """Yield the checks of each model, unless it is in doubt: a limit that was kept then means nothing."""
    for model in report.gated():
        if model.verdict != "error":
            title = f"{model.name}: {model.verdict}" if report.candidates[1:] else "Checks"
            yield Section("checks", title, [ListItem(each.summary, each.verdict) for each in model.checks], model=model)


def _layers(report: Report, most: int) -> Section:
    title = "Layers to blame" if report.verdict == "fail" else "Layers by share of the output error"
    items = [ListItem(f"{each.name} ({each.op_type})", percent(each.damage, 1), each.causes) for each in report.layers]
    return Section("layers", title, items[:most])


def _figures(report: Report, records: Records | None, *, full: bool) -> Iterator[Section]:
    """Yield the sections with the models' figures: the side-by-side table, and then the details."""
    view, title = overview.view_of(report), "Side by side" if report.candidates else "Results"
    is_terse = report.verdict == "pass" and not full
    note = f"{overview.sample_note(report, always=not is_terse)} {overview.method_note(report)}".strip()
    yield Section("models", title, side_by_side(report, detailed=full), note)
    if full:
        yield from (Section("chart", chart.title, chart) for chart in view.charts(report, records))
        histograms, plots = charts.latency_histograms(report), scatter.trade_offs(report)
        title = "Size" if not histograms else "Speed and size" if plots else "Speed"
        yield Section("speed", title, (histograms or plots) and (histograms, plots))
    elif any(model.placement.provider != CPU or not model.placement.observed for model in report.models()):
        items = [ListItem(f"{model.name}: {overview.placement_note(model.placement)}") for model in report.models()]
        yield Section("placement", "Placement", items, overview.time_note(report))
    yield Section("trials", "Trials", trial_table(report), explain_choice(report))
    # The worst classes of a model that passed are noise, and beside a doubt these figures would mislead.
    if full or report.verdict != "error":
        of_task = () if is_terse else view.tables(report, brief=not full)
        yield from (Section("table", each.title, each) for each in (*of_task, *breakdowns.slices(report)) if each)
    if full:
        yield Section("classes", "Classes", class_table(report))
        yield Section("gallery", "Images", records and gallery(report, records))
