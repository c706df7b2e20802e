"""`init --from`. test_recipe_runs.py runs what it writes."""

import json
from pathlib import Path

import onnx
import pytest
from typer.testing import CliRunner

from olive_image_eval.cli.main import app
from olive_image_eval.errors import EvalError
from olive_image_eval.workflow.file import values_named
from olive_image_eval.workflow.goals import goal_limits
from olive_image_eval.workflow.inputs import DEMO_PREPROCESSING
from olive_image_eval.workflow.recipe.convert import convert_recipe
from tests.runners.onnx.models import save
from tests.scripted import make_world
from tests.workflow.recipes import SHAPES, metric, recipe, write_configurations

SMALL = f"{DEMO_PREPROCESSING}|resize(8)"


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_world(tmp_path, both_right=10)
    write_configurations("theirs")
    # It reads the first row of an image, as the scripted models do, whatever the image's height.
    nodes = [
        onnx.helper.make_node("Gather", ["x", "first"], ["row"], axis=2),
        onnx.helper.make_node("Gather", ["row", "first"], ["y"], axis=1),
    ]
    inputs, outputs = [("x", onnx.TensorProto.FLOAT, ["batch", 3, "h", 8])], [("y", onnx.TensorProto.FLOAT, None)]
    save(Path("theirs/float.onnx"), nodes, inputs, outputs, {"first": 0})


def converted(workflow, out="ours", data="data", **options):
    Path("theirs/recipe.json").write_text(json.dumps(workflow))
    return convert_recipe(Path("theirs/recipe.json"), data, Path(out), {"preprocess": SMALL, **options})


def gate_of(workflow, **options):
    return converted(workflow, **options).workflow["evaluators"]["gate"]


def with_metrics(shape, *metrics):
    return recipe(shape) | {"evaluators": {"stock": {"metrics": list(metrics)}}}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_keeps_its_passes_search_and_target(shape):
    theirs = recipe(shape)
    draft = converted(theirs)
    ours = json.loads(draft.files["workflow.json"].replace("calibration_data_config", "photos"))
    for settings in ours["passes"].values():
        if settings["type"] == "OpenVINOQuantization":
            assert f"def {settings.pop('transform_fn')}(" in draft.scripts[settings.pop("user_script")]
    for kept in ("passes", "search_strategy", "systems", "host", "target", "output_dir", "cache_dir"):
        assert ours.get(kept) == theirs.get(kept)
    assert Path("ours", ours["input_model"].get("model_path") or ours["input_model"]["model_script"]).resolve().exists()
    assert set(values_named("user_script", ours)) == set(draft.scripts)
    assert len(ours["data_configs"]) == any(values_named("data_config", theirs["passes"]))
    for changed in (name for name in ours.keys() - {"data_configs", "evaluators", "input_model"}):
        assert ours[changed] == theirs.get(changed) or any(changed in note for note in draft.notes)


@pytest.mark.parametrize(
    ("shape", "layout", "batch"), [("qnn", None, None), ("vitisai-nhwc", "HWC", None), ("qnn-fixed", None, 2)]
)
def test_a_pass_gets_images_as_its_model_takes_them(shape, layout, batch):
    (config,) = converted(recipe(shape)).workflow["data_configs"]
    assert config["pre_process_data_config"].get("layout") == layout
    assert config["dataloader_config"].get("batch_size") == batch


@pytest.mark.parametrize(
    ("kind", "sub_type", "goal", "limits"),
    [
        ("accuracy", "accuracy_score", ("max-degradation", 0.05), {"max_drop": "5%"}),
        ("accuracy", "accuracy_score", ("max-degradation", 0), {"max_drop": "0%"}),
        ("accuracy", "accuracy_score", ("min-improvement", -0.02), {"max_drop": "2%"}),
        (
            "accuracy",
            "accuracy_score",
            ("percent-max-degradation", 2),
            {"min_relative_accuracy": 0.98, "max_drop": "2%"},
        ),
        ("throughput", "avg", ("threshold", 200), {"max_latency_ms": 5}),
        ("accuracy", "accuracy_score", ("threshold", 0.7), {"min_accuracy": 0.7}),
        ("latency", "avg", ("percent-min-improvement", 20), {"min_speedup": 1.25}),
        ("latency", "p50", ("percent-max-degradation", 25), {"min_speedup": 0.8}),
        ("latency", "avg", ("threshold", 12), {"max_latency_ms": 12}),
        ("throughput", "avg", ("percent-min-improvement", 20), {"min_speedup": 1.2}),
        ("size_on_disk", "bytes", ("threshold", 5e6), {"max_size_mb": 5}),
        ("accuracy", "accuracy_score", ("min-improvement", 0.02), {}),
        ("accuracy", "f1_score", ("max-degradation", 0.05), {}),
        ("latency", "p99", ("threshold", 12), {}),
    ],
)
def test_goals_become_limits_or_are_named_as_dropped(kind, sub_type, goal, limits):
    draft = converted(with_metrics("directml", metric(kind, sub_type, goal=goal)))
    gate = draft.workflow["evaluators"]["gate"]
    assert {name: gate[name] for name in gate if name.startswith(("min_", "max_"))} == {"max_drop": "1%", **limits}
    assert any("dropped" in note for note in draft.notes) == (not limits)


def test_qnn_preprocessing_never_meets_a_model_with_metadata():
    def kinds():
        return [each["type"] for each in converted(recipe("qnn-fixed")).workflow["passes"].values()][:2]

    assert kinds() == ["QNNPreprocess", "DynamicToFixedShape"]
    model = onnx.load("theirs/float.onnx")
    onnx.helper.set_model_props(model, {"author": "us"})
    onnx.save(model, "theirs/float.onnx")
    assert kinds() == ["DynamicToFixedShape", "OnnxOpVersionConversion"]


def test_a_flag_outranks_a_goal_and_a_search_keeps_its_priorities():
    metrics = metric("latency", "avg", 1), metric("accuracy", "accuracy_score", 3, ("max-degradation", 0.05))
    gate = gate_of(with_metrics("search", *metrics, metric("accuracy", "f1_score", 2)), max_drop="2%")
    assert gate["max_drop"] == "2%"
    assert [(each["type"], each["sub_types"]) for each in gate["metrics"]] == [
        ("latency", [{"name": "avg", "priority": 1}]),
        ("accuracy", [{"name": "accuracy_score", "priority": 2}]),
    ]


def test_the_targets_inference_settings_are_taken_over():
    on_npu = {
        "execution_provider": "QNNExecutionProvider",
        "provider_options": [{"backend_path": "QnnHtp.dll", "htp_performance_mode": "burst"}],
        "session_options": {"extra_session_config": {"session.disable_cpu_ep_fallback": "1"}},
    }
    on_cpu = {"execution_provider": "CPUExecutionProvider", "session_options": {"graph_optimization_level": 0}}
    metrics = [
        metric("latency", "avg", user_config={"inference_settings": {"onnx": each}}) for each in (on_npu, on_cpu)
    ]
    gate = gate_of(with_metrics("qnn", *metrics))
    assert gate["provider_options"] == {"backend_type": "htp", "htp_performance_mode": "burst"}
    assert gate["session_options"] == {"session.disable_cpu_ep_fallback": "1"}


def test_nested_settings_and_a_passs_own_evaluator():
    theirs = with_metrics("qnn", metric("accuracy", "accuracy_score", goal=("max-degradation", 0.04)))
    theirs["passes"]["step1"] = [{"type": "OnnxStaticQuantization", "config": {"data_config": {"name": "inline"}}}]
    theirs["passes"]["step2"]["evaluator"] = theirs.pop("evaluator")
    theirs["engine"] = {"cache_config": {"cache_dir": "cache"}, "evaluate_input_model": True}
    ours = converted(theirs).workflow
    assert list(values_named("data_config", ours["passes"])) == [ours["data_configs"][0]["name"]]
    assert list(values_named("evaluator", ours)) == ["gate"]
    assert ours["engine"] == {"cache_config": {"cache_dir": "cache"}}
    assert ours["evaluators"]["gate"]["max_drop"] == "4%"


def test_beside_the_recipe_its_own_user_script_is_left_alone():
    Path("theirs/recipe.json").write_text(json.dumps(recipe("qnn")), encoding="utf-8-sig")
    before = {path: path.read_bytes() for path in Path("theirs").glob("*.*")}
    words = ["init", "--from", "theirs/recipe.json", "--data", "data", "--preprocess", SMALL, "--out", "theirs"]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert {path: path.read_bytes() for path in before} == before
    assert json.loads(Path("theirs/workflow.json").read_text())["input_model"] == recipe("qnn")["input_model"]


def test_all_obstacles_come_at_once():
    theirs = recipe("search") | {"packaging_config": {"type": "Zipfile"}}
    theirs["passes"]["step1"]["user_script"] = "gone.py"
    with pytest.raises(EvalError, match=r"packaging_config.*gone\.py.*\(3, 8, 8\).*nowhere"):
        converted(theirs, data="./nowhere", preprocess="imagenet")


@pytest.mark.parametrize("change", [{"passes": ["convert"]}, {"evaluator": "typo"}, {"input_model": "resnet"}])
def test_a_misshapen_recipe_is_a_clear_error(change):
    with pytest.raises(EvalError):
        converted(recipe("qnn") | change)


def test_a_recipe_that_would_invent_a_head_is_refused():
    Path("theirs/vit/config.json").write_text('{"architectures": ["Dinov2Model"]}')
    with pytest.raises(EvalError, match="would have random weights"):
        converted(recipe("migraphx"))


@pytest.mark.parametrize(
    ("settings", "limits"),
    [({"top_k": 1}, {"max_drop": "1%"}), ({"top_k": 5}, {"max_top5_drop": "1%"}), ({"average": "macro"}, {})],
)
def test_a_goal_on_another_accuracy_is_not_taken_for_top_1(settings, limits):
    score = {"name": "accuracy_score", "metric_config": settings, "goal": {"type": "max-degradation", "value": 0.01}}
    metric = {"name": "accuracy", "type": "accuracy", "sub_types": [score]}
    assert goal_limits([metric], reference_is_timed=True)[0] == limits


@pytest.mark.parametrize(("kind", "batch"), [("latency", 32), ("accuracy", None)])
def test_a_latency_goal_keeps_the_batch_that_it_was_set_for(kind, batch):
    theirs = with_metrics("weights-only", metric(kind, "avg", goal=("threshold", 12)))
    theirs["data_configs"][0]["dataloader_config"] = {"params": {"batch_size": 32}}
    assert gate_of(theirs).get("latency_batch_size") == batch


def test_the_engines_goals_hold_beside_a_passs_own_evaluator():
    theirs = with_metrics("directml", metric("accuracy", "accuracy_score", goal=("threshold", 0.99)))
    theirs["passes"]["step0"]["evaluator"] = {"metrics": [metric("latency", "avg", goal=("threshold", 1))]}
    theirs["passes"]["step1"]["evaluator"] = {"metrics": [metric("latency", "avg", goal=("threshold", 12))]}
    draft = converted(theirs)
    gate = draft.workflow["evaluators"]["gate"]
    assert (gate["min_accuracy"], gate["max_latency_ms"]) == (0.99, 12)
    assert [note for note in draft.notes if "dropped" in note] == [
        "The pass step0 has no evaluator of its own any more, and its goals are dropped."
    ]


@pytest.mark.parametrize(
    "kind", [{"type": "accuracy", "backend": "huggingface_metrics"}, {"type": "huggingface_metrics"}]
)
def test_hugging_faces_accuracy_is_top_1(kind):
    theirs = with_metrics("search", metric("accuracy", "accuracy", 1, ("max-degradation", 0.05)) | kind)
    draft = converted(theirs)
    assert draft.workflow["evaluators"]["gate"]["max_drop"] == "5%"
    assert not any("dropped" in note or "cannot rank" in note for note in draft.notes)


@pytest.mark.parametrize(("path", "preprocess"), [("cnn", "../theirs/cnn"), ("float.onnx", None), (None, None)])
def test_a_pytorch_recipe_takes_the_preprocessing_of_the_model_that_it_names(path, preprocess):
    theirs = recipe("qnn")
    theirs["input_model"] |= {"model_path": path, "io_config": {"input_names": ["x"]}}
    if preprocess:
        assert gate_of(theirs, preprocess=None)["preprocess"] == preprocess
    else:
        with pytest.raises(EvalError, match="Nothing says how to preprocess"):
            gate_of(theirs, preprocess=None)


def test_of_two_providers_on_an_accelerator_the_first_is_kept():
    theirs = recipe("weights-only")
    theirs["systems"]["board"]["accelerators"][0]["execution_providers"].append("OpenVINOExecutionProvider")
    draft = converted(theirs)
    assert draft.workflow["systems"] == recipe("weights-only")["systems"]
    assert sum("OpenVINOExecutionProvider is left out" in note for note in draft.notes) == 1


def test_images_that_need_no_resizing():
    assert gate_of(recipe("qnn-fixed"), preprocess=DEMO_PREPROCESSING)["preprocess"] == DEMO_PREPROCESSING
