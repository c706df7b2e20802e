"""Rules of the architecture that import-linter cannot check."""

import ast
from collections import Counter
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


def test_no_code_outside_the_runners_asks_for_the_kind_of_a_model():
    classes = [node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    kinds = {node.name for node in classes if "Model" in map(ast.unparse, node.bases)} | {"ModelFile"}
    assert {"OnnxModel", "PythonModel", "StoredRun", "PrecomputedOutputs", "RawFolder"} < kinds
    found = [
        f"{path}:{node.lineno}"
        for path, tree in TREES.items()
        if path.parts[0] != "runners"
        for node in ast.walk(tree)
        if isinstance(node, ast.MatchClass | ast.Compare)
        or (isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"))
        if any(isinstance(each, ast.Name) and each.id in kinds for each in ast.walk(node))
    ]
    assert found == []


def test_no_class_name_is_defined_twice():
    names = Counter(
        node.name
        for path, tree in TREES.items()
        if path.parts[0] in ("api", "engine", "facts.py", "kit", "options", "plugin", "runners")
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_the_gate_changes_none_of_its_inputs():
    records = of_task("binary")
    before = records.facts.model_dump(), [each.tobytes() for each in records.predictions]
    report = gate(records, Limits.parse({"threshold": 0.9, "max_drop": "3%"}))
    assert report.run.limits == {"threshold": 0.9, "max_drop": "3%"}
    assert (records.facts.model_dump(), [each.tobytes() for each in records.predictions]) == before
