"""Real models from the Hub on real photos, through the real commands."""

import csv
import io
import json
import tarfile

import datasets
import numpy as np
import pytest

from olive_image_eval import compare, rejudge
from olive_image_eval.api.output import read_report
from tests.data.containers import write_recordio
from tests.report.runs import command_of
from tests.scripted import rows

RESNET_18 = "timm/resnet18.a1_in1k"
SPLITS = "--split test --calibration-split validation --max-drop 3%"
OLIVE_RUN = "olive run --config workflow.json"


def matching(folder, golden):
    answers = [row["top_k"][0] for row in rows(folder / "output" / "report") if row["model"] == "reference"]
    return np.count_nonzero(np.equal(answers[: golden["images"]], golden["predictions"]))


def edit(folder, change):
    workflow = json.loads((folder / "workflow.json").read_text())
    change(workflow)
    (folder / "workflow.json").write_text(json.dumps(workflow))


@pytest.fixture(scope="module")
def resnet18(command, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("resnet18")
    assert command(f"olive-image-eval init {RESNET_18} {SPLITS} --data", photos, cwd=folder).returncode == 0
    edit(folder, lambda workflow: workflow["evaluators"]["gate"].update(cache_dir="predictions", latency_seconds=0.2))
    done = command(OLIVE_RUN, cwd=folder)
    return folder, done, read_report(folder / "output" / "report")


def test_resnet18_reaches_a_verdict_and_matches_timm(resnet18, expected):
    folder, done, report = resnet18
    assert (report.verdict, done.returncode) == ("pass", 0)
    assert rejudge(folder / "output" / "report", max_drop="1%", out=folder / "strict").verdict == "inconclusive"
    assert matching(folder, expected[f"{RESNET_18}, own preprocessing"]) >= 498


def test_labels_for_the_changes_alone_give_the_labelled_verdict(resnet18, photos, tmp_path):
    folder, _, labelled = resnet18
    options = {"preprocess": RESNET_18, "no_latency": True, "cache_dir": folder / "predictions", "max_drop": "3%"}
    models = [model.path for model in labelled.run.models]
    first = compare(*models, data=photos / "test", label_column="none", label_changes=True, out=tmp_path, **options)
    with (tmp_path / "to-label.csv").open(encoding="utf-8-sig", newline="") as file:
        truth = [(row["id"], row["id"].split("/")[0]) for row in csv.DictReader(file)]
    with (tmp_path / "to-label.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "label"), *truth])
    report = rejudge(tmp_path, new_labels=tmp_path / "to-label.csv")
    print(first.label_changes, report.candidates[0].drop)
    assert (first.verdict, first.samples.labelled) == ("inconclusive", 0)
    assert (report.verdict, report.candidates[0].drop) == (labelled.verdict, labelled.candidates[0].drop)


@pytest.mark.slow
def test_a_ruined_resnet18_exits_3_on_the_second_run_too(command, resnet18):
    folder, *_ = resnet18
    edit(folder, lambda workflow: workflow["passes"]["quantize"].update(per_channel=False))
    runs = [command(OLIVE_RUN, cwd=folder) for _ in range(2)]
    assert [done.returncode for done in runs] == [3, 3]
    report = read_report(folder / "output" / "report")
    assert report.candidates[0].drop.estimate > 0.2
    assert report.run.models[1].explain_command in command_of(report, "explain_failure")


def as_mini_imagenet(photos, folder):
    files = sorted(photos.glob("test/*/*"))
    names = [file.parent.name for file in files]
    columns = {"image": [{"bytes": file.read_bytes(), "path": file.name} for file in files], "label": names}
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=names)})
    datasets.Dataset.from_dict(columns, features).to_parquet(folder / "data" / "test-00000-of-00001.parquet")
    return folder


@pytest.mark.slow
def test_a_recipe_workflow_with_olives_own_container_and_evaluator(command, resnet18, photos, expected, tmp_path):
    (tmp_path / "image.py").write_text(
        "from olive.data.registry import Registry\n"
        "from olive_image_eval.plugin import image_post_process\n"
        "@Registry.register_post_process()\n"
        "def noted_post_process(output):\n"
        "    answers = image_post_process(output)\n"
        "    print(*answers.tolist(), file=open('answers.txt', 'a'))\n"
        "    return answers\n"
    )

    def data(name, split, post_process):
        return {
            "name": name,
            "type": "HuggingfaceContainer",
            "user_script": "image.py",
            "load_dataset_config": {"data_name": str(tmp_path / "mini"), "split": split, "cache_dir": "datasets"},
            "pre_process_data_config": {
                "type": "image_pre_process",
                "input_col": "image",
                "label_col": "label",
                "input_name": "pixel_values",
            },
            "post_process_data_config": {"type": post_process},
            "dataloader_config": {"batch_size": 1},
        }

    as_mini_imagenet(photos, tmp_path / "mini")
    score = {"name": "accuracy_score", "metric_config": {"task": "multiclass", "num_classes": 1000}}
    metric = {"name": "accuracy", "type": "accuracy", "data_config": "judged", "sub_types": [score]}
    workflow = {
        "input_model": {"type": "ONNXModel", "model_path": resnet18[2].reference.path},
        "data_configs": [
            data("judged", "test[:40]", "noted_post_process"),
            data("few", "test[:12]", "image_post_process"),
        ],
        "evaluators": {"stock": {"metrics": [metric]}},
        "evaluator": "stock",
        "passes": {"quantize": {"type": "OnnxStaticQuantization", "data_config": "few"}},
        "output_dir": "output",
    }
    (tmp_path / "workflow.json").write_text(json.dumps(workflow))
    assert command(OLIVE_RUN, cwd=tmp_path).returncode == 0
    golden = expected[f"{RESNET_18}, default preprocessing"]
    answers = np.loadtxt(tmp_path / "answers.txt")[:40]
    assert answers.tolist() == golden["predictions"][:40]
    measured = json.loads((tmp_path / "output" / "input_model_metrics.json").read_text())
    assert measured["accuracy-accuracy_score"]["value"] == pytest.approx(np.mean(answers == 2 * np.arange(40)))
    assert (tmp_path / "output" / "model.onnx").exists()
    assert not list(tmp_path.glob("datasets/**/cache-*.arrow"))


@pytest.mark.slow
def test_every_source_gives_the_records_of_the_folder(resnet18, photos, tmp_path):
    files = sorted(photos.glob("test/*/*"))
    ids = [file.relative_to(photos / "test").as_posix() for file in files]
    parquet = as_mini_imagenet(photos, tmp_path / "mini")
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(f"{file},{file.parent.name}\n" for file in files))
    write_recordio(tmp_path / "all.rec", [(n, 2 * n, file.read_bytes()) for n, file in enumerate(files)])
    with tarfile.open(tmp_path / "all.tar", "w") as tar:
        for number, (name, file) in enumerate(zip(ids, files, strict=True)):
            tar.add(file, name)
            label = tarfile.TarInfo(name.rsplit(".", 1)[0] + ".cls")
            label.size = len(str(2 * number))
            tar.addfile(label, io.BytesIO(str(2 * number).encode()))
    stream = datasets.load_dataset(str(parquet), split="test", streaming=True)

    # The cache goes by content, so a source that changed a single byte would be scored anew, and be seen to.
    options = {"preprocess": RESNET_18, "no_latency": True, "cache_dir": resnet18[0] / "predictions"}
    models = [model.path for model in resnet18[2].run.models]
    records = []
    for data in (photos / "test", parquet, stream, *(tmp_path / name for name in ("list.csv", "all.rec", "all.tar"))):
        report = compare(*models, data=data, out=tmp_path / "out", **options)
        assert [model.cached for model in report.run.models] == [500, 500]
        records.append([row | {"id": None} for row in rows(tmp_path / "out")])
    assert all(each == records[0] for each in records)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_transformers_models_match_their_own_pipeline(command, photos, expected, tmp_path, model):
    assert command(f"olive-image-eval init {model} {SPLITS} --data", photos, cwd=tmp_path).returncode == 0
    assert command(OLIVE_RUN, cwd=tmp_path).returncode == 0
    golden = expected[f"{model}, own preprocessing"]
    assert matching(tmp_path, golden) >= golden["images"] * 0.996
    assert read_report(tmp_path / "output" / "report").verdict == "pass"
