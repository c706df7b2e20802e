"""Python environments for the wheels that cannot live beside ours, and the commands to run in them."""

import json
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

from tests.runners.onnx import models

PROJECT = Path(__file__).parents[2]

on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="these wheels are checked on x86-64 Linux"
)


@dataclass(frozen=True)
class Environment:
    python: Path = Path(sys.executable)

    def run(self, command, *arguments, expect=0, cwd=PROJECT):
        """Runs a command as a user of this environment would, and returns what it printed."""
        name, *words = shlex.split(command)
        # pip and olive may be borrowed, and then have no script here.
        program = [self.python, "-m", name] if name in ("pip", "olive") else [self.python.with_name(name)]
        path = f"{self.python.parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            [*program, *words, *arguments],
            cwd=cwd,
            env=os.environ | {"PATH": path, "COLUMNS": "1000"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert done.returncode in (expect if isinstance(expect, tuple) else [expect]), done.stdout[-5000:]
        return done.stdout

    def answer(self, script):
        """Runs a Python script, and returns what it left in the variable `answer`."""
        printed = self.run("python -c", f"{script}\nimport json; print('\\nanswer:', json.dumps(answer), flush=True)")
        return json.loads(printed.rpartition("\nanswer:")[2].partition("\n")[0])

    @property
    def packages(self):
        return Path(sysconfig.get_path("purelib", "venv", {"base": str(self.python.parents[1])}))


def install(folder, lines):
    """A new environment in which the lines have run.

    It borrows all our packages but ONNX Runtime and the project itself, as torch alone is gigabytes. They stay outside
    the environment, where pip does not uninstall them.
    """
    borrowed = folder / "borrowed"
    borrowed.mkdir(parents=True)
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(("onnxruntime", "olive_image_eval")):
            (borrowed / entry.name).symlink_to(entry)
    venv.create(folder / "venv", symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": str(folder / "venv")})
    Path(paths["purelib"], "borrowed.pth").write_text(str(borrowed), encoding="utf-8")
    environment = Environment(Path(paths["scripts"], "python"))
    for line in lines:
        environment.run(line)
    return environment


def retarget(folder, device, provider):
    """Keeps the passes, and judges their model elsewhere."""
    path = folder / "workflow.json"
    workflow = json.loads(path.read_text(encoding="utf-8"))
    (system,) = workflow["systems"].values()
    system["accelerators"] = [{"device": device, "execution_providers": [provider]}]
    for evaluator in workflow["evaluators"].values():
        evaluator.pop("provider_options", None)
        evaluator.pop("reference_provider", None)
    path.write_text(json.dumps(workflow), encoding="utf-8")


def run_demo(environment, target, folder, *, on=None, expect=0):
    environment.run(f"olive-image-eval init demo --target {target} --out", folder)
    if on:
        retarget(folder, *on)
    environment.run("olive run --config workflow.json", cwd=folder, expect=expect)
    return read_report(folder)


def compare(environment, folder, flags, expect):
    (folder / "images").mkdir(parents=True)
    for shade in range(4):
        Image.new("RGB", (224, 224), (60 * shade, 0, 0)).save(folder / "images" / f"{shade}.png")
    model = models.conv_net(folder / "model.onnx", size=224)
    command = f"olive-image-eval compare --data images --out out --min-agreement 1 --rule point {flags}"
    command += " --preprocess imagenet"
    printed = environment.run(command, model, model, cwd=folder, expect=expect)
    return printed, read_report(folder)


def read_report(folder):
    (path,) = folder.rglob("report.json")
    return json.loads(path.read_text(encoding="utf-8"))
