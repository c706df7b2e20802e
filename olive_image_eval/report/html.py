"""The report as one page that loads nothing, and can be read without its script."""

import hashlib
import re
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from olive_image_eval.judge.result import Report
from olive_image_eval.records import Records
from olive_image_eval.report import charts, losses, overview, provenance, text

TEMPLATES = Path(__file__).with_name("templates")
LONGEST_TEXT = 4000
LONGEST_CLASS_NAME = 60
_CODE = re.compile(r"(?<![^\s(])`([^`]+)`")
_FLAG = re.compile(r"(?<![^\s(])--[a-z][a-z\d-]{,28}")


def render_html(report: Report, records: Records | None) -> str:
    style, script = ((TEMPLATES / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    names = report.run.labels.class_names if report.run else []

    def class_name(label: int) -> str:
        return text.shorten(names[label], LONGEST_CLASS_NAME) if label < len(names) else str(label)

    return _ENVIRONMENT.get_template("page.html").render(
        report=report,
        models=overview.all_models(report),
        class_name=class_name,
        classes=losses.class_table(report),
        gallery=losses.gallery(records) if records else None,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _as_shown(value: object) -> object:
    """Every value passes through here, and is then escaped unless it is markup of our own."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return text.visible(text.shorten(str(value), LONGEST_TEXT)) if is_text else value


def _unbroken_flags(words: str) -> Markup:
    """A browser would break a line between the dashes of a flag and its name."""
    return Markup(_FLAG.sub(r'<span class="flag">\g<0></span>', str(escape(_as_shown(words)))))


def _prose(sentence: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", str(_unbroken_flags(sentence))))


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    finalize=_as_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals |= {"charts": charts, "overview": overview, "provenance": provenance}
_ENVIRONMENT.filters |= {
    "counted": text.counted,
    "grouped": "{:,}".format,
    "percent": text.percent,
    "prose": _prose,
    "quantity": text.quantity,
    "shorten": text.shorten,
    "unbroken_flags": _unbroken_flags,
}
