import io

import pytest

from tests.data.hub_server import TOKEN, Hub, Repo, client
from tests.data.samples import dataset, write_files, write_tar

TEST_LABELS = {"a.jpg": ["dog"], "b.jpg": ["cat"], "c.jpg": []}
# Its size is more than any disk holds, and nearly all of it is in the split that nobody asks for.
CARD = b"""---
configs:
- config_name: default
  data_files:
  - {split: train, path: data/train-*}
  - {split: test, path: data/test-*}
dataset_info:
  features:
  - {name: image, dtype: image}
  - {name: label, dtype: {class_label: {names: {'0': cat, '1': dog}}}}
  splits:
  - {name: train, num_bytes: 900000000000000, num_examples: 1}
  - {name: test, num_bytes: 100, num_examples: 3}
  download_size: 900000000000000
  dataset_size: 900000000000000
  size_in_bytes: 1800000000000000
---
"""
TWO_CONFIGS = b"""---
configs:
- {config_name: small, data_files: [{split: test, path: small/*}]}
- {config_name: large, data_files: [{split: test, path: large/*}]}
---
"""


def parquet(names, label_values):
    file = io.BytesIO()
    dataset(names, label_values, ["cat", "dog"]).to_parquet(file, batch_size=2)
    return file.getvalue()


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    pets = {
        "README.md": CARD,
        "data/train-00000-of-00001.parquet": parquet(["t.jpg"], [0]),
        "data/test-00000-of-00002.parquet": parquet(["a.jpg", "b.jpg"], [1, 0]),
        "data/test-00001-of-00002.parquet": parquet(["c.jpg"], [-1]),
    }
    older = {**pets, "data/test-00001-of-00002.parquet": parquet(["old.jpg"], [0])}
    sizes = {"small/0.parquet": parquet(["s.jpg"], [0]), "large/0.parquet": parquet(["l.jpg"], [1])}
    tar = write_tar(tmp_path_factory.mktemp("tar") / "0.tar", {"1.cls": b"7", "1.jpg": b"one"}).read_bytes()
    folders = {name: name.encode() for name in ("test/cat/1.jpg", "test/dog/2.jpg", "train/cat/3.jpg")}
    long = parquet([f"{row}.jpg" for row in range(400)], [0] * 400)
    repos = {
        "zoo/pets": Repo({"main": pets, "v1": older}),
        "zoo/one-split": Repo({"main": pets}),
        "zoo/gated": Repo({"main": pets}, gated=True),
        "zoo/sizes": Repo({"main": {"README.md": TWO_CONFIGS, **sizes}}),
        "zoo/scripted": Repo({"main": {"scripted.py": b"", "README.md": b""}}),
        "zoo/tars": Repo({"main": {"x-validation-00.tar": tar, "x-train-00.tar": tar}}),
        "zoo/folders": Repo({"main": folders}),
        "zoo/long": Repo({"main": {"test-0.parquet": long, "test-1.parquet": long}}),
        "zoo/damaged": Repo({"main": {"test-0.parquet": long[:-20]}}),
    }
    with Hub(repos) as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("hf-home")


@pytest.fixture(scope="module")
def ask(hub, home):
    with client(hub, home) as function:
        yield function


def test_only_the_split_is_fetched_and_torch_stays_out(hub, ask):
    reply = ask("zoo/one-split", split="test")
    assert reply == {
        "labels": TEST_LABELS,
        "images": list(TEST_LABELS),
        "split": "test",
        "warnings": [],
        "torch": False,
    }
    assert not any("train" in path for path in hub.repos["zoo/one-split"].fetched)
    assert ask("hf://datasets/zoo/one-split", split="train")["labels"] == {"t.jpg": ["cat"]}


def test_a_split_is_asked_for(ask):
    assert "several splits: train, test. Choose one with --split" in ask("zoo/pets")["error"]
    assert "Did you mean 'test'?" in ask("zoo/pets", split="tests")["error"]


def test_the_first_rows_of_a_split(ask):
    assert ask("zoo/pets", split="test[:2]")["images"] == ["a.jpg", "b.jpg"]


def test_revision(ask):
    assert ask("zoo/pets", split="test", revision="v1")["images"] == ["a.jpg", "b.jpg", "old.jpg"]
    assert "no branch, tag or commit 'v9'" in ask("zoo/pets", split="test", revision="v9")["error"]


def test_config_name(ask):
    assert ask("zoo/sizes", config_name="large")["labels"] == {"l.jpg": ["dog"]}
    for message in ask("zoo/sizes")["error"], ask("zoo/sizes", config_name="huge")["error"]:
        assert all(word in message for word in ("small", "large", "--config-name"))


def test_a_gated_dataset_needs_the_token(ask):
    assert "is gated. Accept its terms" in ask("zoo/gated", split="test")["error"]
    assert ask("zoo/gated", split="test", token=TOKEN)["labels"] == TEST_LABELS


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("zoo/absent", "no file or folder here, and no dataset on the Hub"),
        ("zoo/scripted", "needs a loading script"),
        ("zoo/damaged", "Cannot load the Hub dataset zoo/damaged"),
    ],
)
def test_datasets_that_cannot_be_loaded(ask, name, message):
    assert message in ask(name)["error"]


def test_webdataset_and_image_folder_repositories(hub, ask):
    assert ask("zoo/tars", split="validation")["labels"] == {"1.jpg": [7]}
    reply = ask("zoo/folders", split="test")
    assert reply["labels"] == {"cat/1.jpg": ["cat"], "dog/2.jpg": ["dog"]}
    assert reply["images"] == ["test/cat/1.jpg", "test/dog/2.jpg"]
    assert not any("train" in path for name in ("zoo/tars", "zoo/folders") for path in hub.repos[name].fetched)


def test_a_rerun_works_offline_with_the_revision_asked_for(hub, home, ask):
    ask("zoo/pets", split="test")
    ask("zoo/pets", split="test", revision="v1")
    with client(hub, home, HF_HUB_OFFLINE="1") as offline:
        reply = offline("zoo/pets", split="test")
        assert reply["labels"] == TEST_LABELS
        assert reply["warnings"] == ["hub_not_reached"]
        assert offline("zoo/pets", split="test", revision="v1")["images"][-1] == "old.jpg"
        assert "no file or folder here, and the Hub cannot be reached" in offline("zoo/pets", split="train")["error"]


def test_a_rerun_works_when_the_hub_is_down(hub, tmp_path):
    own = Hub({"zoo/pets": hub.repos["zoo/pets"]})
    with client(own, tmp_path) as ask:
        with own:
            assert ask("zoo/pets", split="test")["warnings"] == []
            own.shutdown()
        assert ask("zoo/pets", split="test")["labels"] == TEST_LABELS


def test_streams_and_a_clean_exit_after_reading_part_of_one(hub, tmp_path):
    with client(hub, tmp_path, USE_TORCH="0") as ask:
        assert ask("zoo/gated", split="test", streaming=True, token=TOKEN)["labels"] == TEST_LABELS
        assert ask("zoo/folders", split="test", streaming=True)["images"] == ["test/cat/1.jpg", "test/dog/2.jpg"]
        assert "no column 'kind'" in ask("zoo/long", streaming=True, label_column="kind")["error"]
        assert ask("zoo/long", split="test[:3]", streaming=True)["images"] == ["0.jpg", "1.jpg", "2.jpg"]
    assert "test-1.parquet" not in hub.repos["zoo/long"].fetched
    assert not list(tmp_path.rglob("*.arrow"))


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("refused", ["", "/resolve/"], ids=["everything", "only-the-files"])
def test_a_refusal_is_no_reason_to_read_an_older_download(hub, ask, status, refused):
    repo = hub.repos["zoo/withdrawn"] = Repo(hub.repos["zoo/pets"].revisions)
    assert ask("zoo/withdrawn", split="test")["labels"] == TEST_LABELS
    repo.refusal = status, refused
    message = ask("zoo/withdrawn", split="test")["error"]
    assert f"refused the dataset of that name ({status} Invalid credentials" in message


def test_a_mirror_that_answers_a_plain_404(hub, ask, monkeypatch):
    monkeypatch.setattr(hub, "mirror", True)
    hub.repos["zoo/mirrored"] = Repo(hub.repos["zoo/pets"].revisions)
    assert ask("zoo/mirrored", split="test")["labels"] == TEST_LABELS
    del hub.repos["zoo/mirrored"]
    assert "/api/datasets/zoo/mirrored (404)" in ask("zoo/mirrored", split="test")["error"]


def test_the_prefix_outranks_a_folder_of_the_same_name(hub, home, ask):
    hub.repos["both/pets"] = Repo(hub.repos["zoo/pets"].revisions)
    write_files(home, "both/pets/test/cat/local.jpg")
    assert ask("both/pets", split="test")["labels"] == {"cat/local.jpg": ["cat"]}
    assert ask("hf://datasets/both/pets", split="test")["labels"] == TEST_LABELS


def test_a_busy_hub_is_asked_again_for_the_revision_in_the_name(hub, ask):
    hub.repos["zoo/busy"] = Repo(hub.repos["zoo/pets"].revisions, busy=[503, 429])
    reply = ask("zoo/busy@v1", split="test")
    assert (reply["images"][-1], reply["warnings"]) == ("old.jpg", [])
