import re

import pytest
from markdown_it import MarkdownIt

from olive_image_eval.report.markdown import render_markdown
from olive_image_eval.text import printable
from tests.report.runs import COMMAND, HOSTILE, SHAPES, build, hostile, judged, shape


def parsed(report):
    return MarkdownIt().enable(["table", "strikethrough"]).parse(render_markdown(report))


def spans(report):
    return [span for block in parsed(report) for span in block.children or []]


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_starts_with_its_verdict_and_has_every_check(name):
    report = shape(name)[0]
    assert render_markdown(report).splitlines()[0].endswith(f": {report.verdict or 'no verdict'}")
    text = "".join(span.content for span in spans(report))
    assert report.summary in text
    for check in (check for model in report.candidates for check in model.checks):
        assert (check.summary in text) == (report.verdict != "error")


def test_the_models_stand_side_by_side():
    text = render_markdown(shape("inconclusive")[0])
    assert "| Top-1 | 80.00% | 78.60% |" in text
    assert "| Top-1 drop, points | - | 1.40 (-0.11 to 3.05) |" in text
    assert "simulator" in render_markdown(shape("simulator")[0])


def test_a_quoted_name_is_one_code_span():
    report = judged(build(warnings=["It lacks 2 classes ('tiger shark', 'electric ray')."]))[0]
    assert "It lacks 2 classes (`'tiger shark'`, `'electric ray'`)." in render_markdown(report)


def test_a_command_is_a_code_block():
    assert [block.content for block in parsed(shape("fail")[0]) if block.type == "fence"] == [COMMAND + "\n"]


@pytest.mark.parametrize("text", [*HOSTILE, "# title", "--- | ---", "```", "`", "a`b `c`d", "\\", "x-GH-1", "[^1]: a"])
def test_users_text_stays_text(text):
    report = hostile(text)[0]
    assert [block.type for block in parsed(report)] == [block.type for block in parsed(hostile("plain")[0])]
    assert {span.type for span in spans(report)} == {"text", "code_inline"}
    # A host makes mentions, references, links, emoji and mathematics out of what is not code.
    outside_code = " ".join(span.content for span in spans(report) if span.type == "text")
    assert not re.search(r"[@#$<`]|://|www\.|GH-\d|:\w+:", outside_code)
    if len(printable(text)) <= 80:
        assert printable(text) in [span.content for span in spans(report)]


def test_the_size_fits_a_pull_request_comment():
    report = judged(build(warnings=["猫" * 100_000] * 500))[0]
    text = render_markdown(report)
    assert len(text.encode()) < 65_536
    assert "Top-1 drop is 1.40 points" in text
    assert text.endswith("The rest is in `report.html`.\n")
