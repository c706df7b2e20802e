"""Every command that a report prints is run, and must do what the report says of it."""

import html
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from olive_image_eval.api.command_line import quoted_for_unix, quoted_for_windows
from olive_image_eval.cli.main import app
from tests.gate.suite import PREPROCESS, Bench, Row, images, right
from tests.tasks.worlds import binary

QUICK = f"--preprocess '{PREPROCESS}' --no-latency --group-by none"
WORDS = ["=0.9", "a b", "it's", "decode|resize(32)", "~me", "$HOME", "*", "", "猫"]
ROWS = right(50) + images(8, 1, after=2) + images(4, 3, 4, 3)
"""The drop passes a limit of 3 points, and does not pass one of 2."""


def run(command):
    return json.loads(CliRunner().invoke(app, [*shlex.split(command)[1:], "--json"]).stdout)


def commands_on(page):
    blocks = re.findall(r"<pre><code>(.*?)</code></pre>", Path(page).read_text(encoding="utf-8"))
    return [html.unescape(re.sub(r"<[^>]+>", "", block)) for block in blocks]


def label(folder, rows, answer=None):
    lines = [f"{row}.png,{answer or ROWS[row].label}" for row in rows]
    Path(folder, "to-label.csv").write_text("\n".join(["id,label", *lines]))


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bench(tmp_path, tmp_path)


@pytest.fixture
def unlabelled(bench):
    bench.classifier("float", [row.before for row in ROWS])
    bench.classifier("int8", [row.after for row in ROWS])
    bench.data([Row(None, row.before, row.after) for row in ROWS])
    return run(f"x compare float.onnx int8.onnx --data list.csv {QUICK} --label-changes --max-drop 3% --out out")


@pytest.mark.parametrize("page", ["report.html", "label.html", None])
def test_the_step_after_labelling_keeps_the_limit_and_stays_in_its_folder(unlabelled, page, monkeypatch):
    step = run("x report out --max-drop 1.5%")["next_steps"][0].splitlines()[-1]
    original = Path("out/report.json").absolute()
    if page:
        monkeypatch.chdir(shutil.copytree("out", "a download"))
    label("." if page else "out", range(500, 512))
    report = run(commands_on(page)[0] if page else step)
    assert (report["verdict"], report["limits"]["max_drop"], report["label_changes"]["missing"]) == (
        "inconclusive", "1.5%", 0
    )  # fmt: skip
    assert json.loads(original.read_bytes())["label_changes"]["missing"] == (12 if page else 0)


def test_a_run_that_was_labelled_in_two_sittings_is_repeated_with_all_labels(unlabelled, bench, monkeypatch):
    monkeypatch.chdir("out")
    for rows in (range(500, 506), range(506, 512)):
        label(".", rows)
        report = run(commands_on("label.html")[0])
    monkeypatch.chdir(bench.folder)
    again = run(commands_on("out/report.html")[-1])
    assert (again["verdict"], again["label_changes"]["missing"]) == ("pass", 0)
    assert again["candidates"][0]["drop"] == report["candidates"][0]["drop"]


def test_after_cannot_tell_the_step_is_not_to_label_again(unlabelled):
    label("out", range(500, 512), "cannot tell")
    report = run("x report out --new-labels out/to-label.csv")
    steps = [(each["code"], each["command"]) for each in report["findings"] if each["code"].startswith("label")]
    assert (report["verdict"], steps) == ("inconclusive", [("labels_undecided", None)])


def test_a_list_without_labels_is_refused_and_the_step_can_be_taken_again(unlabelled):
    step = unlabelled["next_steps"][0].splitlines()[-1]
    assert "holds no label" in run(step)["summary"]
    assert Path("out/label.html").exists()
    label("out", range(500, 512))
    assert run(step)["verdict"] == "pass"


def test_a_recall_without_a_name_is_repeated(bench):
    truth, scores = binary(100)
    bench.model("float", scores), bench.listing(truth.tolist())
    report = run(f"x evaluate float.onnx --data list.csv {QUICK} --min-recall 90%")
    assert "--min-recall 0.9" in report["run"]["command"]
    assert run(report["run"]["command"])["reference"]["checks"] == report["reference"]["checks"] != []


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh"])
def test_a_shell_reads_every_word_back(shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell} on the PATH")
    line = " ".join(map(quoted_for_unix, ["printf", r"%s\n", *WORDS]))
    assert subprocess.check_output([shell, "-c", line], encoding="utf-8").splitlines() == WORDS


def test_windows_gets_quotes_around_its_operators():
    words = ["2%", "C:\\data", "decode|resize(32)", "a&b", "my data\\", 'say "a"']
    quoted = ["2%", "C:\\data", '"decode|resize(32)"', '"a&b"', '"my data\\\\"', '"say \\"a\\""']
    assert list(map(quoted_for_windows, words)) == quoted
