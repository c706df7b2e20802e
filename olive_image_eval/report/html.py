"""The report as one page that loads nothing, and can be read without its script."""

import hashlib
import re
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from olive_image_eval import text
from olive_image_eval.gate.result import Report
from olive_image_eval.records import Records
from olive_image_eval.report import breakdowns, charts, measures, overview, provenance, scatter
from olive_image_eval.report.classes import class_table
from olive_image_eval.report.gallery import gallery

TEMPLATES = Path(__file__).with_name("templates")
LONGEST_TEXT = 4000
LONGEST_CLASS_NAME = 60
_CODE = re.compile(r"(?<![^\s(])`([^`]+)`")
_FLAG = re.compile(r"(?<![^\s(])--[a-z][a-z\d-]{,28}")


def render_html(report: Report, records: Records | None) -> str:
    """Return the page of a report. Without records it has no gallery, and no chart of single images."""
    view = overview.view_of(report) if report.reference else None
    return render_page(
        "report",
        report=report,
        view=view,
        models=report.models(),
        class_name=lambda label: text.shorten(view.class_name(label) if view else "", LONGEST_CLASS_NAME),
        classes=class_table(report),
        task_charts=list(view.charts(report, records)) if view else [],
        gallery=gallery(records) if records else None,
    )


def render_page(name: str, folder: Path = TEMPLATES, **values: object) -> str:
    """Render the template `name` of a folder, with its style and script inside it. It may extend `base.html`."""
    files = (TEMPLATES / "base.css", folder / f"{name}.css", folder / f"{name}.js")
    base, style, script = (file.read_text(encoding="utf-8") for file in files)
    own = _ENVIRONMENT if folder == TEMPLATES else _ENVIRONMENT.overlay(loader=FileSystemLoader([folder, TEMPLATES]))
    return own.get_template(f"{name}.html").render(
        style=Markup(base + style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **values,
    )


def _as_shown(value: object) -> object:
    """Every value passes through here, and is then escaped unless it is markup of our own."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return text.visible(text.shorten(str(value), LONGEST_TEXT)) if is_text else value


def _unbroken_flags(words: str) -> Markup:
    """A browser would break a line between the dashes of a flag and its name. Nothing is cut: a command must run."""
    return Markup(_FLAG.sub(r'<span class="flag">\g<0></span>', str(escape(text.visible(words)))))


def _prose(sentence: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", str(_unbroken_flags(text.shorten(sentence, LONGEST_TEXT)))))


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    finalize=_as_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals |= {
    "breakdowns": breakdowns,
    "charts": charts,
    "measures": measures,
    "overview": overview,
    "provenance": provenance,
    "scatter": scatter,
}
_ENVIRONMENT.filters |= {
    "counted": text.counted,
    "grouped": "{:,}".format,
    "percent": text.percent,
    "prose": _prose,
    "quantity": text.quantity,
    "shorten": text.shorten,
    "unbroken_flags": _unbroken_flags,
}
