"""What we rely on in Olive for providers, and in the release after 0.13."""

import contextvars
import json
import threading

import numpy as np
import olive.cache
import onnx
import pytest
from olive.hardware.constants import DEVICE_TO_EXECUTION_PROVIDERS
from onnx import TensorProto, helper
from PIL import Image

from olive_image_eval.plugin import run_workflow
from olive_image_eval.plugin.olive_internals import OliveRun, as_written
from olive_image_eval.workflow.draft import write_files
from olive_image_eval.workflow.targets import TARGETS
from olive_image_eval.workflow.template import draft_workflow
from tests.providers.environments import on_x86_linux, read_report
from tests.runners.onnx import models


@pytest.fixture(autouse=True)
def _no_run(monkeypatch):
    monkeypatch.setenv("OLIVE_CACHE_DIR", "")  # So that what Olive sets is undone.
    monkeypatch.delenv("OLIVE_CACHE_DIR")


@pytest.mark.parametrize("name", TARGETS)
def test_olive_knows_each_targets_provider_on_its_device(name):
    assert TARGETS[name].provider in DEVICE_TO_EXECUTION_PROVIDERS[TARGETS[name].device]


def test_each_build_finds_its_own_run(tmp_path, monkeypatch):
    """Olive's main branch, which no package holds, stood in for: a thread and a context variable for each build."""
    folder = contextvars.ContextVar("any name", default=None)
    from_context = classmethod(lambda cls: cls({"cache_dir": str(folder.get())}))
    monkeypatch.setattr(olive.cache, "_ANY_NAME", folder, raising=False)
    monkeypatch.setattr(olive.cache.OliveCache, "from_cache_env", from_context)
    found = {}

    def build(name):
        olive.cache.OliveCache({"cache_dir": str(tmp_path / name)}).cache_olive_config({"build": name})
        folder.set(tmp_path / name)
        found[name] = OliveRun.current().config["build"]

    threads = [threading.Thread(target=build, args=[name]) for name in ("first", "second")]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert found == {"first": "first", "second": "second"}
    assert OliveRun.current() is None


def test_names_that_olive_took_for_folders_are_restored_in_lists_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OLIVE_CACHE_DIR", str(tmp_path))
    written = {"split": "test", "slice_by": ["camera", "site"]}
    (tmp_path / "olive_config.json").write_text(json.dumps({"evaluator": written}))
    assert as_written({"split": str(tmp_path / "test"), "slice_by": [str(tmp_path / "camera"), "site"]}) == written


@on_x86_linux
@pytest.mark.parametrize("fixed_first", [False, True])
def test_a_model_with_metadata_and_erf_runs_whole_on_qnn(tmp_path, monkeypatch, fixed_first):
    pytest.importorskip("onnxruntime_qnn", reason="needs the qnn extra")
    monkeypatch.chdir(tmp_path)
    steps = [("Conv", "x w", "conv"), ("Div", "conv root", "scaled"), ("Erf", "scaled", "erf")]
    steps += [("Add", "erf one", "sum"), ("Mul", "conv sum", "twice"), ("Mul", "twice half", "gelu")]
    steps += [("GlobalAveragePool", "gelu", "pooled"), ("Flatten", "pooled", "y")]
    nodes = [helper.make_node(op, inputs.split(), [output]) for op, inputs, output in steps]
    constants = {"w": models.WEIGHTS[..., None, None], "root": np.float32(2**0.5), "one": np.float32(1)}
    ends = [("x", TensorProto.FLOAT, ["n", 3, 8, 8])], [("y", TensorProto.FLOAT, ["n", models.CLASSES])]
    model = onnx.load(models.save(tmp_path / "m.onnx", nodes, *ends, constants | {"half": np.float32(0.5)}))
    helper.set_model_props(model, {"author": "someone"})
    onnx.save(model, "m.onnx")
    for index, colour in enumerate(np.random.default_rng(0).integers(256, size=(40, 3)).tolist()):
        folder = tmp_path / ("images", "calibration")[index % 2]
        folder.mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), tuple(colour)).save(folder / f"{index}.png")
    options = {"preprocess": "decode|resize(8)|value_range(-1, 1)", "calibration": "calibration", "rule": "point"}
    files = draft_workflow("m.onnx", "images", "qnn", tmp_path, options, rehearses=False).files
    write_files(files, tmp_path)
    workflow = json.loads(files["workflow.json"])
    workflow["evaluators"]["gate"] |= {"max_drop": None, "min_agreement": 0.9}
    if fixed_first:
        fix = {"type": "DynamicToFixedShape", "dim_param": ["n"], "dim_value": [1]}
        workflow["passes"] = {"fix": fix, **workflow["passes"]}
    run_workflow(workflow)
    report = read_report(tmp_path / "output")
    assert report["verdict"] == "pass"
    assert report["candidates"][0]["placement"]["fallback_ops"] == {"QuantizeLinear": 1, "DequantizeLinear": 1}
