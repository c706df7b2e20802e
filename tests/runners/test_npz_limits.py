"""Every kind of .npz file has the same size limit."""

import zipfile

import numpy as np
import pytest

from olive_image_eval import EvalError
from olive_image_eval.runners.npz import read_npz
from olive_image_eval.runners.precomputed.npz_outputs import read_npz_outputs
from olive_image_eval.tasks.zero_shot.text_features import read_text_features
from tests.data.samples import opened

pytestmark = pytest.mark.parametrize(
    "read",
    [opened, read_npz_outputs, read_npz, lambda path: read_text_features(str(path))],
    ids=["data", "outputs", "constant-inputs", "text-features"],
)


def test_a_file_that_expands_too_far_is_refused_until_saved_without_compression(tmp_path, monkeypatch, read):
    monkeypatch.setattr("olive_image_eval.data.files.MAX_TEXT_BYTES", 2**20)
    arrays = {"id": ["a", "b"], "output": np.ones((2, 2**18), np.float32), "images": np.ones((2, 4, 4), np.uint8)}
    np.savez_compressed(tmp_path / "x.npz", **arrays, labels=[0, 1])
    with pytest.raises(EvalError, match=r"expands past the limit.*without compression"):
        read(tmp_path / "x.npz")
    np.savez(tmp_path / "x.npz", **arrays, labels=[0, 1])
    assert read(tmp_path / "x.npz")


@pytest.mark.parametrize("dtype", ["<f4", "<U0"])
def test_a_header_cannot_claim_more_than_the_file_holds(tmp_path, read, dtype):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive, archive.open("output.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": (10**7, 10**7)})
    with pytest.raises(EvalError, match="not that much data"):
        read(tmp_path / "x.npz")


def test_a_missing_file(tmp_path, read):
    with pytest.raises(EvalError, match=r"(?i)no (such )?file"):
        read(tmp_path / "x.npz")
