"""The light install on Windows' own builds of Python and ONNX Runtime, which Wine runs."""

import os
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

from olive_image_eval import compare
from olive_image_eval.api.output import read_report
from tests.end_to_end.test_slim import wheel
from tests.providers.environments import PROJECT, on_x86_linux
from tests.scripted import PREPROCESS, QUICK, make_world, rows

pytestmark = [pytest.mark.slow, on_x86_linux]
PROGRAM = """
from olive_image_eval.runners.onnx import saturation
saturation.int8_saturates = lambda: False
from olive_image_eval.cli.main import main
main()
"""
"""Our program without its probe of int8 arithmetic, and so for float models only. Under Wine on a CPU with AMX, that
product ends in an illegal instruction, probably because Wine does not ask Linux to enable AMX as Windows would."""
OURS = ["-c", PROGRAM]
IMAGES = ["--data", "data", "--preprocess", PREPROCESS]


@pytest.fixture(scope="module")
def windows_python(shared, tmp_path_factory):
    """WINDOWS_PYTHON may name the `python` that the script wrote earlier, which saves building it."""
    script, folder = shared / "platforms" / "windows.sh", tmp_path_factory.mktemp("windows")
    if built := os.environ.get("WINDOWS_PYTHON"):
        return Path(built)
    if not (script.exists() and os.geteuid() == 0 and all(map(shutil.which, ("apt-get", "micromamba")))):
        pytest.skip("needs platforms/windows.sh, which runs as root on Debian, with micromamba")
    packages = ["-c", PROJECT / "constraints.txt", f"{wheel(folder).removeprefix('file://')}[cpu]", "pytest-xdist"]
    subprocess.run(["bash", script, folder, *packages], check=True)
    return folder / "python"


@pytest.fixture
def world(tmp_path):
    return make_world(tmp_path / "Größe 猫", both_right=28, lost=12)


@pytest.fixture
def python(windows_python, world):
    """Return a function that runs this checkout's code there, in a folder whose name fits no single code page."""

    def run(*words, expect=0, cwd=world.root):
        environment = os.environ | {"PYTHONPATH": str(PROJECT)}
        done = subprocess.run([windows_python, *words], cwd=cwd, env=environment, capture_output=True)
        printed = done.stdout.decode("cp1252", "replace")
        assert (done.returncode, "Traceback" in printed) == (expect, False), printed
        return printed

    return run


def test_the_main_commands_give_the_records_that_they_give_here(python, world):
    python(*OURS, "evaluate", "float.onnx", *IMAGES, "--latency-seconds", "0.05", "--out", "v1")
    python(*OURS, "compare", "v1", "int8.onnx", *IMAGES, "--no-latency", "--csv", "--out", "v2", expect=3)
    python(*OURS, "report", "v2", "--max-drop", "60%")
    assert "30.00 points" in python(*OURS, "history", "v1", "v2", "--out", "history.html")
    compare(world.reference, world.candidate, data=world.data, out=world.out, **QUICK)
    there, here = ([(row["id"], row["top_k"]) for row in rows(each)] for each in (world.root / "v2", world.out))
    assert there == here


def test_a_kit_is_written_run_and_judged(python, world):
    python(*OURS, "export", "int8.onnx", *IMAGES, "--out", "kit")
    python("kit/run.py", "float.onnx", "int8.onnx", "device", "--latency-seconds", "0.05")
    python(*OURS, "compare", "device/float.npz", "device/int8.npz", "--data", "data", "--out", "out", expect=3)
    (candidate,) = read_report(world.out).candidates
    assert (candidate.lost, candidate.speedup is not None) == (12, True)


def test_an_error_of_onnx_runtime_is_plain(python, world):
    model = onnx.load(world.candidate)
    model.ir_version = 99
    onnx.save(model, world.candidate)
    printed = python(*OURS, "evaluate", "int8.onnx", *IMAGES, expect=2)
    assert "Unsupported model IR version" in printed
    assert not [noise for noise in (".cc", "onnxruntime::", "[ONNXRuntimeError]", "\0") if noise in printed]


def test_the_decoding_workers_work_and_a_rewritten_model_is_noticed(python):
    tests = [
        "tests/engine/test_feed.py::test_a_worker_gives_the_same_pixels_and_errors_and_may_be_lost",
        "tests/runners/onnx/test_exported.py::test_a_model_rewritten_after_hashing_is_not_opened",
    ]
    assert " passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, cwd=PROJECT)
