import hashlib
import pickle
import shutil

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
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


# The weights of `conv_net`: 216 and 8 in the convolution, and 40 in the head.
@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({}, 1),
        ({"per_channel": True, "use_external_data_format": True}, 1),
        ({"per_channel": True, "quant_format": QuantFormat.QOperator}, 1),
        ({"nodes_to_exclude": ["conv"], "per_channel": True}, 40 / 264),
        ({"extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}}, 256 / 264),
        ({"op_types_to_quantize": ["GlobalAveragePool"]}, 0),
    ],
)
def test_the_quantized_share_of_a_statically_quantized_model(tmp_path, options, share):
    path = models.conv_net(tmp_path / "m.onnx")
    assert inspect_model(path).quantized_share == 0
    assert inspect_model(models.quantized(path, **options)).quantized_share == pytest.approx(share)


def test_the_scales_of_dynamic_quantization_are_no_weights(tmp_path):
    quantize_dynamic(models.conv_net(tmp_path / "m.onnx"), tmp_path / "q.onnx", per_channel=True)
    assert inspect_model(tmp_path / "q.onnx").quantized_share == pytest.approx(256 / 264)


def share_of(tmp_path, nodes, constants):
    inputs, outputs = [("x", TensorProto.FLOAT, [1, 4])], [("y", TensorProto.FLOAT, None)]
    return inspect_model(models.save(tmp_path / "m.onnx", nodes, inputs, outputs, constants)).quantized_share


@pytest.mark.parametrize(
    ("source", "scales", "share"), [("initializer", 1, 1), ("Constant", 1, 0), ("Cast", 1, 0), ("Constant", 4, 1)]
)
def test_a_float_weight_that_was_taken_for_an_activation_is_not_quantized(tmp_path, source, scales, share):
    weight = np.ones((4, 4), np.float32)
    first, constants = {
        "initializer": ([], {"w": weight}),
        "Constant": ([helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(weight))], {}),
        "Cast": ([helper.make_node("Cast", ["h"], ["w"], to=TensorProto.FLOAT)], {"h": weight.astype(np.float16)}),
    }[source]
    nodes = [
        helper.make_node("QuantizeLinear", ["w", "scale"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale"], ["d"]),
        helper.make_node("MatMul", ["x", "d"], ["y"]),
    ]
    assert share_of(tmp_path, first + nodes, constants | {"scale": np.ones(scales, np.float32)}) == share


def test_packed_weights_count_by_element_and_shared_or_unused_ones_add_nothing(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "shared"], ["a"]),
        helper.make_node("Transpose", ["shared"], ["turned"]),
        helper.make_node("MatMul", ["a", "turned"], ["b"]),
        helper.make_node("MatMulNBits", ["b", "packed", "scales"], ["y"], K=4, N=12, bits=4, block_size=16),
    ]
    floats = {"shared": np.ones((4, 4), "f"), "scales": np.ones(12, "f"), "unused": np.ones((9, 9), "f")}
    assert share_of(tmp_path, nodes, floats | {"packed": np.ones((12, 1, 8), np.uint8)}) == 48 / 64


def test_a_compiled_model_has_no_quantized_share(tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["a"]), helper.make_node("EPContext", ["a"], ["y"])]
    assert share_of(tmp_path, nodes, {"w": np.ones((4, 4), "f")}) is None
