"""What the gate says beside its verdict, and that its cures lead to the right result."""

import json
import shlex
import shutil

import numpy as np
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from olive_image_eval import EvalError, rejudge
from olive_image_eval.cli.main import app
from tests.gate.pairs_averages import EARLY, MANY, NIGHT_LOST, NINE, RARE_LOST, class_all_invalid
from tests.gate.pairs_choices import among
from tests.gate.pairs_labels import NAMES, SHIFTED, SWAPPED, subset
from tests.gate.suite import Row, images, pasted, right


def in_every_report(bench, words):
    return all(
        words in (bench.out / name).read_text() for name in ("report.json", "report.md", "report.html", "junit.xml")
    )


def test_recall_and_precision_are_scikit_learns(bench):
    truth, answers = np.random.default_rng(0).integers(10, size=(2, 400))
    answers = np.where(np.arange(400) % 4, truth, answers)
    (candidate,) = bench.judge([Row(t, t, a) for t, a in zip(truth, answers, strict=True)]).candidates
    precision, recall, _, support = metrics.precision_recall_fscore_support(truth, answers)
    found = [(each.precision, each.recall, each.images) for each in candidate.classes]
    np.testing.assert_allclose(found, np.column_stack([precision, recall, support]))


def test_a_class_that_lost_beyond_chance_is_named_though_the_model_passes(bench):
    names = [*NAMES[:9], "zebra"]
    report = bench.judge(RARE_LOST, labels=names, max_drop="5%", max_class_drop="none", out=bench.out)
    assert report.verdict == "pass"
    assert any("zebra" in warning for warning in report.warnings)
    assert in_every_report(bench, "zebra")


def test_slices_are_kept_and_judged_again_after_a_merge(bench):
    parts = [bench.folder / str(part) for part in range(2)]
    for part, out in enumerate(parts):
        bench.judge(NIGHT_LOST, slice_by=["camera"], max_drop="5%", num_parts=2, part_index=part, out=out)
    (candidate,) = rejudge(parts, out=bench.out).candidates
    slices = [(each.value, each.images, each.top1, each.lost, each.beyond_chance) for each in candidate.slices]
    assert (candidate.verdict, slices) == ("fail", [("day", 500, 1, 0, False), ("night", 10, 0, 10, True)])
    assert rejudge(bench.out, max_slice_drop="none").verdict == "pass"
    with pytest.raises(EvalError, match="did not keep the column 'site'"):
        rejudge(bench.out, slice_by="site")


def test_probes_stay_out_of_the_betting_test(bench):
    rows = MANY + images(10, 9, after=0)
    guarded, bare = bench.judge(rows, out=bench.out, **EARLY), bench.judge(rows, max_class_drop="none", **EARLY)
    assert guarded.run.data.probes == guarded.samples.evaluated - bare.samples.evaluated > 0
    assert guarded.candidates[0].drop == bare.candidates[0].drop
    assert rejudge(bench.out).candidates[0].checks == guarded.candidates[0].checks


def test_classes_that_were_never_judged_are_listed(bench):
    assert bench.judge(right(140, [0, 9])).unjudged_classes == list(range(1, 9))
    report = class_all_invalid(bench)
    assert (report.unjudged_classes, {image.label for image in report.run.data.skipped}) == ([3], {3})
    assert any("invalid" in warning and "'3'" in warning for warning in report.warnings)


def test_copies_count_once_across_parts(bench):
    rows = right(4) + images(3, 0, after=1)
    parts = [bench.folder / str(part) for part in range(3)]
    for part, out in enumerate(parts):
        bench.judge(pasted(rows, 6), num_parts=3, part_index=part, out=out)
    merged = rejudge(parts, out=bench.out)
    assert (merged.samples.distinct, merged.candidates[0].drop) == (43, bench.judge(rows).candidates[0].drop)


def test_copies_with_different_labels_share_one_weight(bench):
    data = bench.class_folders(range(10), "0123456789")
    shutil.copy(data / "0" / "0.png", data / "5")
    model = bench.classifier("float", range(10))
    assert bench.compare(model, model, data).reference.top1 == 0.95


@pytest.mark.parametrize(
    ("rows", "options", "top1"),
    [
        (SWAPPED, {}, 1),
        (SHIFTED, {"folders": NAMES}, 1),
        (subset(30, 1), {"classes": 1000}, 0.1),
        (subset(30, 1), {"classes": 1001}, 0.1),
    ],
)
def test_the_suggested_map_gives_the_true_result(bench, rows, options, top1):
    suggested = bench.judge(rows, out=bench.out, **options).suggested_label_map
    file = bench.out / "suggested-label-map.json"
    assert json.loads(file.read_text()) == suggested
    data = bench.folder / ("images" if "folders" in options else "list.csv")
    report = bench.compare(bench.folder / "float.onnx", bench.folder / "int8.onnx", data, label_map=file, out=bench.out)
    assert (report.reference.top1, report.candidates[0].top1, report.suggested_label_map) == (1, top1, None)


def test_an_order_that_the_user_gave_is_doubted_too(bench):
    report = bench.judge(SWAPPED, folders=NAMES, labels=NAMES)
    assert (report.verdict, report.suggested_label_map["i"], report.suggested_label_map["j"]) == ("error", 9, 8)


@pytest.mark.parametrize(
    ("option", "misread", "plain"),
    [
        ("max_drop", "0.1", "10%"),
        ("max_class_drop", 0.2, "20%"),
        ("max_fallback", "1", "100%"),
        ("skip_invalid", "1.0", "1%"),
    ],
)
def test_a_limit_that_is_easily_misread_is_refused(bench, option, misread, plain):
    with pytest.raises(EvalError, match=plain):
        bench.judge(NINE, **{option: misread})


def test_top5_of_five_classes_is_said_to_gate_nothing(bench):
    rows = right(60, range(5))
    assert any("--max-top5-drop" in warning for warning in bench.judge(rows, 5, max_top5_drop="1%").warnings)
    assert not any("--max-top5-drop" in warning for warning in bench.judge(rows, 6, max_top5_drop="1%").warnings)


def test_each_candidate_gets_its_own_next_step(bench):
    report = among(0, 3, 7, 60)(bench)
    assert [each.verdict for each in report.candidates] == ["pass", "inconclusive", "inconclusive", "fail"]
    steps = dict(step.split(": ", 1) for step in report.next_steps if step.startswith("int8-"))
    assert list(steps) == ["int8-1", "int8-2", "int8-3"]
    assert ("as a pass" in steps["int8-1"], "as a fail" in steps["int8-2"]) == (True, True)


def test_the_pick_is_named_and_shares_the_risk(bench):
    report = among(50, 0, 3)(bench, pick="smallest", out=bench.out)
    assert (report.exit_code, report.picked, report.alpha) == (0, "int8-1", 0.05 / 3)
    assert "<failure" not in (bench.out / "junit.xml").read_text()


def test_the_command_of_a_run_repeats_it(bench):
    limits = {
        "max_drop": "30%",
        "min_recall": ["1=50%", "2=40%"],
        "slice_by": ["camera", "site"],
        "max_slice_drop": "none",
    }
    report = bench.judge(NIGHT_LOST, labels=NAMES, **limits)
    again = json.loads(CliRunner().invoke(app, [*shlex.split(report.run.command)[1:], "--json"]).stdout)
    assert (again["limits"], again["candidates"][0]["checks"]) == (report.limits, report["candidates"][0]["checks"])


def test_quantizing_is_not_blamed_for_an_accuracy_that_the_reference_lacks_too(bench):
    report = bench.judge(right(40) + images(100, 0, before=1), min_accuracy="99%")
    assert (report.verdict, len(report.next_steps)) == ("fail", 1)
    assert "reference misses --min-accuracy too, with 80.00%" in report.next_steps[0]
