"""A run that goes wrong leaves no pass, no traceback and no scratch behind."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

from olive_image_eval import EvalError, compare, rejudge
from olive_image_eval.api.output import claimed, read_report
from olive_image_eval.cli.main import app
from olive_image_eval.gate.result import error_report
from tests.scripted import PREPROCESS, QUICK, make_world


@pytest.fixture
def world(tmp_path):
    world = make_world(tmp_path, both_right=16)
    compare(world.reference, world.twin, data=world.data, out=world.out, rule="point", **QUICK)
    return world


@pytest.mark.parametrize("words", [["--min-speedup", "2"], ["--max-drop", "7"], ["--max-dorp", "1%"]])
def test_a_report_that_ends_in_an_error_withdraws_the_pass_and_keeps_the_records(world, words):
    assert CliRunner().invoke(app, ["report", str(world.out), *words]).exit_code == 2
    assert read_report(world.out).verdict == "error"
    assert "<error" in (world.out / "junit.xml").read_text()
    assert rejudge(world.out).verdict == "pass"


def test_a_second_run_on_one_folder_is_refused_and_touches_nothing(world):
    before = (world.out / "report.json").read_bytes()
    with claimed(world.out), ThreadPoolExecutor(1) as other:
        runs = [
            other.submit(compare, world.reference, world.candidate, data=world.data, out=world.out, **QUICK),
            other.submit(rejudge, world.out),
        ]
        for run in runs:
            with pytest.raises(EvalError, match="Another run"):
                run.result()
    assert (world.out / "report.json").read_bytes() == before


def test_an_error_that_quotes_a_huge_input_stays_short_and_keeps_its_cure():
    summary = error_report(f"{'x' * 5_000_000}. Do this.").summary
    assert (len(summary) < 4000, summary.endswith("Do this.")) == (True, True)


def command(world, *words):
    return [sys.executable, "-m", "olive_image_eval", "evaluate", world.reference, "--data", world.data, *words]


@pytest.mark.heavy
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_an_error_without_a_traceback(world):
    with Path("/dev/full").open("w") as full:
        words = command(world, "--preprocess", PREPROCESS, "--no-latency")
        result = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


@pytest.mark.heavy
@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_a_cancelled_job_removes_its_scratch_files(world, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    script = "import os, signal, tempfile\nkept = tempfile.TemporaryDirectory()\nos.kill(os.getpid(), signal.SIGTERM)"
    (tmp_path / "cancel.py").write_text(script)
    result = subprocess.run(
        command(world, "--ops-script", tmp_path / "cancel.py"), env={**os.environ, "TMPDIR": str(scratch)}
    )
    assert (result.returncode, list(scratch.iterdir())) == (128 + signal.SIGTERM, [])
