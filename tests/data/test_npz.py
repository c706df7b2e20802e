import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.samples import contents, labels, opened, refusal

GREY = np.arange(4 * 5 * 6, dtype=np.uint8).reshape(4, 5, 6)
RGB = GREY[..., None].repeat(3, axis=3)
LABELS = np.array([2, 0, 1, 2])


@pytest.fixture
def saved(tmp_path):
    def save(**arrays):
        np.savez_compressed(tmp_path / "x.npz", **arrays)
        return tmp_path / "x.npz"

    return save


@pytest.mark.parametrize(
    ("arrays", "split"),
    [
        ({"test_images": GREY, "test_labels": LABELS[:, None], "val_images": GREY[:1], "val_labels": [[0]]}, "test"),
        ({"x_test": RGB, "y_test": np.eye(3)[LABELS], "x_train": RGB, "y_train": LABELS[::-1]}, "test"),
        ({"testX": RGB.transpose(0, 3, 1, 2), "testY": LABELS.astype(float)}, None),
        ({"arr_0": np.asfortranarray(GREY[..., None]).astype(np.int64), "arr_1": LABELS}, None),
    ],
)
def test_layouts_of_arrays(saved, arrays, split):
    source = opened(saved(**arrays), split=split)
    assert list(labels(source).values()) == LABELS[:, None].tolist()
    np.testing.assert_array_equal(contents(pickle.loads(pickle.dumps(source))), RGB)


def test_names_and_columns(saved):
    source = opened(saved(images=RGB, labels=LABELS, class_names=[*"zyx"], filenames=[*"abcd"], site=[b"n"] * 4))
    assert labels(source) == {"a": ["x"], "b": ["z"], "c": ["y"], "d": ["x"]}
    assert source.column("site") == ["n"] * 4


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": RGB, "y": LABELS.astype(object)}, "pickle"),
        ({"x": np.array([GREY[0], None], object)}, "pickles"),
        ({"x": RGB / 255, "y": LABELS}, "no agreed range"),
        ({"x": RGB.astype(np.uint16) * 9, "y": LABELS}, "outside 0 to 255"),
        ({"x": np.zeros((4, 8, 8, 8), np.uint8)}, "has the shape"),
        ({"x": RGB, "y": LABELS[:3]}, "for 4 images"),
        ({"x": RGB, "y": np.arange(16).reshape(4, 4)}, "several numbers"),
        ({"train_x": RGB, "test_x": RGB}, "several splits: train, test"),
    ],
)
def test_what_is_refused(saved, arrays, message):
    assert message in refusal(saved(**arrays))


@pytest.mark.parametrize("columns", [{"labels": [[1.0, 0, 1], [0, 0, 0]]}, {"a": [1, 0], "b": [0, 0], "c": [1, 0]}])
def test_multi_hot_parquet(tmp_path, columns):
    pq.write_table(pa.table({"image": [b"a", b"b"], **columns}), tmp_path / "x.parquet")
    source = opened(tmp_path / "x.parquet")
    assert ([entry.labels for entry in source.entries], source.lists_all_labels) == ([(0, 2), ()], True)
