import re

import pytest
from rich.cells import cell_len

from olive_image_eval.gate.result import error_report
from olive_image_eval.report.sections import sections
from olive_image_eval.report.terminal import render_terminal
from tests.report.runs import COMMAND, HOSTILE, SHAPES, build, hostile, judged, shape


def shown(name):
    return render_terminal(shape(name)[0], color=False)


def squeezed(name):
    return " ".join(shown(name).split())


def too_wide(text):
    """A colon that would start a CI command is spelled out after the wrapping, and so may stick out."""
    lines = text.replace(r"\x3a", ":").splitlines()
    return [line for line in lines if cell_len(line) > 80 and not line.startswith("    olive-image-eval ")]


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_starts_with_its_verdict_and_fits_80_ascii_columns(name):
    report, text = shape(name)[0], shown(name)
    assert text.startswith((report.verdict or "no verdict").upper())
    assert report.summary in squeezed(name)
    assert text.isascii()
    assert not too_wide(text)
    assert "None" not in text


def test_the_models_stand_side_by_side():
    text = squeezed("inconclusive")
    assert "float int8 Top-1 80.00% 78.60%" in text
    assert "Top-1 drop, points - 1.40 (-0.11 to 3.05) Lost / gained - 14 / 7 Agreement - 95.80%" in text
    assert "Size 46.7 MB 11.8 MB" in text


def test_a_plain_pass_is_the_verdict_the_check_and_one_table():
    report = judged(build([(2, 3)], seconds={"decoding": 12.0}))[0]
    assert [section.kind for section in sections(report)] == ["checks", "models"]
    assert len(render_terminal(report, color=False).splitlines()) <= 17


def test_the_next_step_comes_last():
    assert shown("collapsed").splitlines()[-1].strip() == COMMAND


def test_latency_stays_above_size_where_only_the_reference_was_timed():
    assert "Latency 20.1 ms - Size" in squeezed("simulator")


def test_many_candidates_continue_in_further_tables():
    text = squeezed("several")
    assert all(
        text.count(f" {changes} ") == 1 for changes in ("2 / 3", "14 / 7", "60 / 2", "300 / 0", "9 / 9", "1 / 0")
    )
    assert "int8-3: fail" in text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("simulator", "47 of 49 nodes on QNN (NPU simulator); left to the CPU: 1 QuantizeLinear"),
        ("cross-device", "Cross-device speed-up - 1.80x"),
        ("no labels", "500 images, none with a label."),
        ("skipped", "300 more skipped"),
        ("point", "Limits were held against the estimates alone."),
        ("anytime", "valid under early stopping"),
        ("evaluate", "Top-1 80.00% (76.90 to 82.78)"),
        ("sliced", "night (fails) int8 100 100.0% -> 40.0% 60.00 ("),
        ("collapsed", "Worst classes Class Images Recall Precision class 3 "),
        ("predict", "Predictions Class Images Share class "),
        ("picked", "one-sided 97.5% bounds"),
        ("to label", "The models differ on 21; 21 still without a label."),
        ("to label", "Top-1 drop, points - -4.20 to 4.20 (-5.94 to 5.94) Lost / gained - 0 / 0 (so far)"),
        ("tuned", "int8 -0.20 99.0% 11.0 11.8 published minmax (31.00) (60.0%) 9.00 11.8 dropped"),
        ("binary", "AUC drop, points"),
        ("multilabel", "Worst labels Label Images F1 Recall class "),
        ("embedding", "Mean cosine - 0."),
        ("explained", "62.0% /layer1/conv1/Conv (Conv) Its channels are very unequal"),
    ],
)
def test_what_is_special_about_a_run_is_said(name, words):
    assert words in squeezed(name)


def test_a_command_is_never_wrapped():
    assert f"\n    {COMMAND}\n" in shown("fail")


def test_color_adds_nothing_but_color():
    colored = render_terminal(shape("fail")[0], color=True)
    assert colored.startswith("\x1b[1;31mFAIL")
    assert re.sub(r"\x1b\[[\d;]+m", "", colored) == shown("fail")


def test_nothing_passes_beside_a_broken_reference():
    assert "pass" not in shown("broken reference")


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(text):
    output = render_terminal(hostile(text)[0], color=False)
    assert not too_wide(output)
    assert all(line.isprintable() for line in output.split("\n"))
    assert not re.search(r"^\s*::|##\w*\[", output, re.MULTILINE)


def test_wrapping_never_brings_a_ci_command_to_the_start_of_a_line():
    for length in range(60, 160):
        for gap in ("", " "):
            output = render_terminal(error_report(f"{'x' * length}{gap}::error::{'y' * 90}"), color=False)
            assert not re.search(r"^\s*::", output, re.MULTILINE)
            assert not too_wide(output)
