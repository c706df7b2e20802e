"""`init` and `explain` on detectors, and `init` on transformers' segmenters."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnxruntime.quantization import quantize_static
from PIL import Image
from typer.testing import CliRunner

from olive_image_eval import EvalError, compare, explain
from olive_image_eval.api.output import read_report
from olive_image_eval.cli.main import app
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.workflow.draft import write_files
from olive_image_eval.workflow.template import draft_workflow
from tests.tasks.detection.families import NAMES, Pictures, small_yolo, squares, ultralytics

QUICK = {"no_latency": True, "no_thumbnails": True, "no_cache": True, "group_by": "none"}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(draft, **changes):
    draft.workflow["evaluators"]["gate"] |= {"no_latency": True, **changes}
    write_files(draft.files | draft.arrays, Path())
    result = CliRunner().invoke(app, ["run"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return read_report(Path("output/report")), inspect_model("output/model.onnx")


def test_explain_names_a_shared_scale_and_init_keeps_those_nodes_in_float():
    (data, pictures), model = squares(Path(), 40), small_yolo("yolo.onnx", ultralytics())
    quantize_static(model, "int8.onnx", Pictures(pictures))
    layers = explain(model, "int8.onnx", data=data, probe_images=2, **QUICK).layers
    blamed = [layer.name for layer in layers if any("share one scale" in cause for cause in layer.causes)]
    assert blamed == ["/output0/Concat"] == [layers[0].name]

    workflow = draft_workflow(model, data, "cpu", Path(), {}, rehearses=False).workflow
    excluded = workflow["passes"]["quantize"]["nodes_to_exclude"]
    assert [name.split("/")[1] for name in excluded] == ["logits", "offsets", "scores", "cells", "pixels", "output0"]
    quantize_static(model, "cured.onnx", Pictures(pictures), nodes_to_exclude=excluded)
    assert compare(model, "cured.onnx", data=data, **QUICK).candidates[0].drop.estimate == pytest.approx(0)


def test_init_leaves_a_users_decoder_to_the_workflows_script():
    (data, _), model = squares(Path(), 10), small_yolo("yolo.onnx", ultralytics())
    draft = draft_workflow(model, data, "cpu", Path(), {"decoder": "my-own-head"})
    assert draft.workflow["evaluators"]["gate"]["decoder"] == "my-own-head"
    assert any("my-own-head in user_script.py" in note for note in draft.notes)


@pytest.mark.heavy
def test_a_published_detector_says_how_to_read_it():
    (data, _), model = squares(Path(), 30), small_yolo("yolo.onnx", {"names": json.dumps(NAMES)})
    options = {"preprocess": "yolo((64, 96))", "decoder": "yolo", "rule": "point", "group_by": "none"}
    _, published = run(draft_workflow(model, data, "cpu", Path(), options))
    assert [published.metadata[f"olive_image_eval.{key}"] for key in ("task", "decoder")] == ["detection", "yolo"]
    assert compare(model, published.path, data=data, **QUICK)["candidates"][0]["map"] > 0.95


@pytest.mark.parametrize(
    ("saved_as", "task", "message"),
    [
        ("DetrForSegmentation", None, "masks of instances"),
        ("DPTForDepthEstimation", None, "predicts depth"),
        ("DetrForObjectDetection", "classification", "Leave --task out"),
        ("ViTForImageClassification", "detection", "no head for the task detection"),
    ],
)
def test_init_refuses_other_heads_by_name(saved_as, task, message):
    Path("config.json").write_text(json.dumps({"architectures": [saved_as]}))
    with pytest.raises(EvalError, match=message):
        draft_workflow(".", "data", "cpu", Path(), {"task": task, "preprocess": "imagenet"})


@pytest.mark.slow
def test_a_detr_is_exported_for_any_size():
    import torch
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"])
    sizes = {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in (("layers", 1), ("ffn_dim", 64))
    }
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=32, num_queries=5, id2label=dict(enumerate(NAMES)), **sizes
    )
    transformers.DetrForObjectDetection(config).save_pretrained("detr")
    transformers.DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 64}).save_pretrained("detr")
    Path("photos").mkdir()
    for number, size in enumerate([(40, 60), (60, 40), (50, 50)]):
        Image.fromarray(np.random.default_rng(number).integers(256, size=(*size, 3), dtype="u1")).save(
            f"photos/{number}.png"
        )
    with pytest.raises(EvalError, match="compiles a model for one size"):
        draft_workflow("detr", "photos", "qnn", Path(), {})
    options = {"min_agreement": "50%", "threshold": "1%", "rule": "point"}
    draft = draft_workflow("detr", "photos", "cpu", Path(), options)
    report, published = run(draft)
    assert (report.run.task.name, published.class_names) == ("detection", tuple(NAMES))
    assert published.metadata["olive_image_eval.decoder"] == "detr"
    # Two MLPs' first layers and twelve projections of attention are all that is quantized.
    assert published.operators["MatMulInteger"] == 14


@pytest.mark.slow
def test_a_segformer_is_exported():
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_sizes": [16, 16, 16, 16], "depths": [1] * 4, "num_attention_heads": [1] * 4, "sr_ratios": [1] * 4}
    config = transformers.SegformerConfig(
        decoder_hidden_size=16, initializer_range=0.3, id2label=dict(enumerate(NAMES)), **sizes
    )
    transformers.SegformerForSemanticSegmentation(config).save_pretrained("segformer")
    transformers.SegformerImageProcessor(size=64).save_pretrained("segformer")
    squares(Path(), 4)
    options = {"min_agreement": "20%", "rule": "point", "group_by": "none"}
    report, published = run(draft_workflow("segformer", "images", "cpu", Path(), options))
    assert report.run.models[0].output.shape == (3, 16, 16)
    assert (published.metadata["olive_image_eval.task"], published.class_names) == ("segmentation", tuple(NAMES))
