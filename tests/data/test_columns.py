import datasets
import pytest

from olive_image_eval.data.subset import Subset
from olive_image_eval.errors import EvalError
from tests.data.samples import dataset, labels, opened, refusal, write_files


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
