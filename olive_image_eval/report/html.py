"""Renders a report as one HTML page, which loads nothing and can be read without its script."""

import hashlib
import re
from base64 import b64encode
from contextlib import suppress
from functools import cache
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from olive_image_eval import __version__, text
from olive_image_eval.gate.result import Report
from olive_image_eval.records import Records
from olive_image_eval.report import charts, measures, overview, provenance, scatter
from olive_image_eval.report.sections import sections

TEMPLATES = Path(__file__).with_name("templates")
LONGEST_TEXT = 4000
LONGEST_CLASS_NAME = 60
_CODE = re.compile(r"(?<![^\s(])`([^`]+)`")
_FLAG = re.compile(r"(?<![^\s(])--[a-z][a-z\d-]{,28}")


def render_html(report: Report, records: Records | None) -> str:
    """Return the page of a report. Without records it has no gallery, and no chart of single images."""
    view, shown = overview.view_of(report) if report.reference else None, sections(report, records, full=True)
    return render_page(
        "report",
        report=report,
        view=view,
        models=report.models(),
        class_name=lambda label: text.shorten(view.class_name(label) if view else "", LONGEST_CLASS_NAME),
        summary=text.summary_with_code(report),
        sections=shown,
        gallery=next((section.body for section in shown if section.kind == "gallery"), None),
    )


def render_page(name: str, folder: Path = TEMPLATES, **values: object) -> str:
    """Render the template `name` of a folder, with its style and script inside it. It may extend `base.html`."""
    files = (TEMPLATES / "base.css", folder / f"{name}.css", folder / f"{name}.js")
    base, style, script = (file.read_text(encoding="utf-8") for file in files)
    template = _environment(folder).get_template(f"{name}.html")
    return template.render(
        style=Markup(base + style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **values,
    )


def _as_shown(value: object) -> object:
    """Shorten a text and spell its hidden characters out. Jinja calls this on every value, and then escapes it."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return text.visible(text.shorten(str(value), LONGEST_TEXT)) if is_text else value


def _unbroken_flags(words: str) -> Markup:
    """Escape a text, and keep a browser from breaking a line inside a flag. A command must run, so nothing is cut."""
    return Markup(_FLAG.sub(r'<span class="flag">\g<0></span>', str(escape(text.visible(words)))))


def _prose(sentence: str) -> Markup:
    """Escape a sentence, and set what stands between backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(_unbroken_flags(text.shorten(sentence, LONGEST_TEXT)))))


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates between runs, in a temporary folder that Jinja uses only if it is this user's alone."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # On a full disk, the next run compiles the template again.
            super().dump_bytecode(bucket)


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        finalize=_as_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Jinja notices an edited template, but no change of its own or of these settings. So the name has both versions.
    with suppress(OSError, RuntimeError):  # There is no temporary folder, or another user could write to it.
        environment.bytecode_cache = _CompiledTemplates(pattern=f"{__version__}-{jinja2.__version__}-%s.cache")
    environment.globals.update(
        charts=charts, measures=measures, overview=overview, provenance=provenance, scatter=scatter
    )
    environment.filters.update(
        {each.__name__: each for each in (text.counted, text.percent, text.quantity, text.shorten)}
    )
    environment.filters.update(grouped="{:,}".format, prose=_prose, unbroken_flags=_unbroken_flags)
    return environment
