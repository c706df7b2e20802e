"""Which files a run writes, replaces and leaves alone."""

import json
import subprocess
import sys

import pytest

from olive_image_eval import EvalError, compare, rejudge
from olive_image_eval.api.models import named
from olive_image_eval.store.folder import MANIFEST_FILE
from tests.scripted import QUICK, make_world, rows, save_model

FILES = ["junit.xml", "predictions.parquet", "report.html", "report.json", "report.md"]


@pytest.fixture
def world(tmp_path):
    world = make_world(tmp_path, both_right=40, lost=2)
    compare(world.reference, world.candidate, data=world.data, out=world.out, max_drop="20%", csv=True, **QUICK)
    return world


def verdict(folder):
    return json.loads((folder / "report.json").read_text())["verdict"]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def run_again(world, **options):
    return compare(world.reference, world.candidate, data=world.data, out=world.out, **QUICK, **options)


def test_the_records_have_the_promised_columns(world):
    first = rows(world.out)[0]
    assert (first["model"], first["id"], first["label"], first["top_k"]) == ("float", "0/00000.png", 0, [0, 1, 2, 3, 4])
    assert first["scores"] == pytest.approx([250 / 255, 220 / 255, 190 / 255, 160 / 255, 130 / 255])
    assert len((world.out / "predictions.csv").read_text().splitlines()) == 1 + 2 * 42


@pytest.mark.parametrize("mistake", [{"max_drop": "much"}, {"data": "/no/such/folder"}, {"provider": "nosuch"}])
def test_a_failed_run_withdraws_the_verdict_and_loses_nothing(world, mistake):
    before = rows(world.out)
    for _ in range(2):
        with pytest.raises(EvalError):
            compare(world.reference, world.candidate, **{"data": world.data, "out": world.out, **QUICK, **mistake})
    assert verdict(world.out) == "error"
    assert "<error" in (world.out / "junit.xml").read_text()
    with pytest.raises(EvalError, match="no finished run"):
        rejudge(world.out)
    assert rows(world.out / ".previous") == before

    compare(world.reference, world.candidate, data=world.data, out=world.out, **QUICK)
    assert names_in(world.out) == [MANIFEST_FILE, *FILES]


@pytest.mark.parametrize("name", FILES)
def test_another_tools_file_is_not_overwritten(world, name):
    folder = world.root / "theirs"
    folder.mkdir()
    (folder / name).write_text('{"mine": 1}')
    with pytest.raises(EvalError, match="would be overwritten"):
        compare(world.reference, world.candidate, data=world.data, out=folder, **QUICK)
    assert [path.read_text() for path in folder.iterdir()] == ['{"mine": 1}']


def test_files_added_to_our_folder_are_not_lost(world):
    (world.out / "predictions.csv").write_text("mine")
    compare(world.reference, world.candidate, data=world.data, out=world.out, **QUICK)
    (world.out / "junit.xml").write_text("<testsuites name='pytest'/>")
    with pytest.raises(EvalError, match=r"junit\.xml is not from"):
        rejudge(world.out)
    assert (world.out / "predictions.csv").read_text() == "mine"
    assert ((world.out / "junit.xml").read_text(), verdict(world.out)) == ("<testsuites name='pytest'/>", "error")


@pytest.mark.parametrize("name", [*FILES, "predictions.csv"])
def test_a_file_of_ours_that_was_edited_is_set_aside(world, name):
    edited = (world.out / name).read_bytes() + b"\nApproved."
    (world.out / name).write_bytes(edited)
    for _ in range(2):
        assert run_again(world, min_accuracy="100%", rule="point").verdict == verdict(world.out) == "fail"
    assert [path.read_bytes() for path in world.out.glob("*.edited-*")] == [edited]


def test_a_copy_without_hidden_files_is_still_ours(world):
    """That is how GitHub Actions uploads a folder."""
    (world.out / MANIFEST_FILE).unlink()
    run_again(world)
    assert names_in(world.out) == [MANIFEST_FILE, *FILES]


def test_records_can_be_moved_back_from_previous(world):
    with pytest.raises(EvalError):
        run_again(world, max_drop="much")
    (world.out / ".previous/predictions.parquet").rename(world.out / "predictions.parquet")
    assert rejudge(world.out).verdict == "pass"


def test_what_a_killed_run_left_half_written_is_removed(world):
    (world.out / ".report.html.0123abcd.tmp").write_text("half")
    run_again(world)
    assert names_in(world.out) == [MANIFEST_FILE, *FILES]


@pytest.mark.heavy
def test_records_are_written_and_read_without_pandas(world):
    script = (
        "import sys, pathlib, olive_image_eval.store.records_file as store\n"
        "run = pathlib.Path(sys.argv[1])\n"
        "store.write_records(store.read_records(run), run / 'copy.parquet')\n"
        "assert not store.holds_pictures(run / 'copy.parquet')\n"
        "store.copy_without_pictures(run / 'copy.parquet', run / 'bare.parquet')\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, world.out], check=True)


def test_an_output_folder_among_the_classes_is_no_class(world):
    for _ in range(2):
        report = compare(world.reference, world.candidate, data=world.data, out=world.data / "0-report", **QUICK)
        assert (report.reference.top1, len(report.run.labels.mapping)) == (1, 8)


def test_out_is_a_file(world):
    with pytest.raises(EvalError, match="output folder"):
        compare(world.reference, world.candidate, data=world.data, out=world.twin, **QUICK)


def test_report_needs_neither_models_nor_data_and_keeps_the_records(world):
    stored = (world.out / "predictions.parquet").read_bytes()
    world.data.rename(world.root / "gone")
    world.candidate.unlink()
    assert rejudge(world.out, max_drop="1%", rule="point").verdict == verdict(world.out) == "fail"
    assert rejudge(world.out).verdict == verdict(world.out) == "pass"
    with pytest.raises(EvalError, match="not timed"):
        rejudge(world.out, min_speedup=1)
    assert (world.out / "predictions.parquet").read_bytes() == stored


def test_damaged_records_are_an_error(world):
    path = world.out / "predictions.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(EvalError, match="damaged"):
        rejudge(world.out)
    assert run_again(world, max_drop="20%").verdict == rejudge(world.out).verdict == "pass"


def test_models_get_unique_names(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    paths = [save_model(tmp_path / name, 0) for name in ("a/model.onnx", "b/model.onnx", "b/x.onnx", "b/x.onnx")]
    assert list(named(paths)) == ["a/model", "b/model", "x", "x (4)"]
