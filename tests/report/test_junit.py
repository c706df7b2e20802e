import pytest
from junitparser import JUnitXml

from olive_image_eval.report.junit import render_junit
from olive_image_eval.text import printable
from tests.report.runs import COMMAND, HOSTILE, SHAPES, build, hostile, judged, shape


def parsed(report):
    return JUnitXml.fromstring(render_junit(report).encode())


def outcomes(report):
    cases = [case for suite in parsed(report) for case in suite]
    return {(case.classname, case.name): [type(result).__name__ for result in case.result] for case in cases}


@pytest.mark.parametrize("name", SHAPES)
def test_it_is_green_exactly_when_the_exit_code_is_0(name):
    report = shape(name)[0]
    xml = parsed(report)
    stated = xml.tests, xml.failures, xml.errors, xml.skipped
    xml.update_statistics()
    assert stated == (xml.tests, xml.failures, xml.errors, xml.skipped)
    assert xml.tests > 0
    assert (xml.failures + xml.errors == 0) == (report.exit_code == 0)


def test_a_case_for_each_limit_and_candidate():
    assert outcomes(judged(build([(2, 3), (60, 2)]), max_size_mb=20)[0]) == {
        ("int8", "max_drop"): [],
        ("int8", "max_size_mb"): [],
        ("int8-2", "max_drop"): ["Failure"],
        ("int8-2", "max_size_mb"): [],
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("inconclusive", {("int8", "max_drop"): ["Failure"]}),
        ("allowed", {("int8", "max_drop"): ["Skipped"]}),
        ("evaluate gated", {("float", "min_accuracy"): ["Failure"]}),
        ("part", {("olive-image-eval", "verdict"): ["Skipped"]}),
        ("error", {("olive-image-eval", "verdict"): ["Error"]}),
        ("broken reference", {("olive-image-eval", "verdict"): ["Error"], ("int8", "max_drop"): []}),
    ],
)
def test_outcomes(name, expected):
    assert outcomes(shape(name)[0]) == expected


def test_an_allowed_doubt_is_not_blamed_for_another_candidates_failure():
    report = judged(build([(14, 7), (60, 2)]), on_inconclusive="allow")[0]
    assert list(outcomes(report).values()) == [["Skipped"], ["Failure"]]


def test_an_exit_code_that_no_check_explains_is_an_error():
    assert parsed(shape("pass")[0].model_copy(update={"exit_code": 3})).errors == 1


def test_a_failure_says_what_was_found_and_what_to_try():
    [[case]] = parsed(shape("fail")[0])
    assert case.result[0].message.startswith("Fail: Top-1 drop is 11.60 points (9.33 to 14.24)")
    assert COMMAND in case.result[0].text.splitlines()


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(text):
    assert [suite.name for suite in parsed(hostile(text)[0])] == [printable(text + name) for name in ("int8", "int8-2")]
