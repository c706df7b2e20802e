import hashlib
import pickle
import shutil

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic

from olive_image_eval.errors import EvalError
from olive_image_eval.runners.onnx.model_file import inspect_model
from tests.runners.onnx import models

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 46827520\n"


@pytest.fixture
def external(tmp_path):
    return models.colour_model(tmp_path / "a" / "model.onnx", **EXTERNAL)


def test_a_single_file_has_its_plain_hash_and_size(tmp_path):
    path = models.colour_model(tmp_path / "modèle 1.onnx")
    model = inspect_model(str(path))
    assert model.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert (model.files, model.size_bytes) == ((path,), path.stat().st_size)
    assert not (model.quantized or model.batch_dependent or model.fixed_batch)
    assert pickle.loads(pickle.dumps(model)) == model


def test_external_weights_are_listed_counted_and_hashed(external):
    weights = external.with_name("weights.bin")
    before = inspect_model(external)
    assert before.files == (external, weights)
    assert before.size_bytes == external.stat().st_size + weights.stat().st_size
    weights.write_bytes(weights.read_bytes()[::-1])
    assert inspect_model(external).sha256 != before.sha256


def test_the_hash_ignores_name_and_place(external, tmp_path):
    moved = shutil.copytree(external.parent, tmp_path / "b")
    assert inspect_model((moved / "model.onnx").rename(moved / "other.onnx")).sha256 == inspect_model(external).sha256


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Copy it along"), (b"12345", "cut short"), (LFS_POINTER, "git lfs pull")]
)
def test_damaged_external_weights_are_named(external, content, message):
    weights = external.with_name("weights.bin")
    weights.unlink() if content is None else weights.write_bytes(content)
    with pytest.raises(EvalError, match=rf"weights\.bin.*{message}"):
        inspect_model(external)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "not an ONNX"), (b"<!DOCTYPE html>", "not an ONNX"), (b"PK\x03\x04", "PyTorch"), (LFS_POINTER, "lfs pull")],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(EvalError, match=rf"model\.onnx.*{message}"):
        inspect_model(tmp_path / "model.onnx")


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = models.colour_model(tmp_path / "model.onnx")
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(EvalError, match="cut short"):
            inspect_model(path)


def test_a_missing_file_and_a_folder_are_refused(external):
    with pytest.raises(EvalError, match=r"Cannot read the model .*absent\.onnx"):
        inspect_model(external.with_name("absent.onnx"))
    with pytest.raises(EvalError, match=r"is a folder.*model\.onnx"):
        inspect_model(external.parent)


@pytest.mark.parametrize(("batch", "fixed"), [(4, 4), (1, 1), ("n", None), (None, None), (-1, None)])
def test_fixed_batch(tmp_path, batch, fixed):
    assert inspect_model(models.colour_model(tmp_path / "m.onnx", (batch, 3, 8, 8))).fixed_batch == fixed


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_static_quantization(tmp_path, form):
    model = inspect_model(models.quantized(models.conv_net(tmp_path / "m.onnx"), quant_format=form))
    assert model.quantized and not model.batch_dependent


def test_dynamic_quantization_is_batch_dependent(tmp_path):
    quantize_dynamic(models.conv_net(tmp_path / "m.onnx"), tmp_path / "q.onnx", weight_type=QuantType.QUInt8)
    model = inspect_model(tmp_path / "q.onnx")
    assert model.quantized and model.batch_dependent


@pytest.mark.parametrize(("dequantized", "quantized"), [("w", True), ("x", False)])
def test_integer_weights_are_quantization_and_integer_pixels_are_not(tmp_path, dequantized, quantized):
    node = helper.make_node("DequantizeLinear", [dequantized, "scale"], ["y"])
    constants = {"w": np.full((2, 2), 127, np.int8), "scale": np.float32(1)}
    inputs, outputs = [("x", TensorProto.UINT8, [1, 2])], [("y", TensorProto.FLOAT, None)]
    model = inspect_model(models.save(tmp_path / "m.onnx", [node], inputs, outputs, constants))
    assert (model.quantized, model.full_range_products) == (quantized, False)


def test_links_as_in_the_hub_cache_are_followed(tmp_path):
    path = models.quantized(models.conv_net(tmp_path / "blobs" / "m.onnx", width=64), use_external_data_format=True)
    original = inspect_model(path)
    assert len(original.files) == 2
    for file in original.files:
        try:
            (tmp_path / file.name).symlink_to(file)
        except OSError:
            pytest.skip("this account may not create links")
    linked = inspect_model(tmp_path / path.name)
    assert (linked.sha256, linked.full_range_products) == (original.sha256, True)
