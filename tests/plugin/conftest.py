import json
from pathlib import Path

import pytest
from olive.workflows import run as run_olive

from tests.plugin.workflows import initialised


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def workflow():
    return initialised()


@pytest.fixture
def gate(workflow):
    return workflow["evaluators"]["gate"]


@pytest.fixture
def float_model(workflow):
    """The demo's network as a float ONNX file. It removes workflow.json, so that `init` can write another."""
    export = {"input_model": workflow["input_model"], "passes": {"convert": workflow["passes"]["convert"]}}
    run_olive(json.loads(json.dumps({**export, "output_dir": "export"})))
    Path("workflow.json").unlink()
    return "export/model.onnx"


@pytest.fixture
def onnx_workflow(workflow, float_model):
    """The demo's workflow, starting from the export. Olive's cache is kept between its runs."""
    del workflow["passes"]["convert"]
    workflow["input_model"] = {"type": "ONNXModel", "model_path": float_model}
    return workflow
