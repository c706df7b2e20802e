"""A run that goes wrong leaves no pass, no traceback and no scratch behind."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from olive_image_eval import EvalError, compare, evaluate, explain, rejudge, repair, tune
from olive_image_eval.api.gate import gate
from olive_image_eval.api.output import fresh_output, read_report, write_reports
from olive_image_eval.cli.main import app
from olive_image_eval.gate.result import error_report
from olive_image_eval.options.limits import Limits
from olive_image_eval.store.folder import VERDICT_FILES, OutputFolder
from olive_image_eval.store.records_file import read_records
from tests.scripted import PREPROCESS, QUICK, make_world


@pytest.fixture
def world(tmp_path):
    world = make_world(tmp_path, both_right=16)
    compare(world.reference, world.twin, data=world.data, out=world.out, rule="point", csv=True, **QUICK)
    return world


COMMANDS = {
    "compare": lambda world: compare(world.reference, world.twin, data=world.data, out=world.out, **QUICK),
    "evaluate": lambda world: evaluate(world.twin, data=world.data, out=world.out, **QUICK),
    "explain": lambda world: explain(world.reference, world.twin, data=world.data, out=world.out, **QUICK),
    "repair": lambda world: repair(world.reference, world.twin, data=world.data, out=world.out, **QUICK),
    "tune": lambda world: tune(world.reference, data=world.data, out=world.out, **QUICK),
    "report": lambda world: rejudge(world.out, csv=True),
}


@contextmanager
def full_disk():
    """Files can be created, moved and removed, but no byte can be written."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def failing(file, methods=("unlink", "replace"), code=errno.EACCES):
    """By default the file is as one that Excel has open on Windows: it cannot be removed, moved or replaced."""

    def guarded(real):
        def method(*paths, **options):
            if file in paths:
                raise OSError(code, os.strerror(code), str(file))
            return real(*paths, **options)

        return method

    with pytest.MonkeyPatch.context() as patch:
        for name in methods:
            patch.setattr(Path, name, guarded(getattr(Path, name)))
        yield


def verdict_files(folder):
    return {name: (folder / name).read_bytes() for name in VERDICT_FILES if (folder / name).exists()}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_leaves_no_verdict_and_loses_no_records(world, command):
    with pytest.raises(EvalError, match="Make room"), full_disk():
        COMMANDS[command](world)
    assert verdict_files(world.out) == {}
    assert rejudge(world.out if command == "report" else world.out / ".previous").verdict == "pass"


def test_a_disk_without_room_for_the_lock_leaves_no_verdict(world):
    with pytest.raises(EvalError, match="No space"), failing(world.out.resolve() / ".lock", ["open"], errno.ENOSPC):
        rejudge(world.out)
    assert verdict_files(world.out) == {}


@pytest.mark.parametrize("command", ["compare", "report"])
@pytest.mark.parametrize("name", [*VERDICT_FILES, "predictions.csv"])
def test_one_open_file_leaves_no_pass_in_the_others(world, command, name):
    before = verdict_files(world.out)
    with pytest.raises(EvalError, match=f"{name}.*Close it"), failing(world.out / name):
        COMMANDS[command](world)
    after = verdict_files(world.out)
    assert [each for each in VERDICT_FILES if after[each] == before[each]] == [name] * (name in before)
    assert all(b"Close it" in content for each, content in after.items() if each != name)
    assert COMMANDS[command](world).verdict != "error"
    assert not [*world.out.glob("*.edited-*")]


def test_a_pass_that_cannot_be_written_whole_is_taken_back(world, monkeypatch):
    write = OutputFolder.write

    def full_at_the_last_file(self, name, content):
        if name == "report.json":
            raise EvalError("The disk is full.")
        write(self, name, content)

    with pytest.raises(EvalError), fresh_output(world.out, keep_records=True):
        report, records = gate(read_records(world.out), Limits(rule="point")), read_records(world.out)
        monkeypatch.setattr(OutputFolder, "write", full_at_the_last_file)
        write_reports(world.out, report, records)
    assert report.verdict == "pass"
    assert [b"The disk is full." in content for content in verdict_files(world.out).values()] == [True] * 3


@pytest.mark.parametrize("words", [["--min-speedup", "2"], ["--max-drop", "7"], ["--max-dorp", "1%"]])
def test_a_report_that_ends_in_an_error_withdraws_the_pass_and_keeps_the_records(world, words):
    assert CliRunner().invoke(app, ["report", str(world.out), *words]).exit_code == 2
    assert read_report(world.out).verdict == "error"
    assert "<error" in (world.out / "junit.xml").read_text()
    assert rejudge(world.out).verdict == "pass"


def test_a_second_run_on_one_folder_is_refused_and_touches_nothing(world):
    before = (world.out / "report.json").read_bytes()
    with OutputFolder(world.out).locked(), ThreadPoolExecutor(1) as other:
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
