import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from olive_image_eval import compare
from olive_image_eval.api.output import read_report
from olive_image_eval.cli.main import app
from olive_image_eval.errors import EvalError
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.preprocess.model_config.files import locate_model
from olive_image_eval.workflow import configured
from olive_image_eval.workflow.draft import formatted
from olive_image_eval.workflow.file import read_workflow, withdrawing_on_error, working_folder
from olive_image_eval.workflow.paths import relocated
from tests.scripted import PREPROCESS, QUICK, make_world, save_model
from tests.workflow.shipped import FOLDER, SHIPPED, files_of

JSON_LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_world(tmp_path, both_right=40)


def init(*words):
    return CliRunner().invoke(app, ["init", *words], catch_exceptions=False)


# For a detector, `init` fetches the weights and exports them.
@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "detr")) for name in SHIPPED])
def test_shipped_workflows_are_what_init_writes(name):
    for file, content in files_of(name).items():
        assert (FOLDER / name / file).read_text() == content, "run `make workflows`"


def test_without_calibration_images_are_reserved_and_paths_follow_the_folder(world):
    result = init("float.onnx", "--data", "data", "--preprocess", PREPROCESS, "--out", "ci/gate", "--max-drop", "0.02")
    assert "reserved" in result.stdout
    workflow = json.loads(Path("ci/gate/workflow.json").read_text())
    gate, load = workflow["evaluators"]["gate"], workflow["data_configs"][0]["load_dataset_config"]
    assert workflow["input_model"]["model_path"] == "../../float.onnx"
    assert (gate["data"], gate["reserve"], gate["max_drop"]) == ("../../data", 8, "2%")
    assert (load["data"], load["reserve"], load["reserved_only"]) == ("../../data", 8, True)
    assert list(workflow["passes"]) == ["quantize"]


def test_a_folder_named_like_a_preset_does_not_replace_it(world):
    Path("imagenet").mkdir()
    init("float.onnx", "--data", "owner/photos", "--preprocess", "imagenet", "--out", "ci")
    assert json.loads(Path("ci/workflow.json").read_text())["evaluators"]["gate"]["preprocess"] == "imagenet"


def test_a_fixed_batch_is_calibrated_in_full_batches(world):
    save_model(Path("fixed.onnx"), 0, batch=3)
    assert init("fixed.onnx", "--data", "data", "--preprocess", PREPROCESS).exit_code == 0
    loader = json.loads(Path("workflow.json").read_text())["data_configs"][0]["dataloader_config"]
    assert (loader["batch_size"], loader["round_batch"]) == (3, True)


def test_an_edited_workflow_is_not_overwritten(world):
    assert (init("demo").exit_code, init("demo").exit_code) == (0, 0)
    Path("workflow.json").write_text("mine")
    assert (init("demo").exit_code, Path("workflow.json").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["float.onnx"], "--data is needed"),
        (["flaot.onnx", "--data", "data"], "flaot.onnx"),
        (["resnet", "--data", "data"], "is not a model"),
        (["float.onnx", "--data", "./dta"], "Did you mean 'data'"),
        (["float.onnx", "--data", "data", "--preprocess", PREPROCESS, "--calibration", "./nowhere"], "nowhere"),
        (["demo", "--target", "cdua"], "Did you mean 'cuda'"),
        (["demo", "--num-parts", "2"], "a part has no verdict"),
    ],
)
def test_bad_input_writes_nothing(world, words, message):
    result = init(*words, "--out", "new")
    assert (result.exit_code, Path("new").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--labels", "three.txt"], "names 3 classes"),
        (["--preprocess", "imagenet"], "224"),
        (["--slice-by", "camera"], "camera"),
        (["--min-recall", "zebra=90%"], "zebra"),
        (["--label-column", "none", "--data", "data/0"], "--min-agreement"),
        (["--preprocess", "decode|value_range(1, 0)"], "does not work on this data"),
    ],
)
def test_what_the_gate_would_refuse_is_found_before_any_quantizing(world, words, message):
    Path("three.txt").write_text("cat\ndog\nfox\n")
    result = init("float.onnx", "--data", "data", "--preprocess", PREPROCESS, *words, "--out", "new")
    assert (result.exit_code, Path("new").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize(("classes", "code"), [(8, 0), (3, 2)])
def test_labels_are_held_against_the_configuration_of_a_model_that_is_not_exported_yet(world, classes, code):
    Path("tuned").mkdir()
    Path("tuned/config.json").write_text(json.dumps({"id2label": {at: f"LABEL_{at}" for at in range(classes)}}))
    result = init("tuned", "--data", "data", "--preprocess", "imagenet(32)", "--min-speedup", "1.2")
    assert result.exit_code == code, result.output


def test_a_limit_of_the_device_is_left_to_the_run(world):
    words = ["--preprocess", PREPROCESS, "--target", "qnn", "--min-speedup", "2", "--max-size-mb", "0.0001"]
    assert init("float.onnx", "--data", "data", *words).exit_code == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"input_model": {},}', "line 1 column 20"),
        (b'{"input_model": {"model_path": "C:\\data"}}', "backslash"),
        (b'{"input_model": {"model_path": "data\\test"}}', "backslash"),
        (b'{"input_model": {}, "max_drop": "1%", "max_drop": "9%"}', "twice"),
        ('{"input_model": "caf\xe9"}'.encode("cp1252"), "UTF-8"),
        (b"[]", "not an Olive workflow"),
    ],
)
def test_a_workflow_that_cannot_be_read_names_the_cause(tmp_path, content, message):
    (tmp_path / "w.json").write_bytes(content)
    with pytest.raises(EvalError, match=message):
        read_workflow(tmp_path / "w.json")


def test_run_finds_the_folder_of_the_user_script(world):
    init("demo", "--out", "ci")
    file = Path("ci/workflow.json")
    assert working_folder(read_workflow(file), file) == Path("ci").absolute()
    Path("ci/user_script.py").unlink()
    with pytest.raises(EvalError, match=r"user_script\.py"):
        working_folder(read_workflow(file), file)


def written(folder="."):
    return json.loads(Path(folder, "workflow.json").read_text())


def test_a_hub_datasets_revision_stays_and_nothing_is_fetched(world):
    words = ["float.onnx", "--data", "owner/photos@v1.2", "--calibration", "owner/more@refs/pr/3"]
    assert "Nothing says how to preprocess" in init(*words).stderr
    assert init(*words, "--preprocess", PREPROCESS).exit_code == 0
    assert written()["evaluators"]["gate"]["data"] == "owner/photos@v1.2"
    assert written()["data_configs"][0]["load_dataset_config"]["data"] == "owner/more@refs/pr/3"


def test_unlabelled_images_get_no_limit_on_accuracy(world):
    Path("flat").mkdir()
    for path in Path("data").glob("*/*"):
        path.rename(Path("flat", path.name))
    init("float.onnx", "--data", "flat", "--preprocess", PREPROCESS, "--min-agreement", "90%")
    gate = written()["evaluators"]["gate"]
    assert (gate["min_agreement"], "max_drop" in gate) == (0.9, False)


def test_lists_and_objects_reach_the_evaluator_as_given(world):
    Path("lists").mkdir()
    rows = [f"{path.relative_to('data')},{path.parent.name},a,b" for path in Path("data").glob("*/*")]
    Path("lists/all.csv").write_text("\n".join(["image,label,camera,site", *rows]))
    limits = ["--min-recall", "3=95%", "--slice-by", "camera", "--slice-by", "site", "--max-class-drop", "none"]
    data = ["--data", "lists/all.csv", "--image-root", "data", "--seed", "0"]
    data += [word for label in range(8) for word in ("--label-map", f"{label}={label}")]
    more = ["--preprocess", "imagenet", "--reference-preprocess", PREPROCESS, "--max-slice-drop", "10%", "--out", "ci"]
    assert init("float.onnx", *data, *limits, *more).exit_code == 0
    given = written("ci")["evaluators"]["gate"]
    gate = EvaluatorOptions.parse({name: given[name] for name in given.keys() - {"type", "user_script"}})
    assert (gate.min_recall, gate.slice_by, gate.max_class_drop) == ({"3": 0.95}, ["camera", "site"], "none")
    assert (gate.label_map, gate.seed, gate.reference_preprocess) == (
        {each: each for each in "01234567"},
        0,
        PREPROCESS,
    )
    assert gate.image_root == written("ci")["data_configs"][0]["load_dataset_config"]["image_root"] == "../data"


def test_every_path_option_follows_the_folder(world):
    paths = ["data", "labels", "label_map", "real_labels", "path_imglist", "image_root", "reference_preprocess"]
    options = dict.fromkeys([*paths, "split", "image_column"], "data")
    assert relocated(options, Path("ci")) == options | dict.fromkeys(paths, "../data")


@pytest.mark.parametrize(
    "content",
    [
        '{"input_model": {}, "output_dir": "output",}',
        '{"input_model": {"type": "HfM',
        "",
        '{"a":' * 100_000 + "1" + "}" * 100_000,
        '{"input_model":' + "[" * 400 + "]" * 400 + "}",
    ],
    ids=["comma", "cut", "empty", "very-deep", "deep"],
)
def test_a_broken_workflow_of_init_leaves_no_pass_behind(world, content):
    for out in ("ci/output", "another"):
        compare(world.reference, world.twin, data=world.data, out=f"{out}/report", max_drop="20%", **QUICK)
    for name, verdict in (("other.json", "pass"), ("workflow.json", "error")):
        Path("ci", name).write_text(content, encoding="utf-16")
        result = CliRunner().invoke(app, ["run", "--config", f"ci/{name}"], catch_exceptions=False)
        assert (result.exit_code, len(result.stderr) < 500) == (2, True)
        assert [read_report(Path(out, "report")).verdict for out in ("ci/output", "another")] == [verdict, "pass"]
    assert "<error" in Path("ci/output/report/junit.xml").read_text()
    assert not Path("ci/report").exists()


def test_an_error_before_the_launch_withdraws_the_verdict_in_the_folder_that_the_workflow_names(world):
    compare(world.reference, world.twin, data=world.data, out="mine/report", max_drop="20%", **QUICK)
    Path("w.json").write_text('{"input_model": {}, "engine": {"output_dir": "mine/model.onnx"}}')
    with pytest.raises(EvalError), withdrawing_on_error(Path("w.json")):
        raise EvalError("Olive is not installed.")
    assert read_report(Path("mine/report")).verdict == "error"


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.recursive(JSON_LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_a_written_workflow_is_ascii_json_with_the_same_content(value):
    workflow = {"input_model": value, "long": ["x" * 120, value, None, True, [], {}, 'a "b", \\ é']}
    text = formatted(workflow)
    assert (text.isascii(), json.loads(text)) == (True, workflow)


@pytest.mark.parametrize(
    ("typed", "written"),
    [("hf://zoo/vit", "hf://zoo/vit"), ("hf://zoo/vit@v1", "hf://zoo/vit"), ("owner/vit@v1", "owner/vit")],
)
def test_the_loader_script_gets_a_hub_id_that_no_folder_can_shadow(world, monkeypatch, typed, written):
    Path("zoo").mkdir()
    monkeypatch.setattr(configured, "read_json", lambda *_: {"architectures": ["Dinov2Model"]})
    start = configured.configured_input(typed, "imagenet", Path("gate"), "embedding")
    assert start.config["model_path"] == written
    assert locate_model(written).repo == written.removeprefix("hf://")
    assert ("revision='v1'" in start.files["load_model.py"]) == typed.endswith("@v1")


def test_yaml_that_repeats_without_end_is_refused(tmp_path):
    (tmp_path / "w.yaml").write_text("input_model: &a [*a, *a]")
    with pytest.raises(EvalError, match="nests"):
        read_workflow(tmp_path / "w.yaml")


def test_init_rewrites_its_own_files_until_somebody_edits_them(world):
    words = ["float.onnx", "--data", "data", "--preprocess", PREPROCESS, "--max-drop"]
    assert [init(*words, limit).exit_code for limit in ("1%", "3%")] == [0, 0]
    assert written(".")["evaluators"]["gate"]["max_drop"] == "3%"
    Path("workflow.json").write_text(edited := Path("workflow.json").read_text().replace("3%", "4%"))
    assert (init(*words, "2%").exit_code, Path("workflow.json").read_text()) == (2, edited)


def test_init_says_what_limit_the_images_can_show(world):
    words = ["float.onnx", "--data", "data", "--preprocess", PREPROCESS, "--max-drop"]
    assert re.search(
        r"With 32 labelled .* --max-drop 1\d(.5)?% nine times in ten, so the limit of 1% may be",
        init(*words, "1%").stdout,
    )
    assert "may be inconclusive" not in init(*words, "20%").stdout
