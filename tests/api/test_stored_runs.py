"""Output folders of released versions. They are never regenerated: every later version must open them as they are."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from olive_image_eval import EvalError, compare, rejudge
from olive_image_eval.api.output import read_report
from olive_image_eval.store.folder import MANIFEST_FILE, VERDICT_FILES
from olive_image_eval.store.model_files import ModelFiles
from olive_image_eval.store.records_file import read_records
from tests.gate.suite import Bench
from tests.scripted import QUICK, make_world

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURES / "schema-1", tmp_path / "run")


def test_schema_1_is_judged_again_to_the_same_figures(folder):
    then = json.loads((folder / "report.json").read_text())
    assert read_report(folder).verdict == "pass"
    now = rejudge(folder, csv=True)
    assert (now.verdict, now.samples.evaluated, now.reference.top1) == ("pass", 1097, then["reference"]["top1"])
    for name in ("top1", "top5", "lost", "gained", "agreement", "drop", "speedup"):
        assert now.candidates[0][name] == pytest.approx(then["candidates"][0][name])
    assert rejudge(folder, min_accuracy="100%").verdict == "fail"


@pytest.mark.parametrize("name", ["stopped-early", "label-changes", "embedding"])
def test_schema_2_is_judged_again_to_the_same_figures(name, tmp_path):
    folder = shutil.copytree(FIXTURES / "schema-2" / name, tmp_path / "run")
    then, now = read_report(folder), rejudge(folder)
    assert (now.verdict, now.label_changes) == (then.verdict, then.label_changes)
    assert now.samples == then.samples.replace(groups=then.samples.distinct)
    assert now.candidates[0]["drop"] == pytest.approx(then.candidates[0]["drop"])
    assert [(each.name, each.verdict) for each in now.candidates[0].checks] == [
        (each.name, each.verdict) for each in then.candidates[0].checks
    ]
    assert len(now.candidates[0].slices) == len(then.candidates[0].slices)


@pytest.mark.parametrize("name", ["groups-and-watched", "detection", "segmentation"])
def test_schema_3_is_judged_again_to_the_same_figures(name, tmp_path):
    folder = shutil.copytree(FIXTURES / "schema-3" / name, tmp_path / "run")
    then, now = read_report(folder), rejudge(folder)
    assert (now.verdict, now.samples) == (then.verdict, then.samples)
    assert now.candidates[0]["drop"] == pytest.approx(then.candidates[0]["drop"])
    assert now.run.models[1].watched.keys() == ({"colour"} if name == "groups-and-watched" else set())


def test_schema_1_learns_how_its_labels_were_matched(folder):
    assert rejudge(folder).run.labels.matched_by == "assumption"


def test_schema_1_serves_as_a_baseline(folder):
    then = read_report(folder).candidates[0]
    report = compare(folder, folder, data="sklearn:digits", split="test", no_latency=True)
    assert (report.verdict, report.samples.evaluated, report.reference.top1) == ("pass", 1097, then.top1)


@pytest.mark.parametrize(
    ("name", "options"),
    [("embedding", {"task": "embedding", "min_cosine": 0.99}), ("label-changes", {"min_agreement": "90%"})],
)
def test_schema_2_serves_as_a_baseline(name, options, tmp_path):
    """Today's model answers as the stored one did, on the same 120 pictures."""
    folder, bench = FIXTURES / "schema-2" / name, Bench(tmp_path, tmp_path)
    stored = read_records(folder).predictions[1]
    model = bench.model("new", stored["embedding"] if name == "embedding" else np.eye(10)[stored["top_k"][:, 0]])
    report = bench.compare(folder, model, bench.listing([None] * 120), baseline_model="int8", rule="point", **options)
    assert (report.verdict, report.samples.evaluated, report.reference.name) == ("pass", 120, "baseline int8")


@pytest.mark.parametrize("name", ["schema-1", "schema-2/stopped-early", "schema-2/label-changes", "schema-2/embedding"])
def test_a_released_folder_can_be_the_output_again(name, tmp_path):
    world = make_world(tmp_path, both_right=8)
    shutil.copytree(FIXTURES / name, world.out)
    lists = {path.name: path.read_bytes() for path in world.out.glob("*.csv")}
    compare(world.reference, world.twin, data=world.data, out=world.out, **QUICK)
    assert {path.name for path in world.out.iterdir()} == {MANIFEST_FILE, *VERDICT_FILES, "predictions.parquet", *lists}
    assert {name: (world.out / name).read_bytes() for name in lists} == lists
    assert len(read_records(world.out).ids) == 8


def test_another_tools_file_in_a_released_folder_is_left_alone(folder):
    (folder / "junit.xml").write_text("<testsuites name='pytest'/>")
    with pytest.raises(EvalError, match=r"junit\.xml is not from"):
        rejudge(folder)
    assert (folder / "junit.xml").read_text() == "<testsuites name='pytest'/>"
    assert read_report(folder).verdict == "error"


@pytest.mark.parametrize("command", ["tune", "repair"])
def test_the_model_in_a_released_folder_is_known_by_the_list_beside_it(folder, command):
    files = ModelFiles(command, ("model.onnx",))
    (folder / f"{command}.json").write_text(json.dumps({"files": {"model.onnx": hashlib.sha256(b"won").hexdigest()}}))
    (folder / "model.onnx").write_bytes(b"edited")
    rejudge(folder)
    with pytest.raises(EvalError, match=f"not as {command} left it"):
        files.require_replaceable(folder)
    (folder / "model.onnx").write_bytes(b"won")
    assert [each.code for each in files.replace(folder, {}, {}, passed=False)] == ["earlier_model_moved"]

    (folder / ".previous/model.onnx").rename(folder / "model.onnx")  # It is now the user's.
    with pytest.raises(EvalError, match=f"not as {command} left it"):
        files.replace(folder, {}, {}, passed=False)
    assert (folder / "model.onnx").read_bytes() == b"won"
