"""Output folders of released versions. They are never regenerated: every later version must open them as they are."""

import json
import shutil
from pathlib import Path

import pytest

from olive_image_eval import rejudge
from olive_image_eval.api.output import read_report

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
    assert (now.verdict, now.samples, now.label_changes) == (then.verdict, then.samples, then.label_changes)
    assert now.candidates[0]["drop"] == pytest.approx(then.candidates[0]["drop"])
    assert [(each.name, each.verdict) for each in now.candidates[0].checks] == [
        (each.name, each.verdict) for each in then.candidates[0].checks
    ]
    assert len(now.candidates[0].slices) == len(then.candidates[0].slices)


def test_schema_1_learns_how_its_labels_were_matched(folder):
    assert rejudge(folder).run.labels.matched_by == "assumption"
