"""Datasets whose labels or splits lie in other files than the one that names the images."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.samples import contents, found, labels, opened, refusal, write_tar
from tests.data.test_downloads import as_bytes, outputs, written, zipped

CLASSES = ["pie", "baklava", "ramen"]
TRAIN, TEST = range(6), range(6, 12)
ALL = [*TRAIN, *TEST]


def pictures(template, numbers=ALL):
    return {template.format(n=100 + n, name=CLASSES[n % 3]): str(n) for n in numbers}


def lines(template, numbers, *header):
    def line(n):
        split = "train" if n in TRAIN else "test"
        values = {"n": 100 + n, "row": n + 1, "name": CLASSES[n % 3], "label": n % 3 + 1, "split": split}
        return template.format(**values, train=int(n in TRAIN), valid=n in TEST)

    return "\n".join([*header, *map(line, numbers), ""])


def split_lists(folder, template, test="test.txt", train="train.txt"):
    return {folder + train: lines(template, TRAIN), folder + test: lines(template, TEST)}


def classes_of(source):
    """Each image's number with the name of its class."""
    return {int(content): names for content, names in zip(contents(source), labels(source).values(), strict=True)}


def right(numbers):
    return {n: [CLASSES[n % 3]] for n in numbers}


def by_class(numbers):
    return json.dumps({name: [f"{name}/{100 + n}" for n in numbers if CLASSES[n % 3] == name] for name in CLASSES})


NESTED, FLAT = pictures("images/{name}/{n}.jpg"), pictures("images/{n}.jpg")
FOOD = {**NESTED, **split_lists("meta/", "{name}/{n}"), "meta/classes.txt": "\n".join(CLASSES)}
NUMBERED = {
    "image_class_labels.txt": lines("{row} {label}", ALL[::-1]),
    "train_test_split.txt": lines("{row} {train}", ALL),
    "classes.txt": "1 pie\n2 baklava\n3 ramen\n",
    "bounding_boxes.txt": lines("{row} 60.0 27.0 325.0 304.0", ALL),
}
CUB = {**NESTED, **NUMBERED, "images.txt": lines("{row} {name}/{n}.jpg", ALL)}
LABELS = {**FLAT, "labels.csv": lines("{n}.jpg,{name}", ALL, "file,label")}
LAYOUTS = {
    "Food-101": (FOOD, ["meta/test.txt", "images"]),
    "with JSON": ({**FOOD, "meta/train.json": by_class(TRAIN), "meta/test.json": by_class(TEST)}, ["meta/test.json"]),
    "CUB-200": (CUB, ["images.txt", "image_class_labels.txt", "images"]),
    "numbered and flat": ({**FLAT, **NUMBERED, "images.txt": lines("{row} {n}.jpg", ALL)}, ["images.txt"]),
    "numbered tables": (
        {
            **FLAT,
            "images.csv": lines("{row},{n}.jpg", ALL, "id,file"),
            "labels.csv": lines("{name},{row}", ALL, "class,Image ID"),
            **split_lists("splits/", "{row}"),
        },
        ["images.csv", "labels.csv"],
    ),
    "numbered, with a flag": (
        {
            **FLAT,
            "images.csv": lines("{row},{valid},{n}.jpg", ALL, "id,is_valid,file"),
            "labels.csv": lines("{row},{name}", ALL, "id,class"),
        },
        ["images.csv", "labels.csv"],
    ),
    "numbered, without labels": (
        {**NESTED, "images.txt": CUB["images.txt"], "train_test_split.txt": CUB["train_test_split.txt"]},
        ["images.txt"],
    ),
    "beside class folders": (
        {**pictures("{name}/{n}.jpg"), **split_lists("", "{name}/{n}.jpg", "TestImages.txt", "TrainImages.txt")},
        ["TestImages.txt"],
    ),
    "beside a list of labels": ({**LABELS, **split_lists("", "{n}", "val.txt", "trainval.txt")}, ["labels.csv"]),
    "one JSON file": (
        {**LABELS, "splits.json": json.dumps({"train": [100 + n for n in TRAIN], "test": [100 + n for n in TEST]})},
        ["labels.csv"],
    ),
    "is_valid": ({**FLAT, "l.csv": lines("{n}.jpg,{name},{valid}", ALL, "path,kind,is_valid")}, ["l.csv"]),
    "is_train beside class folders": (
        {**pictures("{name}/{n}.jpg"), "all.csv": lines("{name}/{n}.jpg,{train}", ALL, "path,is_train")},
        ["all.csv"],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_only_the_held_out_images_are_judged(tmp_path, name):
    files, entries = LAYOUTS[name]
    root = written(tmp_path / "set", files)
    archive = zipped(tmp_path / "set.zip", {f"set-1/{path}": content for path, content in files.items()})
    for data in root, archive, *(root / entry for entry in entries):
        source = opened(data)
        assert classes_of(source) == right(TEST), data
        assert {finding.severity for finding in source.findings} == {"warning"}
    assert classes_of(opened(root, split="train")) == right(TRAIN)
    assert "split_chosen" in found(opened(root))
    assert "split_chosen" not in found(opened(root, split=opened(root).split))
    if name != "with JSON":
        assert classes_of(opened(root, split="all")) == right(ALL)


def test_numbered_classes_keep_the_order_of_their_file(tmp_path):
    source = opened(written(tmp_path, CUB))
    assert outputs(source) == {b"%d" % n: (n % 3,) for n in TEST}
    (tmp_path / "classes.txt").unlink()
    assert outputs(opened(tmp_path / "images.txt"), label_offset=-1) == {b"%d" % n: (n % 3,) for n in TEST}
    written(tmp_path, {"image_class_labels.txt": lines("{row} {label}", [*ALL, 50])})
    assert "has no such number" in refusal(tmp_path / "images.txt")
    written(tmp_path, {"image_class_labels.txt": "", "labels.csv": "id,label"})
    assert "cannot be joined" in refusal(tmp_path / "images.txt")


@pytest.mark.parametrize(
    ("files", "split"),
    [
        ({**split_lists("", "{n}"), "val.txt": lines("{n}", [0])}, "test"),
        ({"train.txt": lines("{n}", TRAIN)}, "rest"),
        ({"splits.csv": lines("{n}.jpg,{split}", ALL, "file,where")}, "test"),
        ({"list_eval_partition.txt": lines("{n}.jpg {train}", ALL)}, "0"),
    ],
)
def test_an_unclear_split_is_asked_for(tmp_path, files, split):
    for data in written(tmp_path, {**LABELS, **files}), tmp_path / "labels.csv":
        assert "Choose one with --split" in refusal(data)
        assert classes_of(opened(data, split=split)) == right(TEST)


@pytest.mark.parametrize("files", [{"setid.mat": "x"}, {"train.txt": "1\n2", "test.txt": "3\n4"}])
def test_splits_that_cannot_be_read_are_a_doubt(tmp_path, files):
    written(tmp_path, {**pictures("{name}/{n}.jpg"), **files})
    assert "splits_not_read" in found(opened(tmp_path))
    assert "splits_not_read" not in found(opened(tmp_path, split="all"))


def test_other_files_beside_class_folders_change_nothing(tmp_path):
    files = {"train_log.csv": lines("{n},0.5", TRAIN), "requirements-dev.txt": "pytest", "test.txt": "hello"}
    source = opened(written(tmp_path, {**pictures("{name}/{n}.jpg"), **files, "calib.txt": lines("{n}", [0])}))
    assert (classes_of(source), source.split) == (right(ALL), None)


def test_a_list_is_not_cut_to_another_list_of_held_out_images(tmp_path):
    written(tmp_path, {**LABELS, "test.txt": lines("{n}", range(2, 12))})
    assert classes_of(opened(tmp_path / "labels.csv")) == right(ALL)
    assert classes_of(opened(tmp_path)) == right(range(2, 12))


def test_an_id_that_means_two_images_is_an_error(tmp_path):
    written(tmp_path, {**pictures("a/{n}.jpg"), **pictures("b/{n}.jpg"), **split_lists("", "{n}")})
    assert "may be a/106.jpg or b/106.jpg" in refusal(tmp_path)


def test_training_images_are_found_in_any_source(tmp_path):
    nested = {**pictures("{name}/train/{n}.jpg", TRAIN), **pictures("{name}/test/{n}.jpg", TEST)}
    root = written(tmp_path / "set", {**nested, "l.txt": "\n".join(nested)})
    table = {"image": [b"%d" % n for n in ALL], "label": [CLASSES[n % 3] for n in ALL]}
    pq.write_table(pa.table({**table, "split": ["train"] * 6 + ["test"] * 6}), tmp_path / "a.parquet")
    for data in root, root / "l.txt", tmp_path / "a.parquet", f"{root}/*/*/*.jpg":
        assert "training_images" in found(opened(data))
        assert sorted(map(int, contents(opened(data, split="test")))) == list(TEST)
        assert "training_images" not in found(opened(data, split="all"))
    pq.write_table(pa.table({**table, "is_valid": [n in TEST for n in ALL]}), tmp_path / "b.parquet")
    assert classes_of(opened(tmp_path / "b.parquet")) == right(TEST)


def test_a_class_that_a_list_leaves_out_keeps_its_place(tmp_path):
    written(tmp_path, {**NESTED, "some.txt": "images/baklava/101\nimages/ramen/102"})
    source = opened(tmp_path / "some.txt")
    assert (outputs(source), found(source)) == ({b"1": (0,), b"2": (2,)}, ["labels_from_folders"])
    assert found(opened(tmp_path / "some.txt", label_column="none")) == []
    written(tmp_path, {"some.txt": "path\nimages/baklava/101\nimages/ramen/102"})
    assert opened(tmp_path / "some.txt").class_names is None


@pytest.mark.parametrize("folder", ["annotations", "info"])
@pytest.mark.parametrize("masks", ["trimaps/", "outlines/", ""])
def test_masks_are_never_taken_for_the_photos(tmp_path, folder, masks):
    written(tmp_path, {**FLAT, **dict.fromkeys(pictures(f"{folder}/{masks}{{n}}.png"), "mask")})
    path = written(tmp_path, {f"{folder}/test.txt": lines("{n} {name}", ALL)}) / folder / "test.txt"
    assert "Choose with --image-root" in refusal(path)
    assert classes_of(opened(path, image_root=tmp_path / "images")) == right(ALL)


def test_masks_alone_or_as_a_class_are_refused(tmp_path):
    written(tmp_path / "a", {**pictures("masks/{n}.png"), "l.txt": lines("{n} {name}", ALL)})
    assert "may not hold the photos" in refusal(tmp_path / "a/l.txt")
    written(tmp_path / "b", {**FLAT, **pictures("masks/{n}.png")})
    assert "look like photos and masks" in refusal(tmp_path / "b", label_column="none")
    written(tmp_path / "c", {**pictures("mask/{n}.png"), **pictures("no_mask/{n}.png")})
    assert opened(tmp_path / "c").class_names == ["mask", "no_mask"]


def test_a_stray_image_beside_the_wrapper_is_left_out(tmp_path):
    files = as_bytes({**pictures("Set 1/{name}/{n}.jpg"), "preview.png": "x"})
    on_disk = written(tmp_path / "set", {**NESTED, "preview.png": "x"})
    for data in zipped(tmp_path / "a.zip", files), write_tar(tmp_path / "a.tar", files), on_disk:
        assert (classes_of(opened(data)), found(opened(data))) == (right(ALL), ["images_left_out"])
    assert "such as 100.jpg" in refusal(zipped(tmp_path / "b.zip", {**files, **pictures("{n}.jpg", TRAIN)}))
