"""What no format may leave out."""

import re
from xml.etree import ElementTree

import pytest
from markupsafe import Markup

from olive_image_eval import codes, facts
from olive_image_eval.gate.result import Report
from olive_image_eval.report.html import render_html
from olive_image_eval.report.junit import render_junit
from olive_image_eval.report.markdown import render_markdown
from olive_image_eval.report.terminal import render_terminal
from tests.report.runs import GPU, SHAPES, build, collapsed, judged, shape

FOR_PEOPLE = {
    "terminal": lambda report: " ".join(render_terminal(report, color=False).split()),
    "markdown": lambda report: render_markdown(report).replace("`", ""),
    "html": lambda report: Markup(render_html(report, None)).striptags(),
}
EVERY_FORMAT = [*FOR_PEOPLE.values(), lambda report: " ".join(ElementTree.fromstring(render_junit(report)).itertext())]


@pytest.mark.parametrize("render", EVERY_FORMAT)
def test_a_flood_of_one_kind_of_warning_hides_no_other_kind(render):
    records = collapsed(warnings=[f"{number} {'猫 ' * 1000}" for number in range(200)])
    records.facts.labels.num_outputs += 1
    records.facts.labels.class_names.append("absent")
    report = judged(records, max_drop="10%")[0]
    others = {each.code: each.message for each in report.findings[200:] if each.severity == "warning"}
    assert others.keys() == {"loss_beyond_chance", "unjudged_classes"}
    text = render(report)
    assert all(message in text for message in others.values())
    assert ("0 猫" in text, "199 猫" in text) == (True, False)


@pytest.mark.parametrize("render", EVERY_FORMAT)
@pytest.mark.parametrize("name", ["pass", "broken reference"])
def test_an_allowed_doubt_is_shown_with_its_code(render, name):
    report = shape(name)[0].model_copy(deep=True)
    doubt = codes.REFERENCE_GUESSES("It does no better than chance.").model_copy(update={"allowed": True})
    report.findings.insert(0, doubt)
    assert re.search(r"allowed\S* It does no better than chance. \[reference_guesses\]", render(report))
    assert ("labels_in_other_order" in render(report)) == (name == "broken reference")


@pytest.mark.parametrize("render", EVERY_FORMAT)
@pytest.mark.parametrize("is_reference_broken", [False, True])
def test_each_doubt_is_shown_with_its_own_code(render, is_reference_broken):
    records = build([(0, 0), (0, 0)], baseline_handicap=0.5)
    records.facts.models[0].preprocess = records.facts.preprocess
    if is_reference_broken:
        records.labels[:] = (records.labels + 7) % 20
    report = judged(records)[0]
    doubts = [each for each in report.findings if each.severity == "error"]
    assert [each.code for each in doubts] == ["baseline_held_back"] * 2 + [
        "labels_in_other_order",
        "reference_guesses",
    ] * is_reference_broken
    text = render(report)
    for doubt in doubts:
        named = text.count(f"{doubt.message} [{doubt.code}]") + text.count(doubt.with_way_out())
        assert named == text.count(doubt.message) > 0
        if render in FOR_PEOPLE.values():
            assert text.count(doubt.message) == sum(each.code == doubt.code for each in doubts)


@pytest.mark.parametrize("name", [name for name in SHAPES if name != "large"])
def test_a_report_that_was_read_back_is_announced_as_before(name):
    """The launcher prints the report.json that the evaluator wrote."""
    report = shape(name)[0]
    read_back = Report.model_validate_json(report.model_dump_json())
    assert render_terminal(read_back, color=False) == render_terminal(report, color=False)
    assert render_markdown(read_back) == render_markdown(report)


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
