import json

import pytest

from olive_image_eval import EvalError, compare, rejudge
from olive_image_eval.api.models import named
from olive_image_eval.store.records_file import read_records
from tests.scripted import QUICK, make_world, rows, save_model

FILES = ["junit.xml", "predictions.parquet", "report.html", "report.json", "report.md"]


@pytest.fixture
def world(tmp_path):
    world = make_world(tmp_path, both_right=40, lost=2)
    compare(world.reference, world.candidate, data=world.data, out=world.out, max_drop="20%", csv=True, **QUICK)
    return world


def verdict(folder):
    return json.loads((folder / "report.json").read_text())["verdict"]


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
    assert sorted(path.name for path in world.out.iterdir()) == FILES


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


def test_an_output_folder_among_the_classes_is_no_class(world):
    for _ in range(2):
        report = compare(world.reference, world.candidate, data=world.data, out=world.data / "0-report", **QUICK)
        assert (report.reference.top1, len(report.run.labels.mapping)) == (1, 8)


def test_thumbnails_can_be_removed_afterwards(world):
    assert len(read_records(world.out).thumbnails) == 2
    rejudge(world.out, no_thumbnails=True)
    assert read_records(world.out).thumbnails == {}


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


def test_models_get_unique_names(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    paths = [save_model(tmp_path / name, 0) for name in ("a/model.onnx", "b/model.onnx", "b/x.onnx", "b/x.onnx")]
    assert list(named(paths)) == ["a/model", "b/model", "x", "x (4)"]
