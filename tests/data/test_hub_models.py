"""Models on the Hub, read from a loopback stand-in into an empty cache, and which arguments reach the Hub at all."""

import json

import pytest

from olive_image_eval import EvalError
from olive_image_eval.hub import HubId, as_hub_id
from olive_image_eval.preprocess.model_config.files import split_revision
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.tasks.zero_shot.text_features import TextModel
from olive_image_eval.workflow.inputs import describe_input
from tests.data.hub_server import TOKEN, Hub, Repo, client
from tests.data.samples import opened, write_files

VIT = {"image_processor_type": "ViTImageProcessor", "size": 40}
FILES = {"config.json": b'{"model_type": "vit"}', "preprocessor_config.json": json.dumps(VIT).encode()}
NESTED = {"processor_config.json": json.dumps({"image_processor": {**VIT, "size": 56}}).encode()}


@pytest.fixture(scope="module")
def hub():
    with Hub({}) as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def ask(hub, tmp_path_factory):
    with client(hub, tmp_path_factory.mktemp("hf-home")) as function:
        yield function


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize(("files", "size"), [(FILES, 40), (FILES | NESTED, 56), (NESTED, 56)])
def test_optional_files_may_be_absent(hub, ask, monkeypatch, mirror, files, size):
    monkeypatch.setattr(hub, "mirror", mirror)
    name = f"zoo/{mirror}-{len(files)}"
    hub.repos[name] = Repo({"main": files})
    assert f"resize(({size}, {size})" in ask(name, read="preprocessing")["ops"]


def test_a_cached_configuration_needs_no_request(hub, ask, monkeypatch):
    monkeypatch.setattr(hub, "mirror", True)
    hub.repos["zoo/twice"] = Repo({"main": FILES})
    first = ask("zoo/twice", read="preprocessing")
    hub.requests.clear()
    assert (ask("hf://zoo/twice", read="preprocessing")["ops"], hub.requests) == (first["ops"], [])


@pytest.mark.parametrize(
    ("mirror", "name", "message"),
    [
        (False, "zoo/absent", "no model on the Hub"),
        (False, "zoo/present@v9", "no branch, tag or commit 'v9'"),
        (True, "zoo/absent", "/api/models/zoo/absent (404)"),
        (True, "zoo/present@v9", "/revision/v9 (404)"),
    ],
)
def test_a_missing_model_is_not_taken_for_a_missing_file(hub, ask, monkeypatch, mirror, name, message):
    monkeypatch.setattr(hub, "mirror", mirror)
    hub.repos["zoo/present"] = Repo({"main": FILES})
    assert message in ask(name, read="preprocessing")["error"]


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_file_is_not_taken_for_an_absent_one(hub, ask, status):
    hub.repos[f"zoo/{status}"] = Repo({"main": FILES | NESTED}, refusal=(status, "/processor_config"))
    assert f"({status} Invalid credentials" in ask(f"zoo/{status}", read="preprocessing")["error"]


def test_a_gated_model_needs_the_token(hub, ask):
    hub.repos["zoo/gated"] = Repo({"main": FILES}, gated=True)
    assert "is gated. Accept its terms" in ask("zoo/gated", read="preprocessing")["error"]
    assert "resize((40, 40)" in ask("zoo/gated", read="preprocessing", token=TOKEN)["ops"]


@pytest.mark.heavy
def test_cached_weights_serve_when_the_hub_is_down_but_not_when_it_refuses(hub, ask, monkeypatch):
    import numpy as np
    from safetensors.numpy import save

    monkeypatch.setattr(hub, "mirror", True)
    # A ViT without layers, which is the smallest model that transformers will load.
    config = {"model_type": "vit", "hidden_size": 2, "num_hidden_layers": 0, "num_attention_heads": 1}
    shapes = {
        "embeddings.cls_token": (1, 1, 2),
        "embeddings.position_embeddings": (1, 197, 2),
        "embeddings.patch_embeddings.projection.weight": (2, 3, 16, 16),
        **dict.fromkeys(("embeddings.patch_embeddings.projection.bias", "layernorm.weight", "layernorm.bias"), 2),
    }
    weights = save({name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
    files = {"config.json": json.dumps(config).encode(), "model.safetensors": weights}
    repo = hub.repos["zoo/weights"] = Repo({"main": files})
    loaded = ask("zoo/weights", read="weights", loader="load_encoder")["weights"]
    repo.refusal = 501, ""
    assert ask("hf://zoo/weights", read="weights", loader="load_encoder")["weights"] == loaded
    repo.refusal = 403, ""
    for loader in "load_encoder", "load_timm":
        assert "refused the model of that name (403" in ask("zoo/weights", read="weights", loader=loader)["error"]

    clip = {"config.json": b'{"model_type": "clip", "text_config": {}}', **NESTED}
    repo = hub.repos["zoo/clip"] = Repo({"main": clip})
    assert "the tokenizer's files of zoo/clip are missing" in ask("zoo/clip", read="tokens")["error"]
    repo.refusal = 403, ""
    assert "refused the model of that name (403" in ask("zoo/clip", read="tokens")["error"]


@pytest.mark.parametrize(
    ("text", "kind", "meant"),
    [
        ("timm/mini-imagenet", "dataset", ("timm/mini-imagenet", None)),
        ("timm/resnet18.a1_in1k@refs/pr/1", "model", ("timm/resnet18.a1_in1k", "refs/pr/1")),
        ("hf://datasets/patients/trial-7@v1", "dataset", ("patients/trial-7", "v1")),
        ("hf://datasets/cifar10", "dataset", ("cifar10", None)),
        ("hf://patients/trial-7", "model", ("patients/trial-7", None)),
        ("hf://models/patients/trial-7", "model", ("patients/trial-7", None)),
        ("hf-hub:patients/trial-7", "model", ("patients/trial-7", None)),
        ("patients/trial-7", "dataset", None),
        ("Patient/trial-6", "dataset", None),
        ("unmounted/trial-7", "dataset", None),
        ("trial-7", "dataset", None),
        ("./timm/mini-imagenet", "dataset", None),
    ],
)
def test_which_arguments_are_hub_ids(tmp_path, monkeypatch, text, kind, meant):
    monkeypatch.chdir(write_files(tmp_path, "patients/trial-6/a.jpg", "data/mini-imagenet/a.jpg"))
    (tmp_path / "unmounted").symlink_to(tmp_path / "nowhere")
    assert as_hub_id(text, kind) == (meant and HubId(kind, *meant))


@pytest.mark.parametrize(
    ("use", "cure"),
    [
        (opened, "hf://datasets/patients/trial-7"),
        (resolve_preprocessing, "hf://patients/trial-7"),
        (TextModel, "hf://patients/trial-7"),
        (lambda model: describe_input(model, "imagenet", None), "hf://patients/trial-7"),
    ],
    ids=["data", "preprocess", "text-model", "init"],
)
def test_a_missing_path_is_not_sent_to_the_hub(tmp_path, monkeypatch, use, cure):
    monkeypatch.chdir(write_files(tmp_path, "patients/trial-6/a.jpg"))
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *_, **__: pytest.fail(f"{host} was asked."))
    with pytest.raises(EvalError, match=f"write {cure}"):
        use("patients/trial-7")


def test_a_folder_may_not_stand_in_for_a_marked_model(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, "zoo/local/config.json"))
    assert split_revision("hf://zoo/other@v1") == ("zoo/other", "v1")
    with pytest.raises(EvalError, match="would load the folder zoo/local"):
        split_revision("hf://zoo/local")
