import pytest

from tests.data.samples import contents, found, labels, opened, refusal, write_tar

MEMBERS = {"./a/1.cls": b"10\n", "./a/1.jpg": b"one", "./a/._1.jpg": b"litter", "./a/2.PNG": b"two", "./a/2.cls": b"2"}


@pytest.mark.parametrize(("name", "mode"), [("x.tar", "w"), ("x.tar.gz", "w:gz")])
def test_samples_in_any_order(tmp_path, name, mode):
    source = opened(write_tar(tmp_path / name, MEMBERS, mode))
    assert labels(source) == {"a/1.jpg": [10], "a/2.PNG": [2]}
    assert list(source.read([1, 0, 1])) == [b"two", b"one", b"two"]


def test_shards_by_folder_glob_or_range(tmp_path):
    for name in "set-train-00", "set-validation-00", "set-validation-01":
        write_tar(tmp_path / f"{name}.tar", {"0.jpg": name.encode(), "0.cls": b"cat"})
    assert "several splits: train, validation" in refusal(tmp_path)
    for data in tmp_path, f"{tmp_path}/*.tar", f"{tmp_path}/set-validation-{{00..01}}.tar":
        source = opened(data, split="validation")
        assert labels(source) == {"0.jpg": ["cat"], "0.jpg#2": ["cat"]}
        assert contents(source) == [b"set-validation-00", b"set-validation-01"]
    assert "set-validation-02.tar, which" in refusal(f"{tmp_path}/set-validation-{{00..02}}.tar")


def test_fields_are_found_or_asked_for(tmp_path):
    path = write_tar(
        tmp_path / "x.tar", {"1.jpg": b"a", "1.depth.png": b"b", "1.json": b'{"label": 3, "size": 9}', "1.txt": b"cat"}
    )
    assert "jpg, depth.png. Give one to --image-column" in refusal(path)
    assert labels(opened(path, image_column="jpg")) == {"1.jpg": [3]}
    assert labels(opened(path, image_column="jpg", label_column="txt")) == {"1.jpg": ["cat"]}
    assert "has a field 'kind'" in refusal(path, image_column="jpg", label_column="kind")


def test_a_tar_without_labels_says_so(tmp_path):
    assert found(opened(write_tar(tmp_path / "x.tar", {"1.jpg": b"a"}))) == ["images_without_labels"]


def test_tars_of_class_folders_are_a_doubt(tmp_path):
    for name in "cat", "dog":
        write_tar(tmp_path / f"{name}.tar", {f"{name}/1.jpg": b"a"})
    assert found(opened(tmp_path)) == ["labels_not_read"]
    assert found(opened(tmp_path, label_column="none")) == []


def test_a_label_is_never_parted_from_its_image(tmp_path):
    assert "not next to each other" in refusal(
        write_tar(tmp_path / "x.tar", {"1.jpg": b"a", "2.jpg": b"b", "1.cls": b"0"})
    )
    assert "holds no image" in str(contents(opened(write_tar(tmp_path / "y.tar", {"1.jpg": b"a", "2.cls": b"0"})))[1])


@pytest.mark.parametrize("length", [0, 100, 1024, 1100, 1538, 2048])
def test_a_cut_tar_is_not_taken_for_a_short_one(tmp_path, length):
    path = write_tar(tmp_path / "x.tar", MEMBERS)
    path.write_bytes(path.read_bytes()[:length])
    assert "as a whole tar file" in refusal(path)


def test_joined_tars_do_not_lose_the_second(tmp_path):
    path = write_tar(tmp_path / "x.tar", MEMBERS)
    path.write_bytes(path.read_bytes() * 2)
    assert "data follows its end" in refusal(path)
