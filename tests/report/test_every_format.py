"""What no format may leave out."""

from xml.etree import ElementTree

import pytest

from olive_image_eval import facts
from olive_image_eval.report.html import render_html
from olive_image_eval.report.junit import render_junit
from olive_image_eval.report.markdown import render_markdown
from olive_image_eval.report.terminal import render_terminal
from tests.report.runs import GPU, build, collapsed, judged, shape

FOR_PEOPLE = {
    "terminal": lambda report: " ".join(render_terminal(report, color=False).split()),
    "markdown": lambda report: render_markdown(report).replace("`", ""),
    "html": lambda report: render_html(report, None),
}


@pytest.mark.parametrize("render", [*FOR_PEOPLE.values(), render_junit])
def test_the_warnings_of_the_gate_survive_a_flood_of_others(render):
    records = collapsed(warnings=[f"{number} {'x ' * 2000}" for number in range(200)])
    records.facts.labels.num_outputs += 1
    records.facts.labels.class_names.append("absent")
    text = render(judged(records, max_drop="0.1")[0])
    assert all(words in text for words in ("lost beyond chance in the class", "Never judged", "a loss of 10 points"))
    assert "199 x" not in text


@pytest.mark.parametrize("render", FOR_PEOPLE.values())
def test_the_hardware_and_the_time_are_named(render):
    placement = GPU.model_copy(update={"hardware": {"name": "Some GPU", "driver": "580.1"}})
    text = render(judged(build(placement=placement, seconds={"decoding": 12.34, "model int8": 2}))[0])
    assert "Some GPU, driver 580.1" in text
    assert "decoding 12.3 s, int8 2.0 s" in text


@pytest.mark.parametrize("render", FOR_PEOPLE.values())
def test_a_model_that_ran_elsewhere_claims_no_device(render):
    records = build(placement=facts.Placement(provider="", device="", nodes={}, observed=False), timed=False)
    records.facts.models[1].size_bytes = None
    text = render(judged(records)[0])
    assert "ran elsewhere" in text
    assert "0 nodes" not in text


@pytest.mark.parametrize("render", FOR_PEOPLE.values())
def test_a_doubt_about_one_candidate_hides_its_kept_limits_but_not_the_others(render):
    records = build([(2, 3), (60, 2)], baseline_handicap=0.5)
    records.facts.models[0].preprocess = records.facts.preprocess
    report = judged(records)[0]
    doubted, failed = report.candidates
    assert (doubted.verdict, failed.verdict) == ("error", "fail")
    assert doubted.checks[0].summary not in render(report)
    assert failed.checks[0].summary in render(report)
    case = ElementTree.fromstring(render_junit(report)).find(".//testcase[@name='set_up']")
    assert case.find("error") is not None


def test_junit_is_green_where_a_candidate_is_picked_beside_one_that_fails():
    report = shape("picked")[0]
    assert (report.exit_code, report.candidates[1].verdict) == (0, "fail")
    counts = ElementTree.fromstring(render_junit(report)).attrib
    assert (counts["failures"], counts["errors"]) == ("0", "0")
    assert counts["skipped"] != "0"


def test_two_checks_of_one_limit_are_two_cases():
    cases = ElementTree.fromstring(render_junit(shape("multilabel")[0])).iter("testcase")
    assert {"max_drop map", "max_drop f1"} <= {case.get("name") for case in cases}
