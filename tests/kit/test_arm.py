"""The kit on ONNX Runtime's ARM kernels, under QEMU. Its answers count there, and its timings mean nothing."""

import os
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.helper import make_node
from onnxruntime.quantization import QuantType, quantize_static
from PIL import Image

from olive_image_eval import compare, export
from olive_image_eval.workflow.targets import TARGETS
from tests.providers.environments import on_x86_linux
from tests.runners.onnx.models import save
from tests.scripted import PREPROCESS, rows

pytestmark = [pytest.mark.slow, on_x86_linux]


@pytest.fixture
def arm_python(shared, tmp_path):
    """ARM_PYTHON may name the `python` that the script wrote earlier, which saves building it."""
    script = shared / "platforms" / "arm.sh"
    if built := os.environ.get("ARM_PYTHON"):
        return Path(built)
    if not (script.exists() and os.geteuid() == 0 and all(map(shutil.which, ("apt-get", "micromamba")))):
        pytest.skip("needs platforms/arm.sh, which runs as root on Debian, with micromamba")
    wheels = [f"{name}=={version(name)}" for name in ("numpy", "onnxruntime")]
    subprocess.run(["bash", script, tmp_path / "arm", *wheels], check=True)
    return tmp_path / "arm" / "python"


def convolutional_pair(folder, pictures):
    """Its int8 weights use all 8 bits, and the first layer's products are large enough to saturate without VNNI."""
    rng = np.random.default_rng(0)
    weights = {
        "first": rng.uniform(0.5, 1, (16, 3, 3, 3)) * rng.choice([-1, 1], (16, 3, 1, 1)),
        "second": rng.uniform(-1, 1, (16, 16, 3, 3)) / 20,
        "last": rng.uniform(-1, 1, (10, 16, 4, 4)) / 20,
    }
    weights["last"] -= weights["last"].mean((2, 3), keepdims=True)  # Otherwise one class would win on every picture.
    nodes = [
        make_node("Conv", ["x", "first"], ["a"]),
        make_node("Relu", ["a"], ["b"]),
        make_node("Conv", ["b", "second"], ["c"]),
        make_node("Conv", ["c", "last"], ["d"]),
        make_node("Flatten", ["d"], ["logits"]),
    ]
    declared = [("x", TensorProto.FLOAT, [1, 3, 8, 8])], [("logits", TensorProto.FLOAT, [1, 10])]
    save(folder / "float.onnx", nodes, *declared, {name: each.astype(np.float32) for name, each in weights.items()})
    feeds = ({"x": each.transpose(2, 0, 1)[None] / np.float32(255)} for each in pictures)
    reader = type("Reader", (), {"get_next": lambda self: next(feeds, None)})()
    settings = {"per_channel": True, "activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8}
    quantize_static(folder / "float.onnx", folder / "int8.onnx", reader, **settings)
    return folder / "float.onnx", folder / "int8.onnx"


def test_arm_gives_the_answers_that_its_target_judged(arm_python, tmp_path):
    pictures = np.random.default_rng(1).integers(0, 256, (64, 8, 8, 3), np.uint8)
    (tmp_path / "data").mkdir()
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / "data" / f"{number}.png")
    reference, candidate = convolutional_pair(tmp_path, pictures)
    stored = map(numpy_helper.to_array, onnx.load(candidate).graph.initializer)
    assert [np.abs(each).max() for each in stored if each.dtype == np.int8 and each.ndim == 4] == [127] * 3

    images = {"data": tmp_path / "data", "preprocess": PREPROCESS}
    judged, as_arm = images | {"min_agreement": "50%"}, TARGETS["arm"].evaluator_options
    compare(reference, candidate, out=tmp_path / "host", no_latency=True, **as_arm, **judged)
    export(candidate, out=tmp_path / "kit", **images)
    command = [tmp_path / "kit" / "run.py", reference, candidate, tmp_path / "device", "--latency-seconds", "0.01"]
    subprocess.run([arm_python, *command], check=True)
    results = tmp_path / "device" / "float.npz", tmp_path / "device" / "int8.npz"
    report = compare(*results, out=tmp_path / "judged", **judged)

    assert report.run.models[1].placement.hardware["machine"].endswith("aarch64")
    assert (report.verdict, report.candidates[0].speedup is not None) == ("pass", True)
    on_arm, on_host = ([row for row in rows(tmp_path / name) if row["model"] == "int8"] for name in ("judged", "host"))
    assert (len(on_arm), on_arm) == (64, on_host)
