"""The package as users get it, run in an empty folder outside the checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from olive_image_eval.api.output import read_report

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip"]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.skipif(sys.platform == "win32", reason="assumes the POSIX layout of a virtual environment")
@pytest.mark.parametrize("package", [wheel, pytest.param(git_url, marks=pytest.mark.slow)])
def test_an_installed_copy_runs_the_demo(tmp_path, package):
    environment, work = tmp_path / "env", tmp_path / "work"
    venv.create(environment)
    python = environment / "bin" / "python"
    subprocess.run([*PIP, "--python", python, "install", "--no-deps", package(tmp_path)], check=True)
    # The dependencies weigh gigabytes, so they are borrowed. A borrowed folder's own .pth files, and with them the
    # editable install of the checkout, are not read.
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    work.mkdir()
    where = [python, "-c", "import olive_image_eval.data.labels.imagenet as m; m.classes(); print(m.__file__)"]
    assert subprocess.check_output(where, cwd=work, text=True).startswith(str(environment))
    subprocess.run([python.with_name("olive-image-eval"), "init", "demo"], cwd=work, check=True)
    subprocess.run([python, "-m", "olive", "run", "--config", "workflow.json"], cwd=work, check=True)
    assert read_report(work / "output" / "report").verdict == "pass"
    assert (work / "output" / "model.onnx").exists()
