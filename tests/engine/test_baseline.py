import shutil

import pytest

from olive_image_eval import EvalError, compare, evaluate
from tests.scripted import QUICK, make_world, save_image


@pytest.fixture
def world(tmp_path):
    world = make_world(tmp_path, both_right=30, lost=4, gained=1, both_wrong=2)
    compare(world.reference, world.twin, data=world.data, out=tmp_path / "release", max_drop="20%", **QUICK)
    return world


def against_release(world, **options):
    return compare(world.root / "release", world.candidate, **{"data": world.data, "no_latency": True, **options})


def test_last_releases_candidate_is_the_reference_and_need_not_exist_any_more(world):
    world.twin.unlink()
    (world.data / "0" / "00000.png").rename(world.data / "0" / "renamed.png")
    report = against_release(world, out=world.out)
    assert (report.reference.name, report.reference.top1) == ("baseline twin", 34 / 37)
    assert (report.candidates[0].lost, report.candidates[0].gained) == (4, 1)
    assert against_release(world, baseline_model="float").reference.name == "baseline float"


@pytest.mark.parametrize(
    ("change", "evaluated", "top1", "code"),
    [
        (lambda data: (data / "0" / "00000.png").unlink(), 36, 33 / 36, "baseline_shares_images"),
        (lambda data: save_image(data / "0" / "00000.png", (0, 0, 0), 999), 36, 33 / 36, "baseline_shares_images"),
        (lambda data: shutil.move(data / "0" / "00000.png", data / "1"), 37, 33 / 37, "baseline_relabelled"),
        (
            lambda data: shutil.copy(data / "0" / "00008.png", data / "0" / "00000.png"),
            37,
            33 / 36,
            "baseline_shares_images",
        ),
    ],
    ids=["removed", "replaced", "relabelled", "duplicated"],
)
def test_data_that_differs_a_little_is_judged_on_what_is_shared(world, change, evaluated, top1, code):
    before = {each.code for each in against_release(world).findings}
    change(world.data)
    report = against_release(world)
    assert (report.samples.evaluated, report.reference.top1) == (evaluated, top1)
    assert code in {each.code for each in report.findings} - before


def test_a_stored_run_can_be_the_candidate(world):
    evaluate(world.candidate, data=world.data, out=world.out, **QUICK)
    for reference in (world.reference, world.root / "release"):
        (candidate,) = compare(reference, world.out, data=world.data, **QUICK).candidates
        assert (candidate.lost, candidate.gained) == (4, 1)


def test_what_the_baseline_skipped_is_skipped_again(world):
    (world.data / "0" / "empty.png").write_bytes(b"")
    evaluate(world.reference, data=world.data, out=world.root / "release", skip_invalid=1, **QUICK)
    assert against_release(world, skip_invalid=1).samples.skipped == 1


def test_the_records_file_alone_will_do(world):
    kept = shutil.copy(world.root / "release" / "predictions.parquet", world.root / "v1.parquet")
    assert compare(kept, world.candidate, data=world.data, no_latency=True).candidates[0].lost == 4


def test_a_model_that_failed_is_no_baseline_unless_named(world):
    compare(world.reference, world.candidate, data=world.data, out=world.root / "release", rule="point", **QUICK)
    with pytest.raises(EvalError, match="verdict fail"):
        against_release(world)
    assert against_release(world, baseline_model="float").candidates[0].lost == 4


def test_what_a_baseline_cannot_do(world):
    with pytest.raises(EvalError, match="would be overwritten"):
        against_release(world, out=world.root / "release")
    with pytest.raises(EvalError, match="against a stored run"):
        against_release(world, min_speedup=1, no_latency=False)
    compare(world.reference, [world.twin, world.candidate], data=world.data, out=world.root / "release", **QUICK)
    with pytest.raises(EvalError, match="--baseline-model"):
        against_release(world)
    evaluate(world.reference, data=world.data, out=world.root / "release", num_parts=2, **QUICK)
    with pytest.raises(EvalError, match="one part"):
        against_release(world)


def test_images_that_now_serve_for_calibration_are_no_difference_in_the_data(world):
    calibration = shutil.copytree(world.data / "0", world.root / "calibration")
    report = against_release(world, calibration=calibration)
    assert report.samples.evaluated == 32
    assert "baseline_shares_images" not in {each.code for each in report.findings}
