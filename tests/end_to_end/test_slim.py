"""The light distribution in slim/."""

import shlex
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from olive_image_eval import installs
from olive_image_eval.errors import EvalError
from olive_image_eval.runners.onnx.provider_table import table_row
from tests.providers.environments import PROJECT, Environment, compare, on_x86_linux

MAIN, SLIM = (tomllib.loads((PROJECT / each / "pyproject.toml").read_text())["project"] for each in ("", "slim"))
EXTRAS = SLIM["optional-dependencies"]


def test_with_its_extras_it_is_the_main_distribution():
    assert {*SLIM["dependencies"], *EXTRAS["cpu"], *EXTRAS["olive"], *EXTRAS["opencv"]} == set(MAIN["dependencies"])
    assert set(EXTRAS["datasets"]) < set(EXTRAS["olive"])
    for name, requirements in MAIN["optional-dependencies"].items():
        assert name == "dev" or set(requirements) <= set(EXTRAS[name])
    assert (MAIN["name"], SLIM["name"]) == (installs.MAIN, installs.SLIM)
    assert all(MAIN[key] == SLIM[key] for key in ("scripts", "requires-python"))
    assert installs.EXTRAS.keys() < EXTRAS.keys()


@pytest.mark.parametrize("name", ["cuda", "directml", "openvino", "qnn"])
def test_each_runtimes_extra_holds_the_wheels_of_its_install_line(name):
    wheels = shlex.split(table_row(name).install[-1])[2:]
    assert all(any(each.startswith(wheel) for each in EXTRAS[name]) for wheel in wheels)


def test_a_missing_module_names_its_extra_and_any_other_stays_a_bug():
    with pytest.raises(EvalError, match=r"`run` needs torch.*pip install .*\[olive\]"), installs.needing("`run`"):
        raise ModuleNotFoundError(name="torch.nn")
    with pytest.raises(ModuleNotFoundError), installs.needing("`run`"):
        raise ModuleNotFoundError(name="olive_image_eval.mistyped")


def wheel(folder):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, PROJECT / "slim"]
    subprocess.run(build, check=True)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    # Older releases of pip want a host in a requirement's URL.
    return f"git+{PROJECT.as_uri().replace('//', '//localhost', 1)}#subdirectory=slim"


@pytest.mark.slow
@on_x86_linux
@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_compares_in_under_500_mb_and_names_what_it_lacks(tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "env", with_pip=True)
    slim = Environment(tmp_path / "env" / "bin" / "python")
    slim.run("pip install", f"{installs.SLIM}[cpu] @ {source(tmp_path)}", "-c", PROJECT / "constraints.txt")
    files = [path for path in Path(tmp_path / "env").rglob("*") if path.is_file() and not path.is_symlink()]
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    print(f"{megabytes:.0f} MB")
    assert megabytes < 500
    assert compare(slim, tmp_path / "work", "", expect=0)[1]["verdict"] == "pass"

    (tmp_path / "work" / "workflow.json").write_text('{"input_model": {}}')
    for command, extra in [
        ("run", "olive"),
        ("compare model.onnx model.onnx --data timm/mini-imagenet --out hub", "datasets"),
        (
            "compare model.onnx model.onnx --data images --min-agreement 1 --preprocess mxnet((3,224,224),256)",
            "opencv",
        ),
    ]:
        line = f'pip install "{installs.SLIM}[{extra}]"'
        assert line in slim.run(f"olive-image-eval {command}", cwd=tmp_path / "work", expect=2)
    # pip finds the extra in the installed distribution, which no index has.
    slim.run(f'pip install "{installs.SLIM}[heic]"', cwd=tmp_path)
    slim.run("python -c", "import pillow_heif", cwd=tmp_path)
