"""Where a workflow's preprocessing comes from, and what its published model says of itself."""

from pathlib import Path

import pytest

from olive_image_eval import compare
from olive_image_eval.api.output import read_report
from olive_image_eval.findings import DoubtError
from olive_image_eval.plugin import image_dataset, image_pre_process
from olive_image_eval.runners.onnx.metadata import PREPROCESS, write_metadata
from olive_image_eval.runners.onnx.model_file import inspect_model
from tests.plugin.workflows import PUBLISHED, REPORT, initialised, olive_run
from tests.scripted import save_image

OPS = "decode|value_range(0, 1)"
NAMES = tuple("0123456789")


def test_the_published_model_carries_the_settings_of_this_run_alone(onnx_workflow, gate, float_model):
    original = Path(float_model).read_bytes()
    gate["labels"] = list(NAMES)
    assert olive_run(onnx_workflow) == 0
    model = inspect_model(PUBLISHED)
    assert (model.preprocess, model.class_names, model.sha256) == (OPS, NAMES, read_report(REPORT).run.models[1].sha256)
    again = compare(float_model, PUBLISHED, data=gate["data"], split="test", max_drop="5%", no_latency=True)
    assert again.verdict == "pass"
    del gate["labels"]
    assert olive_run(onnx_workflow) == 0
    assert (inspect_model(PUBLISHED).class_names, Path(float_model).read_bytes()) == (None, original)


def test_a_workflow_without_preprocessing_stops_before_its_passes(workflow, gate):
    del gate["preprocess"]
    assert olive_run(workflow) == 2
    assert "Top-1 accuracy on" in read_report(REPORT).summary
    assert not list(Path().glob(".olive-cache/*/runs/*"))


def test_an_input_model_with_metadata_needs_no_preprocess(onnx_workflow, gate, float_model):
    del gate["preprocess"]
    assert olive_run(onnx_workflow) == 2
    write_metadata(Path(float_model), {PREPROCESS: OPS})
    assert olive_run(onnx_workflow) == 0
    assert initialised(float_model, gate["data"], split="test")["evaluators"]["gate"]["preprocess"] == OPS


def test_image_pre_process_stops_on_doubts_about_the_data():
    for serial, folder in enumerate(["0/train", "0/test", "1/train", "1/test"]):
        save_image(Path("set", folder, "a.png"), (0, 0, 0), serial)
    with pytest.raises(DoubtError, match=r'"allow": \["training_images"\]'):
        image_pre_process(image_dataset("set"), preprocess=OPS)
    assert len(image_pre_process(image_dataset("set"), preprocess=OPS, allow=["training_images"])) == 4
    assert len(image_pre_process(image_dataset("set"), preprocess=OPS, ignore_labels=True)) == 4
    assert len(image_pre_process(image_dataset("set", split="all"), preprocess=OPS)) == 4
