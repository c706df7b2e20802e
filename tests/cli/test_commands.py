import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from olive_image_eval.cli.main import app
from tests.scripted import PREPROCESS, make_world


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return make_world(tmp_path_factory.mktemp("cli"), both_right=270, lost=20, both_wrong=10)


def invoke(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def comparison(world, *flags):
    quick = ["--data", world.data, "--out", world.out, "--preprocess", PREPROCESS, "--no-latency"]
    return ["compare", world.reference, world.candidate, *quick, *flags]


@pytest.mark.parametrize(
    ("flags", "code", "word"),
    [
        ([], 3, "FAIL"),
        (["--max-drop", "12%"], 0, "PASS"),
        (["--max-drop", "7%"], 4, "INCONCLUSIVE"),
        (["--max-drop", "7%", "--on-inconclusive", "allow"], 0, "INCONCLUSIVE"),
    ],
)
def test_exit_codes(world, flags, code, word):
    result = invoke(*comparison(world, *flags))
    assert (result.exit_code, result.stdout.split()[0], result.stderr) == (code, word, "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-drop", "1"], "Write 1%"),
        (["--batch-size", "many"], "--batch-size"),
        (["--min-recall", "1=99%", "--min-recall", "1=0%"], "named twice"),
        (["--min-recall", "size=large=95%"], "no class 'size=large'"),
        (["--provider-options", "novalue"], "KEY=VALUE"),
        (["--rule", "vibes"], "'interval' or 'point'"),
        (["--preprocess", "decode|value_rnage"], "value_range"),
        (["--labels", "\x1b[31m.txt"], "31m.txt"),
    ],
)
def test_bad_input_gets_one_message_and_withdraws_the_verdict(world, flags, message):
    invoke(*comparison(world, "--max-drop", "12%"))
    result = invoke(*comparison(world, *flags))
    assert result.exit_code == 2
    assert message in result.stderr
    assert "\x1b" not in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert json.loads((world.out / "report.json").read_text())["verdict"] == "error"


def test_a_mistyped_flag_withdraws_the_verdict(world):
    invoke(*comparison(world, "--max-drop", "12%"))
    assert invoke(*comparison(world, "--max-dorp", "1%")).exit_code == 2
    assert json.loads((world.out / "report.json").read_text())["verdict"] == "error"


@pytest.mark.parametrize(
    "body",
    [
        "ORDER = ({0}, {0}, 2)\ndef pick(image):\n    return image[..., [ORDER[k] for k in range(3)]]",
        "def pick(image, *, channel={0}):\n    return image[..., [0, channel, 2]]",
    ],
)
def test_an_edited_op_is_not_answered_from_the_cache(world, tmp_path, body):
    script = tmp_path / "ops.py"
    register = "\nfrom olive_image_eval import register_op\nregister_op('mine')(lambda: lambda image: pick(image))"
    flags = ["--json", "--ops-script", script, "--preprocess", f"{PREPROCESS}|mine"]
    for channel, top1 in ((0, 290 / 300), (1, 270 / 300)):
        script.write_text(body.format(channel) + register)
        assert json.loads(invoke(*comparison(world, *flags)).stdout)["candidates"][0]["top1"] == top1


def test_json_is_all_that_is_printed(world):
    assert json.loads(invoke(*comparison(world, "--json")).stdout) == json.loads(
        (world.out / "report.json").read_text()
    )
    assert json.loads(invoke(*comparison(world, "--json", "--seed", "x")).stdout)["verdict"] == "error"


def test_report_and_the_job_summary(world, tmp_path, monkeypatch):
    summary = tmp_path / "summary.md"
    summary.write_text("An earlier step.\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    invoke(*comparison(world))
    assert summary.read_text().startswith("An earlier step.\n" + (world.out / "report.md").read_text())
    assert invoke("report", world.out, "--max-drop", "12%").exit_code == 0


def test_repeated_flags_give_pairs(world):
    result = invoke(*comparison(world, "--json", "--session-options", "session.x64quantprecision=1"))
    assert json.loads(result.stdout)["run"]["options"]["session_options"] == {"session.x64quantprecision": "1"}


def test_cache_can_be_cleared(world):
    invoke(*comparison(world))
    assert os.listdir(os.environ["OLIVE_IMAGE_EVAL_CACHE"])  # noqa: PTH208
    assert invoke("cache", "--clear").stdout.endswith("0.0 MB\n")
    assert not os.listdir(os.environ["OLIVE_IMAGE_EVAL_CACHE"])  # noqa: PTH208


def test_doctor_finds_the_cpu():
    result = invoke("doctor")
    assert (result.exit_code, result.stdout.split()[:2]) == (0, ["cpu", "works"])


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "olive_image_eval", *map(str, words)]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    return {line.split("|")[-1].strip().split(".")[0] for line in lines}


def test_heavy_libraries_load_only_when_used(world):
    heavy = {"olive", "torch", "datasets", "transformers", "scipy", "sklearn", "cv2", "ray"}
    by_compare = imported_by(*comparison(world))
    assert "onnxruntime" in by_compare
    assert not by_compare & heavy
    assert not imported_by("--help") & {*heavy, "numpy", "onnxruntime", "pyarrow"}


def test_ops_of_ones_own(world, tmp_path):
    script = tmp_path / "ops.py"
    script.write_text(
        "from olive_image_eval import register_op\n"
        "@register_op\n"
        "def copy_red():\n"
        "    return lambda image: image[..., [0, 0, 0]]\n"
    )
    flags = ["--json", "--ops-script", script, "--preprocess", f"{PREPROCESS}|copy_red"]
    assert json.loads(invoke(*comparison(world, *flags)).stdout)["candidates"][0]["agreement"] == 1
