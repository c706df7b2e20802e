import importlib.metadata
import os
import subprocess
import sys

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat, QuantType

from olive_image_eval.runners.onnx import doctor, saturation
from olive_image_eval.runners.onnx.doctor import check_providers, wheel_clash
from olive_image_eval.runners.onnx.machine import describe_environment
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.provider_table import QNN
from olive_image_eval.runners.onnx.providers import Target
from olive_image_eval.runners.onnx.runner import OnnxRunner
from tests.providers.running import open_runner, scores
from tests.runners.onnx import models

PRECISE = Target(session_options={"session.x64quantprecision": "1"})


def test_versions_are_those_installed():
    versions = describe_environment().versions
    for name in ("numpy", "pillow", "simplejpeg", "olive-ai", "olive-image-eval", "opencv-python-headless"):
        assert versions[name] == importlib.metadata.version(name)
    assert any(name.startswith("onnxruntime") for name in versions)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_usable_cpus_follow_the_affinity():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    ask = "from olive_image_eval.runners.onnx.machine import usable_cpus; print(usable_cpus())"
    assert subprocess.check_output([sys.executable, "-c", f"{pin}; {ask}"], text=True).strip() == "1"


@pytest.mark.parametrize(
    ("settings", "warned"),
    [
        ({}, True),
        ({"quant_format": QuantFormat.QOperator}, True),
        ({"activation_type": QuantType.QInt8}, True),
        ({"extra_options": {"AddQDQPairToWeight": True}}, True),
        ({"reduce_range": True, "per_channel": True}, False),
        ({"weight_type": QuantType.QUInt8}, False),
        ({"activation_type": QuantType.QUInt16}, False),
    ],
    ids=str,
)
def test_only_settings_that_saturate_are_warned_of(tmp_path, monkeypatch, settings, warned):
    model = inspect_model(models.quantized(models.conv_net(tmp_path / "m.onnx"), **settings))
    monkeypatch.setattr(saturation, "int8_saturates", lambda: True)
    assert bool(saturation.saturation_warning(model, Target())) == warned
    assert not saturation.saturation_warning(model, PRECISE)
    assert not saturation.saturation_warning(model, Target(QNN, "npu"))
    monkeypatch.setattr(saturation, "int8_saturates", lambda: False)
    assert not saturation.saturation_warning(model, Target())


def test_the_warning_comes_exactly_where_its_cure_changes_the_scores(tmp_path):
    model = inspect_model(models.quantized(models.conv_net(tmp_path / "m.onnx", width=64)))
    images = [[image[0] * 3] for image in models.images(16)]
    fast, precise = (scores(open_runner(model.path, target), images) for target in (Target(), PRECISE))
    assert bool(saturation.saturation_warning(model, Target())) == (not np.allclose(fast, precise, atol=1))


@pytest.mark.parametrize(
    ("remains", "message"),
    [
        ("", "does not import"),
        ("raise ModuleNotFoundError(name='onnxruntime')", "pip install onnxruntime`"),
        ("__version__ = '1.20'\nclass InferenceSession: ...", "1.24 or later"),
    ],
)
def test_a_gutted_or_old_runtime_is_an_error_with_its_cure(tmp_path, remains, message):
    (tmp_path / "onnxruntime.py").write_text(remains)
    script = "from olive_image_eval.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "doctor"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and message in " ".join((done.stdout + done.stderr).split())


def test_the_doctor_runs_the_cpu_and_has_a_cure_for_whatever_fails():
    checks = {check.name: check for check in check_providers()}
    assert checks["cpu"].works and not checks["cpu"].simulated
    assert {"cuda", "tensorrt", "qnn", "openvino", "vitisai", "dml", "migraphx", "nvtensorrtrtx"} <= set(checks)
    assert all(check.works or check.cure for check in checks.values())


def test_the_doctor_fails_a_provider_that_answers_wrongly(monkeypatch):
    monkeypatch.setattr(OnnxRunner, "run", lambda self, batch, names: {names[0]: np.array([[9, 0, 0, 0]])})
    with pytest.raises(doctor.WrongAnswerError):
        doctor.try_target(Target())
    assert not any(check.works for check in check_providers())


@pytest.mark.parametrize(
    ("wheels", "clash"),
    [
        ({"onnxruntime": "onnxruntime", "onnxruntime_gpu": "onnxruntime"}, "onnxruntime onnxruntime-gpu"),
        ({"onnxruntime": "onnxruntime", "onnxruntime_qnn": "onnxruntime"}, "onnxruntime onnxruntime-qnn"),
        ({"onnxruntime": "onnxruntime", "onnxruntime_qnn": "onnxruntime_qnn"}, None),
        ({"onnxruntime_gpu": "onnxruntime"}, None),
    ],
)
def test_wheels_clash_when_they_install_the_same_package(tmp_path, monkeypatch, wheels, clash):
    for wheel, package in wheels.items():
        (folder := tmp_path / f"{wheel}-1.0.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {wheel}\nVersion: 1.0\n")
        (folder / "RECORD").write_text(f"{package}/__init__.py,,\n")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        found = wheel_clash()
    assert f"pip uninstall -y {clash}`" in found if clash else found is None
