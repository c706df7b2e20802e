import shutil

import pytest

from olive_image_eval import EvalError, compare, evaluate, rejudge
from olive_image_eval.api.gate import gate
from olive_image_eval.facts import Placement, Timing
from olive_image_eval.options.limits import Limits
from olive_image_eval.store.records_file import read_records
from tests.scripted import PREPROCESS, QUICK, make_world, save_image, save_model


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    world = make_world(tmp_path_factory.mktemp("gate"), both_right=383, lost=14, gained=7, both_wrong=96)
    compare(world.reference, world.candidate, data=world.data, out=world.out, no_cache=True, **QUICK)
    return world


def test_the_numbers_of_a_comparison(world):
    report = rejudge(world.out)
    (candidate,) = report["candidates"]
    assert (report["schema"], report["verdict"], report.exit_code) == (1, "inconclusive", 4)
    assert (report.samples.evaluated, report.reference.top1, candidate["top1"]) == (500, 0.794, 0.78)
    assert (candidate["lost"], candidate["gained"], candidate["agreement"]) == (14, 7, 0.958)
    assert candidate["drop"] == pytest.approx({"estimate": 0.014, "low": -0.0011, "high": 0.0305}, abs=5e-5)
    assert candidate["checks"][0]["images_needed"] > 10_000


@pytest.mark.parametrize(
    ("limits", "verdict", "exit_code"),
    [
        ({"max_drop": "4%"}, "pass", 0),
        ({"max_drop": "30%"}, "pass", 0),
        ({"rule": "point"}, "fail", 3),
        ({"rule": "point", "max_drop": 0.014}, "pass", 0),
        ({"on_inconclusive": "allow"}, "inconclusive", 0),
        ({"on_inconclusive": "allow", "min_accuracy": "90%"}, "fail", 3),
        ({"max_drop": "4%", "max_top5_drop": "1%"}, "inconclusive", 4),
        ({"max_drop": "4%", "min_relative_accuracy": "99%", "rule": "point"}, "fail", 3),
        ({"max_drop": "4%", "min_relative_accuracy": "95%"}, "pass", 0),
        ({"max_drop": "4%", "min_accuracy": 0.77}, "inconclusive", 4),
        ({"max_drop": "4%", "min_agreement": "99%"}, "fail", 3),
        ({"max_drop": "4%", "max_size_mb": 0.001}, "fail", 3),
        ({"max_drop": "4%", "max_size_mb": 1}, "pass", 0),
    ],
)
def test_limits(world, limits, verdict, exit_code):
    report = rejudge(world.out, **limits)
    assert (report.verdict, report.exit_code) == (verdict, exit_code)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_drop": 1}, "Write 1%"),
        ({"max_drop": "0.5"}, "Write 0.5%"),
        ({"max_drop": "5e-1"}, "% sign"),
        ({"max_drop": "nan"}, "--max-drop"),
        ({"max_drop": "-1%"}, "not between 0 and 1"),
        ({"min_accuracy": 75}, "or 75%"),
        ({"min_accuracy": "0,75"}, "not a share"),
        ({"max_dorp": 0.1}, "Did you mean 'max_drop'"),
        ({"max_samples": 0}, "--max-samples"),
        ({"num_parts": 2}, "needs --out"),
        ({"baseline_model": "x"}, "needs a stored run"),
        ({"ray_resource": "npu"}, "needs --ray"),
        ({"ops_script": "nowhere.py"}, "nowhere.py failed"),
        ({"min_speedup": 1.5}, "cannot be measured: --no-latency"),
        ({"early_stop": True, "rule": "point"}, "cannot judge a run with --early-stop"),
    ],
)
def test_refused_options(world, options, message):
    with pytest.raises(EvalError, match=message):
        compare(world.reference, world.candidate, data=world.data, **QUICK, **options)


def test_the_worst_candidate_decides(world):
    report = compare(world.reference, [world.twin, world.candidate], data=world.data, rule="point", **QUICK)
    assert [(each.name, each.verdict) for each in report.candidates] == [("twin", "pass"), ("int8", "fail")]
    assert report.verdict == "fail"


def test_a_small_sample_is_warned_of_before_inference(world, caplog):
    report = compare(world.reference, world.twin, data=world.data, max_samples=100, **QUICK)
    assert "at least 268 images" in caplog.text
    assert report.verdict == "inconclusive"


def test_scores_that_are_no_numbers_never_pass(world, tmp_path):
    broken = save_model(tmp_path / "nan.onnx", 0, scale=float("nan"))
    report = compare(world.reference, broken, data=world.data, max_drop="100%", **QUICK)
    assert (report.verdict, report.candidates[0].top1, report.candidates[0].non_finite) == ("fail", 0, 500)
    assert compare(broken, world.candidate, data=world.data, **QUICK).verdict == "error"
    assert evaluate(broken, data=world.data, **QUICK).verdict == "fail"


def test_two_models_that_guess_do_not_pass(tmp_path):
    world = make_world(tmp_path, both_right=40, both_wrong=280)
    report = compare(world.reference, world.twin, data=world.data, out=world.out, on_inconclusive="allow", **QUICK)
    assert (report.verdict, report.exit_code) == ("error", 2)
    assert "labels or the preprocessing are probably wrong" in report.summary
    assert len(read_records(world.out).ids) == 320


def test_two_models_that_ignore_their_input_do_not_pass_on_agreement(world, tmp_path):
    blind = [save_model(tmp_path / f"{channel}.onnx", channel, scale=0) for channel in (0, 1)]
    assert compare(*blind, data=str(world.data / "*" / "*"), min_agreement=0.9, **QUICK).verdict == "error"


def test_copies_of_an_image_are_warned_of(world, tmp_path):
    for number in range(30):
        save_image(tmp_path / str(number % 3) / f"{number}.png", (number % 3,) * 3, 0)
    report = compare(world.reference, world.candidate, data=tmp_path, **QUICK)
    assert any(warning.startswith("27 of the 30 images are copies") for warning in report.warnings)


def test_a_larger_batch_cannot_buy_a_speedup(world, tmp_path):
    models = [save_model(tmp_path / f"{batch}.onnx", 0, batch=batch) for batch in (1, 32)]
    with pytest.raises(EvalError, match="different batch sizes"):
        compare(*models, data=world.data, preprocess=PREPROCESS, latency_seconds=0.01, min_speedup=2)


def test_without_labels(world, tmp_path):
    for serial in range(60):
        save_image(tmp_path / f"{serial}.png", (serial % 8, serial % 8 + (serial < 3), 0), serial)
    with pytest.raises(EvalError, match="--min-agreement 95%"):
        compare(world.reference, world.candidate, data=tmp_path, **QUICK)
    with pytest.raises(EvalError, match="--max-drop cannot be measured"):
        compare(world.reference, world.candidate, data=tmp_path, max_drop="1%", min_agreement=0.5, **QUICK)
    report = compare(world.reference, world.candidate, data=tmp_path, min_agreement=0.8, **QUICK)
    assert (report.verdict, report.candidates[0].agreement, report.candidates[0].top1) == ("pass", 0.95, None)
    predicted = evaluate(world.reference, data=tmp_path, **QUICK)
    assert (predicted.verdict, predicted.exit_code, predicted.samples.labelled) == (None, 0, 0)


def test_partly_labelled_data_reports_both_counts(world, tmp_path):
    shutil.copytree(world.data / "0", tmp_path / "0")
    names = sorted(path.name for path in (tmp_path / "0").iterdir())[:20]
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(f"0/{n},{-(i < 5)}\n" for i, n in enumerate(names)))
    report = compare(world.reference, world.twin, data=tmp_path / "list.csv", **QUICK)
    assert (report.samples.evaluated, report.samples.labelled, report.reference.top1) == (20, 15, 1)
    assert any("15 of 20" in warning for warning in report.warnings)


def test_evaluate_gates_one_model_on_absolute_limits(world):
    assert evaluate(world.reference, data=world.data, min_accuracy="70%", **QUICK).verdict == "pass"
    assert evaluate(world.reference, data=world.data, min_accuracy="90%", **QUICK).verdict == "fail"
    with pytest.raises(EvalError, match="no reference"):
        evaluate(world.reference, data=world.data, max_drop="1%", **QUICK)


def test_latency_is_measured_even_when_the_predictions_are_cached(world):
    options = {"data": world.data, "preprocess": PREPROCESS, "latency_seconds": 0.01, "max_latency_ms": 1e5}
    first, second = (compare(world.reference, world.twin, **options) for _ in range(2))
    assert second.run.models[1].cached == 500
    assert second.run.models[1].timing.blocks_ms != first.run.models[1].timing.blocks_ms
    assert [check.name for check in second.candidates[0].checks] == ["max_drop", "max_latency_ms"]


@pytest.mark.parametrize(
    ("candidate_ms", "verdict"), [((4.9, 5, 5.1), "pass"), ((9.9, 10, 10.1), "fail"), ((4, 6.5, 12), "inconclusive")]
)
def test_noisy_timing_is_inconclusive(world, candidate_ms, verdict):
    records = read_records(world.out)
    for model, blocks in zip(records.facts.models, ((10, 10, 10), candidate_ms), strict=True):
        blocks_ms = [[ms] * 5 for ms in blocks for _ in range(8)]
        model.timing = Timing(
            provider="CPUExecutionProvider", batch_size=1, threads=1, startup_ms=1, blocks_ms=blocks_ms
        )
    assert gate(records, Limits.parse({"max_drop": "4%", "min_speedup": 1.5})).verdict == verdict


@pytest.mark.parametrize(
    ("fallback", "limits", "verdict"),
    [
        ({"QuantizeLinear": 2}, {}, "pass"),
        ({"Conv": 1}, {}, "fail"),
        ({"QLinearMatMul": 1}, {}, "fail"),
        ({"Conv": 1}, {"max_fallback": "10%"}, "pass"),
        ({"Relu": 2}, {"max_fallback": "10%"}, "fail"),
    ],
)
def test_fallback(world, fallback, limits, verdict):
    records = read_records(world.out)
    nodes = {"QNNExecutionProvider": 10, "CPUExecutionProvider": sum(fallback.values())}
    placement = Placement(provider="QNNExecutionProvider", device="npu", nodes=nodes, fallback_ops=fallback)
    records.facts.models[1].placement = placement
    assert gate(records, Limits.parse({"max_drop": "4%", **limits})).verdict == verdict
