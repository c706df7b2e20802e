"""Real models through a kit, in environments that hold only what a device would."""

import subprocess
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from onnxruntime.quantization import QuantType, quantize_static

from olive_image_eval import compare
from olive_image_eval.api.export import export
from olive_image_eval.api.output import read_report
from tests.providers.environments import Environment, on_x86_linux, run_demo
from tests.scripted import rows

pytestmark = pytest.mark.slow
RESNET_18 = "timm/resnet18.a1_in1k"

OPENVINO = """
import json, pathlib, sys
import numpy as np, openvino
manifest = json.loads(pathlib.Path("manifest.json").read_text())
(form,) = manifest["inputs"]
openvino.save_model(openvino.Core().read_model(sys.argv[1]), "float16.xml", compress_to_fp16=True)
model = openvino.compile_model("float16.xml", "CPU")
pathlib.Path("openvino").mkdir()
for file in pathlib.Path("input_list.txt").read_text().split():
    scores = model(np.fromfile(file, form["dtype"]).reshape(1, *form["shape"]))[0]
    scores.tofile(pathlib.Path("openvino", pathlib.Path(file).name))
"""


def device(folder, *packages):
    """Runs Python where only NumPy and these packages are installed."""
    venv.create(folder, with_pip=True)
    python = Path(sysconfig.get_path("scripts", "venv", {"base": str(folder)}), "python")
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "numpy", *packages], check=True)
    return lambda kit, *words: subprocess.run([python, "-I", *words], cwd=kit, check=True)


def pinned(*names):
    return [f"{name}=={version(name)}" for name in names]


@pytest.fixture(scope="module")
def photos(shared):
    return {"data": shared / "imagenet-sample" / "test", "max_samples": 100, "preprocess": RESNET_18}


@pytest.fixture(scope="module")
def resnet18(photos, tmp_path_factory):
    """A folder with float.onnx, int8.onnx and their kit."""
    import timm
    import torch

    folder = tmp_path_factory.mktemp("resnet18")
    module = timm.create_model(f"hf_hub:{RESNET_18}", pretrained=True).eval()
    torch.onnx.export(module, (torch.zeros(1, 3, 224, 224),), folder / "float.onnx", input_names=["x"], dynamo=False)
    calibration = photos | {"data": photos["data"].with_name("validation"), "max_samples": 16}
    export(folder / "float.onnx", out=folder / "calibration", **calibration)
    feeds = ({"x": np.fromfile(file, "<f4").reshape(1, 3, 224, 224)} for file in folder.glob("calibration/inputs/*"))
    reader = type("Reader", (), {"get_next": lambda self: next(feeds, None)})()
    settings = {"per_channel": True, "reduce_range": True, "activation_type": QuantType.QUInt8}
    quantize_static(folder / "float.onnx", folder / "int8.onnx", reader, **settings)
    export(folder / "int8.onnx", out=folder / "kit", **photos)
    return folder


def test_resnet18_gives_the_records_of_a_direct_run(resnet18, photos, tmp_path):
    python = device(tmp_path / "venv", *pinned("onnxruntime"))
    for name in ("float", "int8"):
        python(resnet18 / "kit", "run.py", resnet18 / f"{name}.onnx", tmp_path / f"{name}.npz")
    compare(resnet18 / "float.onnx", resnet18 / "int8.onnx", out=tmp_path / "direct", no_latency=True, **photos)
    report = compare(tmp_path / "float.npz", tmp_path / "int8.npz", out=tmp_path / "kit", max_latency_ms=5000, **photos)
    assert rows(tmp_path / "kit") == rows(tmp_path / "direct")
    assert (report.samples.evaluated, report.reference.top1 > 0.7) == (100, True)


def test_resnet18_is_judged_in_openvinos_own_runtime(resnet18, photos, tmp_path):
    device(tmp_path / "venv", "openvino")(resnet18 / "kit", "-c", OPENVINO, resnet18 / "float.onnx")
    limits = {"max_drop": "5%", "min_agreement": "90%"}
    report = compare(resnet18 / "float.onnx", resnet18 / "kit" / "openvino", **limits, **photos)
    assert (report.verdict, report.candidates[0].placement.observed) == ("pass", False)


@on_x86_linux
def test_the_demo_on_the_qnn_simulator_gives_the_records_of_a_direct_run(tmp_path):
    pytest.importorskip("onnxruntime_qnn", reason="needs the qnn extra")
    run_demo(Environment(), "qnn", tmp_path / "demo")
    direct = tmp_path / "demo" / "output" / "report"
    run = read_report(direct).run
    reference, candidate = (model.path for model in run.models)
    images = {"data": run.options["data"], "split": run.data.split, "preprocess": run.preprocess.ops}
    export(candidate, out=tmp_path / "kit", **images)
    python = device(tmp_path / "venv", *pinned("onnxruntime", "onnxruntime-qnn"))
    python(tmp_path / "kit", "run.py", candidate, "qnn.npz", "--provider", "qnn")
    report = compare(
        reference, tmp_path / "kit" / "qnn.npz", out=tmp_path / "out", provider="qnn", device="npu", **images
    )
    assert [row | {"model": ""} for row in rows(tmp_path / "out")] == [row | {"model": ""} for row in rows(direct)]
    ours, theirs = report.run.models[1], run.models[1]
    assert (ours.placement.nodes, ours.placement.simulated, ours.timing) == (theirs.placement.nodes, True, None)
