"""Rules of the architecture that import-linter cannot check."""

import ast
from pathlib import Path

import olive_image_eval
from olive_image_eval.api.gate import gate
from olive_image_eval.options.limits import Limits
from olive_image_eval.tasks import TASKS
from tests.report.runs import of_task

PACKAGE = Path(olive_image_eval.__file__).parent
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}


def test_no_code_outside_the_tasks_compares_with_the_name_of_a_task():
    found = [
        f"{path}:{node.lineno}"
        for path, tree in TREES.items()
        if path.parts[0] not in ("tasks", "data")  # Arrow has a type that is called binary.
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.Dict)
        and any(isinstance(each, ast.Constant) and each.value in TASKS for each in ast.walk(node))
    ]
    assert found == []


def test_the_gate_changes_none_of_its_inputs():
    records = of_task("binary")
    before = records.facts.model_dump(), [each.tobytes() for each in records.predictions]
    report = gate(records, Limits.parse({"threshold": 0.9, "max_drop": "3%"}))
    assert report.run.limits == {"threshold": 0.9, "max_drop": "3%"}
    assert (records.facts.model_dump(), [each.tobytes() for each in records.predictions]) == before
