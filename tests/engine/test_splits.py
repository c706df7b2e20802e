"""Calibration, search and verdict share no picture, under whatever name."""

import shutil

import pytest

from olive_image_eval import EvalError, compare, evaluate, rejudge
from olive_image_eval.engine.images import split_images
from olive_image_eval.options.run import MeasureOptions
from tests.scripted import QUICK, make_world, rows


@pytest.fixture
def world(tmp_path):
    return make_world(tmp_path, both_right=30, lost=4, gained=1, both_wrong=2)


def copied(files, folder):
    folder.mkdir(exist_ok=True)
    for file in files:
        shutil.copy(file, folder / f"copy-{file.name}")
    return folder


def test_calibration_images_are_not_judged_under_any_name(world):
    calibration = copied(sorted(world.data.glob("*/*"))[:3], world.root / "calibration")
    options = {"data": world.data, "calibration": calibration, **QUICK}
    report = compare(world.reference, world.candidate, out=world.out, **options)
    assert (report.samples.selected, report.samples.evaluated, report.run.data.calibration_overlap) == (34, 34, 0)
    assert [each.details for each in report.findings if each.code == "calibration_images_left_out"] == [{"count": 3}]
    assert not {row["id"] for row in rows(world.out)} & {"0/00000.png", "0/00008.png", "0/00016.png"}

    parts = [world.root / name for name in "ab"]
    for index, part in enumerate(parts):
        compare(world.reference, world.candidate, out=part, num_parts=2, part_index=index, **options)
    assert rejudge(parts, out=world.root / "merged").candidates == report.candidates


def test_with_nothing_left_to_judge_the_cure_is_to_reserve(world):
    with pytest.raises(EvalError, match="--reserve"):
        compare(world.reference, world.candidate, data=world.data, calibration=world.data, **QUICK)
    report = compare(world.reference, world.candidate, data=world.data, reserve=7, **QUICK)
    assert report.samples.evaluated == 30
    assert "calibration_images_left_out" not in {each.code for each in report.findings}


def test_the_splits_share_no_picture_where_every_picture_has_a_copy(world):
    for folder in world.data.iterdir():
        copied(list(folder.iterdir()), folder)
    splits = split_images(world.data, MeasureOptions(reserve=10, **QUICK), halves=True)
    pictures = [set(each.hashes.values()) for each in (splits.calibration, splits.search, splits.verdict)]
    assert all(pictures)
    assert sum(map(len, pictures)) == len(set.union(*pictures)) == 37


def test_the_two_halves_are_disjoint_and_cover_the_data(world):
    ids = []
    for half in ("search", "verdict"):
        evaluate(world.reference, data=world.data, out=world.out, half=half, **QUICK)
        ids.append({row["id"] for row in rows(world.out)})
    assert (len(ids[0]), len(ids[1]), len(ids[0] | ids[1])) == (18, 19, 37)
