"""What `init` writes for each kind of model, run by Olive to a verdict."""

import shutil
from pathlib import Path

import pytest
import timm
import torch
from timm.models._hub import save_for_hf
from typer.testing import CliRunner

from olive_image_eval.api.output import read_report
from olive_image_eval.cli.main import app
from olive_image_eval.plugin import run_workflow as run_olive

pytestmark = pytest.mark.slow
RESNET_18 = "resnet18.a1_in1k"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def judged(shared):
    def init_and_run(model, *flags, images=30):
        # A photo is a class, and zero-shot encodes a prompt for each class of the data.
        for folder in sorted(shared.glob("imagenet-sample/test/n*"))[:: 500 // images][:images]:
            shutil.copytree(folder, Path("photos", folder.name))
        data = ["--data", "photos"]
        calibration = ["--calibration", str(shared / "imagenet-sample/validation"), "--calibration-samples", "8"]
        result = CliRunner().invoke(app, ["init", model, *data, *calibration, *flags], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        run_olive("workflow.json")
        assert Path("output/model.onnx").exists()
        return read_report(Path("output/report"))

    return init_and_run


@pytest.mark.parametrize(
    "model", [["tuned"], ["tuned.pth", "--architecture", f"timm/{RESNET_18}", "--preprocess", "imagenet"]]
)
def test_a_checkpoint_of_ones_own(judged, model):
    network = timm.create_model(RESNET_18, pretrained=True)
    save_for_hf(network, "tuned", model_args={"num_classes": 1000})
    torch.save(network.state_dict(), "tuned.pth")
    report = judged(*model, "--max-drop", "50%")
    assert (report.verdict, report.reference.top1 > 0.6) == ("pass", True)


def test_dinov2(judged):
    report = judged("facebook/dinov2-small", "--min-cosine", "0.9", images=100)
    assert (report.run.task.name, report.verdict, report.run.labels.num_outputs) == ("embedding", "pass", 384)


def test_siglip(judged):
    report = judged("google/siglip-base-patch16-224", "--max-drop", "20%", images=60)
    assert (report.run.task.name, report.verdict, report.reference.top1 > 0.6) == ("zero-shot", "pass", True)
