import os
import sys
import tracemalloc

import pytest

from olive_image_eval.data.source import MAX_IMAGE_BYTES
from olive_image_eval.errors import InvalidImageError
from tests.data.samples import contents, found, labels, opened, refusal, write_files

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and any bytes in names")


def test_litter_is_ignored_and_no_label_shifts(tmp_path):
    images = ["cat/a.JPG", "cat/more/b.jpeg", "dog/é 猫.PNG"]
    litter = [
        ".DS_Store",
        "cat/._a.JPG",
        "cat/Thumbs.db",
        ".ipynb_checkpoints/a.jpg",
        "__MACOSX/cat/a.jpg",
        "README.md",
    ]
    source = opened(write_files(tmp_path, *images, *litter, "cat/.ipynb_checkpoints/a-checkpoint.jpg"))
    assert source.class_names == ["cat", "dog"]
    assert labels(source) == dict(zip(images, [["cat"], ["cat"], ["dog"]], strict=True))
    assert contents(source) == [name.encode() for name in images]
    assert source.findings == []


def test_order_is_class_by_class(tmp_path):
    source = opened(write_files(tmp_path, "cat 2/a.jpg", "cat/b.jpg", "Dog/c.jpg"))
    assert [(entry.id, *entry.labels) for entry in source.entries] == [
        ("Dog/c.jpg", 0),
        ("cat/b.jpg", 1),
        ("cat 2/a.jpg", 2),
    ]


def test_an_empty_class_keeps_its_place(tmp_path):
    (write_files(tmp_path, "a/1.jpg", "c/2.jpg") / "b").mkdir()
    assert [entry.labels for entry in opened(tmp_path).entries] == [(0,), (2,)]


def test_splits_are_not_classes(tmp_path):
    write_files(tmp_path, "train/cat/1.jpg", "val/cat/2.jpg", "val/dog/3.jpg", "annotations/x.xml")
    assert "several splits: train, val. Choose one with --split" in refusal(tmp_path)
    assert "no split 'test', only: train, val" in refusal(tmp_path, split="test")
    source = opened(tmp_path, split="val")
    assert (source.split, labels(source)) == ("val", {"cat/2.jpg": ["cat"], "dog/3.jpg": ["dog"]})
    assert opened(tmp_path / "val").entries == source.entries


def test_a_lone_split_is_taken_and_any_folder_can_be_named_as_one(tmp_path):
    assert labels(opened(write_files(tmp_path / "a", "test/cat/1.jpg"))) == {"cat/1.jpg": ["cat"]}
    write_files(tmp_path / "b", "night/cat/1.jpg", "day/cat/2.jpg")
    assert labels(opened(tmp_path / "b", split="night")) == {"cat/1.jpg": ["cat"]}


def test_a_train_may_be_a_vehicle(tmp_path):
    assert opened(write_files(tmp_path, "bus/1.jpg", "train/2.jpg")).class_names == ["bus", "train"]
    assert "has no split 'test'" in refusal(tmp_path, split="test")


def test_flat_folder_single_image_and_pattern_have_no_labels(tmp_path):
    write_files(tmp_path, "a.jpg", "b.png", "labels.csv")
    assert labels(opened(tmp_path)) == {"a.jpg": [], "b.png": []}
    assert found(opened(tmp_path)) == ["labels_not_read"]
    assert found(opened(tmp_path, label_column="none")) == ["images_left_out"]
    assert contents(opened(tmp_path / "b.png")) == contents(opened(f"{tmp_path}/*.png")) == [b"b.png"]


def test_what_is_left_out_or_unlabelled_is_said(tmp_path):
    source = opened(write_files(tmp_path, "cover.jpg", "cat/1.jpg", "cat/2.cr2", "cat/3.jpg", "images.tar"))
    assert labels(source) == {"cat/1.jpg": ["cat"], "cat/3.jpg": ["cat"], "cover.jpg": []}
    assert found(source) == ["images_without_labels", "images_left_out"]


def test_a_faulty_list_among_the_images_is_a_doubt(tmp_path):
    (write_files(tmp_path, "a.jpg", "b.jpg") / "list.txt").write_text("a.jpg cat\nb.jpg dog\nb.jpg cat")
    assert found(opened(tmp_path)) == ["labels_not_read"]
    assert found(opened(tmp_path, label_column="none")) == []


def test_no_images_is_an_error(tmp_path):
    assert "holds no images" in refusal(tmp_path)
    assert "such as cat/1.dcm" in refusal(write_files(tmp_path, "cat/1.dcm"))


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    os.truncate(write_files(tmp_path, "a.jpg", "b.jpg") / "a.jpg", MAX_IMAGE_BYTES + 1)
    huge, small = contents(opened(tmp_path))
    assert isinstance(huge, InvalidImageError)
    assert "over the limit of 256 MB" in str(huge)
    assert small == b"b.jpg"


@posix_only
def test_ids_are_valid_text_in_one_normal_form(tmp_path):
    write_files(tmp_path, "cafe\u0301/1.jpg")
    (tmp_path / "cafe\u0301" / os.fsdecode(b"\xff.jpg")).write_bytes(b"latin")
    source = opened(tmp_path)
    assert labels(source) == {"caf\xe9/1.jpg": ["caf\xe9"], "caf\xe9/\\udcff.jpg": ["caf\xe9"]}
    assert contents(source)[1] == b"latin"


@posix_only
def test_links_and_pipes(tmp_path):
    root = write_files(tmp_path / "root", "cat/1.jpg")
    (root / "dog").symlink_to(write_files(tmp_path / "elsewhere", "2.jpg"))
    (root / "cat/gone.jpg").symlink_to("nowhere")
    os.mkfifo(root / "cat/pipe.jpg")
    _, gone, pipe, linked = contents(opened(root))
    assert ("gone.jpg: No such file" in str(gone), "not a regular file" in str(pipe), linked) == (True, True, b"2.jpg")
    (root / "cat/loop").symlink_to(root)
    assert "links back to" in refusal(root)


@pytest.mark.slow
def test_the_index_of_50000_images_is_small(tmp_path):
    write_files(tmp_path, *(f"n{row % 1000:08}/ILSVRC2012_val_{row:08}.JPEG" for row in range(50_000)))
    tracemalloc.start()
    source = opened(tmp_path)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(source.entries) == 50_000
    assert held < 10e6
