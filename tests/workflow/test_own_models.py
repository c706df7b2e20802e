"""`init` on checkpoints and model folders. Each script that it writes must give the model that was saved."""

import argparse
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
import transformers
from olive.model import ModelConfig
from timm.models._hub import save_for_hf

from olive_image_eval.errors import EvalError
from olive_image_eval.workflow import configured
from olive_image_eval.workflow.draft import write_files
from olive_image_eval.workflow.gating import plan_gating
from olive_image_eval.workflow.inputs import describe_input
from olive_image_eval.workflow.pytorch.attention import timm_has_attention

SMALL = "imagenet(32)"
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VISION = {**TINY, "image_size": 32, "patch_size": 16}
IMAGES = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.no_grad():
        yield


def described(model, preprocess=SMALL, **options):
    return describe_input(model, preprocess, Path(), **options)


def outputs(start, images=IMAGES):
    write_files(start.files, Path())
    return runpy.run_path(start.config["model_script"])["load_model"](start.config["model_path"])(images)


def prefixed(prefix, state):
    return {prefix + name: value for name, value in state.items()}


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.pth", torch.save),
        ("it's é.pt", lambda state, file: torch.save(prefixed("_orig_mod.module.", state), file)),
        ("a.pth.tar", lambda state, file: torch.save({"state_dict": state, "args": argparse.Namespace(lr=1)}, file)),
        ("a.ckpt", lambda state, file: torch.save({"epoch": 3, "net": prefixed("model.", state)}, file)),
        ("best.pth", lambda state, file: torch.save({"state_dict": state, "best": np.float64(0.9)}, file)),
        ("b.ckpt", lambda state, file: torch.save({**prefixed("m.", state), "criterion.weight": torch.ones(5)}, file)),
        ("dropout.pth", lambda state, file: torch.save({k.replace("fc.", "fc.1."): state[k] for k in state}, file)),
        ("old.pth", lambda state, file: torch.save(state, file, _use_new_zipfile_serialization=False)),
        ("a.safetensors", safetensors.torch.save_file),
    ],
)
def test_a_state_dict_as_people_save_it(name, save):
    network = timm.create_model("test_resnet", num_classes=5).eval()
    save(network.state_dict(), name)
    start = described(name, architecture="test_resnet")
    assert torch.equal(outputs(start), network(IMAGES))
    assert (start.has_attention, start.implied) == (False, {})


def test_the_usual_preprocessing_of_torchvision_is_offered_and_not_assumed():
    network = torchvision.models.shufflenet_v2_x0_5(num_classes=1).eval()
    torch.save(network.state_dict(), "a.pth")
    start = described("a.pth", None, architecture="shufflenet_v2_x0_5")
    assert (start.usual_preprocessing, start.implied) == ("imagenet(224, 256, 'bilinear')", {"task": "binary"})
    with pytest.raises(EvalError, match=r'usual one for its architecture is --preprocess "imagenet\(224, 256'):
        plan_gating(start, "owner/photos", {}, Path(), calibrates=True, rehearses=False)
    assert torch.equal(outputs(start), network(IMAGES))


def test_what_a_checkpoint_leaves_open_is_said_and_can_be_changed():
    network = torchvision.models.googlenet(num_classes=3, init_weights=False).eval()
    torch.save({"model": network.state_dict(), "model_ema": network.state_dict()}, "a.pth")
    start = described("a.pth", architecture="googlenet")
    assert all(words in " ".join(start.notes) for words in ("under model, not model_ema", "transform_input=False"))
    assert not torch.equal(outputs(start), network(IMAGES))
    start.files["load_model.py"] = start.files["load_model.py"].replace("transform_input=True", "transform_input=False")
    Path("load_model.py").unlink()
    assert torch.equal(outputs(start), network(IMAGES))


def test_a_grey_transformer_of_another_size():
    network = timm.create_model("test_vit", num_classes=3, in_chans=1, img_size=32).eval()
    torch.save(network.state_dict(), "a.pth")
    start = described("a.pth", "decode(1)|resize(32)|value_range(0, 1)", architecture="timm/test_vit")
    assert start.has_attention
    assert torch.equal(outputs(start, IMAGES[:, :1]), network(IMAGES[:, :1]))


@pytest.mark.parametrize(("classes", "task"), [(0, None), (4, "embedding")])
def test_a_state_dicts_features(classes, task):
    network = timm.create_model("test_resnet", num_classes=classes).eval()
    torch.save(network.state_dict(), "a.pth")
    start = described("a.pth", architecture="test_resnet", task=task)
    assert start.implied == {"task": "embedding"}
    assert torch.equal(outputs(start), network.forward_head(network.forward_features(IMAGES), pre_logits=True))


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda state: state, {"architecture": None}, "--architecture resnet50"),
        (lambda state: state, {"architecture": "test_resnt"}, "Did you mean 'test_resnet'"),
        (lambda state: state, {"architecture": "test_vit"}, "do not fit"),
        (lambda state: {**state, "extra": Payload()}, {}, "weights alone"),
        (lambda state: {"student": state, "teacher": state}, {}, "student, teacher"),
        (
            lambda state: {k.replace("fc.", "fc.0."): state[k] for k in state} | {"fc.2.weight": torch.ones(5, 5)},
            {},
            "no place for fc.0.weight",
        ),
        (lambda state: {k: v for k, v in state.items() if k != "bn1.bias"}, {}, "lacks bn1.bias"),
        (
            lambda state: {k: v for k, v in state.items() if "fc." not in k},
            {"task": "classification"},
            "would have random weights",
        ),
    ],
)
def test_weights_that_cannot_be_used_name_the_cause(change, options, message):
    torch.save(change(timm.create_model("test_resnet", num_classes=5).state_dict()), "a.pth")
    with pytest.raises(EvalError, match=message):
        described("a.pth", **{"architecture": "test_resnet", **options})
    assert not Path("ran").exists()


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04cut", b"version https://git-lfs"])
def test_a_damaged_checkpoint(content):
    Path("a.pth").write_bytes(content)
    with pytest.raises(EvalError, match="damaged"):
        described("a.pth", architecture="test_resnet")


def test_a_fine_tuned_timm_folder():
    network = timm.create_model("vit_tiny_patch16_224", num_classes=3, img_size=32, depth=1).eval()
    save_for_hf(network, "tuned", model_args={"num_classes": 3, "img_size": 32, "depth": 1}, safe_serialization=True)
    start = described("tuned", None)
    assert (start.has_attention, start.config["io_config"]["input_shapes"]) == (True, [[1, 3, 32, 32]])
    assert torch.equal(outputs(start), network(IMAGES))


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [("levit_128s", True), ("efficientvit_b0", True), ("tiny_vit_5m_224", True), ("resnest14d", False)],
)
def test_attention_is_found_from_what_a_network_computes(architecture, expected):
    assert timm_has_attention(architecture, {}, (1, 3, 224, 224)) == expected


def test_a_revision_reaches_olive(monkeypatch):
    asked = []
    monkeypatch.setattr(configured, "read_json", lambda model, _: asked.append(model) or {})
    config = described("owner/name@refs/pr/2").config
    assert (config["model_path"], config["load_kwargs"]) == ("owner/name", {"revision": "refs/pr/2"})
    assert asked == ["owner/name@refs/pr/2"]


def test_weights_saved_as_bfloat16_are_loaded_as_float32():
    transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)).bfloat16().save_pretrained("vit")
    assert ModelConfig.model_validate(described("vit").config).create_model().load_model().dtype == torch.float32


def test_dinov2_is_an_embedding_and_gets_no_head():
    network = transformers.Dinov2Model(transformers.Dinov2Config(**VISION)).eval()
    network.save_pretrained("dino")
    start = described("dino")
    assert start.implied == {"task": "embedding"}
    assert torch.allclose(outputs(start), network(IMAGES).pooler_output, atol=1e-5)
    with pytest.raises(EvalError, match="would have random weights"):
        described("dino", task="classification")


def test_a_classifiers_features_never_pass_through_a_random_pooler():
    network = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)).eval()
    network.save_pretrained("vit")
    assert described("vit").implied == {}
    features = outputs(described("vit", task="embedding"))
    assert torch.allclose(network.classifier(features), network(IMAGES).logits, atol=1e-5)


def test_clip_is_zero_shot_and_gives_projected_features():
    config = transformers.CLIPConfig(text_config={**TINY, "vocab_size": 9}, vision_config=VISION, projection_dim=6)
    network = transformers.CLIPModel(config).eval()
    network.save_pretrained("clip")
    start = described("clip")
    assert (start.implied, start.has_attention) == ({"task": "zero-shot", "text_model": "clip"}, True)
    wanted = network(torch.tensor([[1, 2]]), IMAGES).image_embeds
    assert torch.allclose(torch.nn.functional.normalize(outputs(start)), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "task"),
    [
        ({"problem_type": "multi_label_classification", "id2label": {0: "a", 1: "b"}}, "multilabel"),
        ({"id2label": {0: "defect"}}, "binary"),
        ({"problem_type": "regression", "id2label": {0: "age"}}, None),
        ({"id2label": {0: "a", 1: "b"}}, None),
    ],
)
def test_the_task_is_taken_from_a_configuration_only_where_certain(config, task):
    Path("config.json").write_text(json.dumps({"architectures": ["ResNetForImageClassification"], **config}))
    start = described(".")
    assert (start.implied.get("task"), bool(start.notes)) == (task, bool(task))
    assert described(".", task="classification").implied == {"task": "classification"}


def test_a_detector_that_transformers_cannot_load_is_refused():
    Path("config.json").write_text(json.dumps({"architectures": ["DetrForObjectDetection"]}))
    with pytest.raises(EvalError, match="cannot load the architecture"):
        described(".")
