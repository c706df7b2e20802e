"""Renders a report as JUnit XML, with a suite for each gated model and a case for each of its checks."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from olive_image_eval.gate.metric import Check
from olive_image_eval.gate.result import ModelResult, Report
from olive_image_eval.report import overview
from olive_image_eval.report.sections import doubts, warnings
from olive_image_eval.text import printable, summary_with_code, with_code

TOOL = "olive-image-eval"
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: Report) -> str:
    """Return the XML. It has a failure or an error exactly when the report's exit code is not 0."""
    root = Element("testsuites", name=TOOL)
    root.extend([_model_suite(model, report) for model in report.models() if model.checks])
    if report.verdict == "error" or (report.exit_code and root.find(".//failure") is None):
        root.insert(0, _run_suite("error", report))
    elif not len(root):
        # Some CI systems take a file without cases for a broken one.
        root.append(_run_suite("skipped", report))
    for element in [root, *root]:
        element.attrib |= {count: str(len(element.findall(f".//{tag}"))) for count, tag in _COUNTS.items()}
    if lines := [f"Doubt ({each.tag}): {each.text}" for each in doubts(report)] + [
        each.text for each in warnings(report)
    ]:
        SubElement(root[0], "system-err").text = "\n".join(map(printable, lines))
    ElementTree.indent(root)
    # Character references keep the file right in whatever encoding it is saved.
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "us-ascii").decode()}\n'


def _run_suite(outcome: str, report: Report) -> Element:
    suite = Element("testsuite", name=TOOL)
    case = SubElement(suite, "testcase", classname=TOOL, name="verdict", time="0")
    _add_outcome(case, outcome, summary_with_code(report), report)
    return suite


def _model_suite(model: ModelResult, report: Report) -> Element:
    name = printable(model.name)
    suite = Element("testsuite", name=name)
    own = (each for each in report.findings if each.severity == "error" and each.subject == model.name)
    doubt = next((each for each in own if not each.allowed), None)
    for check in model.checks:
        summary = with_code(check.summary, doubt if check.verdict == "error" else None)
        case = SubElement(
            suite,
            "testcase",
            classname=name,
            name=printable(f"{check.name} {check.subject}") if _is_one_of_several(check) else check.name,
            time="0",
        )
        if check.verdict != "pass":
            blocked = "error" if check.verdict == "error" else "failure"
            outcome = "skipped" if _is_let_through(check, report) else blocked
            _add_outcome(case, outcome, f"{check.verdict.capitalize()}: {summary}", report)
        context = f"{overview.sample_note(report)} {overview.placement_note(model.placement)}."
        SubElement(case, "system-out").text = printable(f"{summary} {context}")
    return suite


def _is_one_of_several(check: Check) -> bool:
    """Return whether a check needs its subject to be told from others of the same name.

    The subject of any other check is the worst class or slice, which would rename the case from run to run.
    """
    return check.subject is not None and check.name in ("min_recall", "max_drop")


def _is_let_through(check: Check, report: Report) -> bool:
    """Return whether a check that did not pass blocks nothing, as when `--pick` chose another candidate."""
    allowed = check.verdict == "inconclusive" and report.limits.get("on_inconclusive") == "allow"
    return allowed or report.exit_code == 0


def _add_outcome(case: Element, outcome: str, message: str, report: Report) -> None:
    lines = [message, *(part for step in report.advice() for part in (step.message, step.command) if part)]
    SubElement(case, outcome, message=printable(message)).text = "\n".join(map(printable, lines))
