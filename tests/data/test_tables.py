"""Parquet, `save_to_disk` folders and live datasets, which share their handling of columns."""

import gc
import io
import pickle
import tempfile

import datasets
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from olive_image_eval.data import files
from olive_image_eval.data.selection import seeded_order
from tests.data.samples import contents, dataset, found, labels, opened, refusal, write_files

NAMES = [f"{row}.jpg" for row in range(50)]


@pytest.fixture(params=["parquet", "saved", "live", "stream"])
def stored(request, tmp_path):
    def store(data):
        if request.param == "parquet":
            data.to_parquet(tmp_path / "data.parquet", batch_size=20)
            return tmp_path / "data.parquet"
        if request.param == "saved":
            data.save_to_disk(tmp_path / "saved", num_shards=min(2, len(data)))
            return tmp_path / "saved"
        return data if request.param == "live" else data.to_iterable_dataset()

    return store


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def pets():
    return dataset(NAMES, [row % 3 - 1 for row in range(50)], ["dog", "cat"])


def test_rows_are_read_undecoded_in_any_order(stored):
    source = opened(stored(pets()))
    assert source.class_names == ["dog", "cat"]
    assert labels(source) == {name: [[], ["dog"], ["cat"]][row % 3] for row, name in enumerate(NAMES)}
    for order in [3, 21, 49], seeded_order(range(50), 1), [7, 7, 0]:
        assert list(source.read(order)) == [NAMES[row].encode() for row in order]
    assert contents(pickle.loads(pickle.dumps(source))) == [name.encode() for name in NAMES]


def test_a_shuffled_selection_keeps_its_order(stored):
    source = opened(stored(pets().select([9, 2, 30])))
    assert (list(labels(source)), contents(source)) == (["9.jpg", "2.jpg", "30.jpg"], [b"9.jpg", b"2.jpg", b"30.jpg"])


def test_plain_bytes_with_text_labels_and_a_missing_image(stored):
    source = opened(stored(datasets.Dataset.from_dict({"id": [5, 6], "jpg": [b"a", None], "kind": ["b", "a"]})))
    assert labels(source) == {"0": ["b"], "1": ["a"]}
    assert [str(image) for image in contents(source)] == ["b'a'", "the row holds no image"]


def test_a_column_of_paths(stored, tmp_path):
    write_files(tmp_path, "cat/1.jpg", "dog/1.jpg")
    paths = [str(tmp_path / name) for name in ("cat/1.jpg", "dog/1.jpg")]
    source = opened(stored(datasets.Dataset.from_dict({"file": paths, "label": [1.0, None]})))
    assert (labels(source), contents(source)) == ({"cat/1.jpg": [1], "dog/1.jpg": []}, [b"cat/1.jpg", b"dog/1.jpg"])


def test_several_labels_and_repeated_names(stored):
    features = datasets.Features(
        image=datasets.Image(), labels=datasets.List(datasets.ClassLabel(names=["a", "b", "c"]))
    )
    rows = {"image": [{"bytes": b"x", "path": "x.jpg"}] * 2, "labels": [[2, 0], []]}
    assert labels(opened(stored(datasets.Dataset.from_dict(rows, features)))) == {"x.jpg": ["c", "a"], "x.jpg#2": []}


def test_columns_are_asked_for_where_several_could_be(stored):
    data = stored(
        datasets.Dataset.from_dict({"l": [b"l"], "r": [b"r"], "fine_label": [7], "coarse_label": [1], "score": [0.5]})
    )
    assert "could hold the images: l, r. Give one to --image-column" in refusal(data)
    assert "could hold the labels: fine_label, coarse_label" in refusal(data, image_column="r")
    assert "no class name or number (0.5)" in refusal(data, image_column="r", label_column="score")
    assert "not image files or their paths" in refusal(data, image_column="score")
    source = opened(data, image_column="r", label_column="fine_label")
    assert (labels(source), contents(source)) == ({"0": [7]}, [b"r"])


def test_a_record_over_the_limit_is_one_invalid_image(stored, monkeypatch):
    monkeypatch.setattr(files, "MAX_IMAGE_BYTES", 5)
    small, large = opened(stored(pets())).read([9, 10])
    assert small == b"9.jpg"
    assert "it has 6 bytes, over the limit" in str(large)


def test_splits_of_dicts_and_folders(tmp_path):
    splits = datasets.DatasetDict(train=pets().select([1]), test=pets().select([2]))
    splits.save_to_disk(tmp_path / "saved")
    for name, rows in splits.items():
        rows.to_parquet(tmp_path / f"clone/data/{name}-00000-of-00001.parquet")
    write_files(tmp_path / "clone", "logo.png", "README.md")
    streams = datasets.IterableDatasetDict({name: rows.to_iterable_dataset() for name, rows in splits.items()})
    for data in splits, streams, tmp_path / "saved", tmp_path / "clone", f"{tmp_path}/clone/**/*.parquet":
        assert "Choose one with --split" in refusal(data)
        source = opened(data, split="test")
        assert (source.split, labels(source)) == ("test", {"2.jpg": ["cat"]})
    assert "has no splits" in refusal(pets(), split="test")


def test_parquet_files_of_different_datasets_are_not_mixed(tmp_path):
    pets().to_parquet(tmp_path / "a/0.parquet")
    dataset(["x.jpg"], [0], ["cat", "dog"]).to_parquet(tmp_path / "b/0.parquet")
    assert "shards in several folders" in refusal(tmp_path)
    assert "other columns or classes" in refusal(f"{tmp_path}/*/0.parquet")


def test_paths_in_parquet_start_at_the_file(tmp_path):
    pq.write_table(
        pa.table({"path": ["img\\a.jpg"], "label": ["cat"]}), write_files(tmp_path, "img/a.jpg") / "x.parquet"
    )
    source = opened(tmp_path / "x.parquet")
    assert (labels(source), contents(source)) == ({"img/a.jpg": ["cat"]}, [b"img/a.jpg"])


def test_parquet_from_pandas_with_categories(tmp_path):
    table = pa.table(
        {"image": [{"bytes": b"a"}], "file_name": ["a.jpg"], "label": pa.array(["cat"]).dictionary_encode()}
    )
    pq.write_table(table, tmp_path / "x.parquet")
    assert labels(opened(tmp_path / "x.parquet")) == {"a.jpg": ["cat"]}


def test_cut_files_and_empty_datasets(tmp_path):
    pets().to_parquet(tmp_path / "x.parquet")
    pets().save_to_disk(tmp_path / "saved")
    for path in tmp_path / "x.parquet", next(tmp_path.glob("saved/*.arrow")):
        path.write_bytes(path.read_bytes()[:-100])
    assert "not a whole Parquet file" in refusal(tmp_path / "x.parquet")
    assert "not a whole Arrow file" in refusal(tmp_path / "saved")
    assert "holds no images" in refusal(pets().select([]))


def test_parquet_uses_temporary_space_only_to_go_back_and_frees_it(tmp_path, temporary):
    pets().to_parquet(tmp_path / "x.parquet", batch_size=20)
    source = opened(tmp_path / "x.parquet")
    assert [next(source.read([row])) for row in range(50)] == [name.encode() for name in NAMES]
    assert not list(temporary.iterdir())
    assert list(source.read([45, 41])) == [b"45.jpg", b"41.jpg"]
    assert [file.stat().st_size for file in temporary.glob("*/*")] == [10 * len("4x.jpg")]
    del source
    gc.collect()
    assert not list(temporary.iterdir())


def test_a_stream_of_pictures_that_the_user_decoded_loses_nothing():
    pixels = np.random.default_rng(0).integers(256, size=(9, 8, 3), dtype=np.uint8)
    jpeg = io.BytesIO()
    PIL.Image.fromarray(pixels).save(jpeg, "JPEG")
    stream = dataset(["a.jpg"], [1], ["x", "y"], [jpeg.getvalue()]).to_iterable_dataset()
    source = opened(stream.map(lambda row: {"image": row["image"].rotate(180)}))
    assert np.array_equal(PIL.Image.open(io.BytesIO(contents(source)[0])), np.array(PIL.Image.open(jpeg))[::-1, ::-1])
    assert source.entries[0].labels == (1,)


def test_a_stream_that_breaks_off_is_an_error():
    def rows():
        yield {"image": b"a", "label": 0}
        raise ConnectionError("reset")

    assert "broke off: ConnectionError: reset" in refusal(datasets.IterableDataset.from_generator(rows))


def test_a_format_is_ignored_and_a_transform_is_pointed_out():
    assert contents(opened(pets().with_format("numpy")))[0] == b"0.jpg"
    assert found(opened(pets().with_transform(lambda batch: batch))) == ["transform_not_applied"]
    assert found(opened(pets().with_transform(lambda batch: batch).with_format(None))) == []
