import datasets
import pytest

from olive_image_eval.data.subset import Subset
from olive_image_eval.errors import EvalError
from tests.data.samples import dataset, found, labels, opened, refusal, write_files
from tests.data.test_downloads import outputs


@pytest.fixture(params=["csv", "parquet", "saved", "object", "stream"])
def source(request, tmp_path):
    table = dataset(["a.jpg", "b.jpg", "c.jpg"], [0, 1, 0], ["cat", "dog"])
    table = table.add_column("Camera No", [3.0, None, 4.5])
    table = table.add_column("site", [1, 0, -1], feature=datasets.ClassLabel(names=["north", "south"]))
    if request.param == "csv":
        write_files(tmp_path, "a.jpg", "b.jpg", "c.jpg")
        rows = "path,label,Camera No,site\na.jpg,cat,3.0, south \na.jpg,cat,3,south\nb.jpg,dog,,north\nc.jpg,cat,4.5,"
        (tmp_path / "csv.csv").write_text(rows)
        return opened(tmp_path / "csv.csv")
    if request.param == "parquet":
        table.to_parquet(tmp_path / "x.parquet")
        return opened(tmp_path / "x.parquet")
    if request.param == "saved":
        table.save_to_disk(tmp_path)
        return opened(tmp_path)
    return opened(table if request.param == "object" else table.to_iterable_dataset())


def test_columns_are_the_same_text_in_every_format(source):
    assert labels(source) == {"a.jpg": ["cat"], "b.jpg": ["dog"], "c.jpg": ["cat"]}
    assert source.column("camera_no") == ["3", "", "4.5"]
    assert source.column("site") == ["south", "north", ""]
    assert source.column("label") == ["cat", "dog", "cat"]
    assert Subset(source, [2, 0]).column("site") == ["", "south"]
    with pytest.raises(EvalError, match=r"Camera No, site\. Did you mean 'site'"):
        source.column("sight")


def test_a_huge_label_gets_a_short_refusal(tmp_path):
    (write_files(tmp_path, "a.jpg") / "l.txt").write_text("a.jpg " + "x" * 5_000_000)
    assert len(refusal(tmp_path / "l.txt")) < 400


def table(tmp_path, header, cells):
    rows = [f"{row}.jpg,{cell}" for row, cell in enumerate(cells)]
    write_files(tmp_path, *(f"{row}.jpg" for row in range(len(cells))))
    (tmp_path / "l.csv").write_text("\n".join([f"path,{header}", *rows]), encoding="utf-8")
    return tmp_path / "l.csv"


def test_values_that_look_the_same_are_the_same(tmp_path):
    spellings = ["Café gate", "Café gate", "Café\xa0gate", "Café  gate\u200b", "Cafe\u0301 gate"]
    source = opened(table(tmp_path, "label,site", [f"{text},{text}" for text in spellings] + ["x,café GATE"]))
    assert source.column("site") == ["Café gate"] * 6
    assert source.class_names == ["Café gate", "x"]


@pytest.mark.parametrize(
    ("header", "cells", "column"),
    [
        ("label", ["1", "-1", "-1"], None),
        ("label", ["1.0", "-1.0", "\N{MINUS SIGN}1"], None),
        ("Glasses,Smiling", ["-1,1", "1,-1", "1,-1"], "Smiling"),
        ("Glasses,Smiling", [",1.0", "1.0,", ","], "Smiling"),
        ("Glasses,Smiling", [",x", "x,", ","], "Smiling"),
    ],
)
def test_a_column_of_yes_and_no(tmp_path, header, cells, column):
    source = opened(table(tmp_path, header, cells), label_column=column)
    assert list(outputs(source, count=2).values()) == [(1,), (0,), (0,)]


def test_minus_one_means_no_only_beside_one_alone(tmp_path):
    signs = opened(table(tmp_path, "label", ["1", "-1", ""]))
    assert list(outputs(signs, count=2, label_map={"-1": 1, "1": 0}).values()) == [(0,), (1,), ()]
    assert list(outputs(signs, count=2, labels=["1", "-1"]).values()) == [(0,), (1,), ()]
    with pytest.raises(EvalError, match="means yes and no, but the model has 3"):
        outputs(signs)
    assert list(outputs(signs, label_map={"1": 1, "-1": -1}).values()) == [(1,), (), ()]
    assert opened(table(tmp_path, "label", ["1", "-1", "#REF!"])).class_names == ["#REF!", "-1", "1"]
    unsure = opened(table(tmp_path, "label", ["1", "-1", "0"]))
    assert list(outputs(unsure, count=2).values()) == [(1,), (), (0,)]
    with pytest.raises(EvalError, match="gives -1 a class"):
        outputs(unsure, count=2, label_map={"1": 1, "-1": 1, "0": 0})
    vectors = opened(table(tmp_path, "label", ["-1 1 1", "1 -1 -1"]))
    assert ([entry.labels for entry in vectors.entries], vectors.lists_all_labels) == ([(1, 2), (0,)], True)


def test_two_numbers_in_every_cell_are_a_doubt_unless_they_are_joined(tmp_path):
    assert found(opened(table(tmp_path, "label", ["3 7", "", "4 7"]))) == ["two_numbers_per_label"]
    assert found(opened(table(tmp_path, "label", ["3|7", "", "4|7"]))) == []
