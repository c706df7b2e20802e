"""One small classifier of the digits, saved in the forms that old and foreign exporters write."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.diagnose.models import cnn


def opset(version, ir_version=6):
    def change(model):
        model.opset_import[0].version, model.ir_version = version, ir_version

    return change


def weights_as_inputs(model):
    """They come before the image, as Caffe2 lists them."""
    weights = [helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in model.graph.initializer]
    _replace(model.graph.input, [*weights, *model.graph.input])


def gemm_with_row_bias(model):
    next(each for each in model.graph.initializer if each.name == "head.2").dims.insert(0, 1)


def add_with_row_bias(model):
    gemm_with_row_bias(model)
    head = model.graph.node.pop()
    model.graph.node.append(helper.make_node("MatMul", head.input[:2], ["product"], "head"))
    model.graph.node.append(helper.make_node("Add", ["product", head.input[2]], head.output, "head_bias"))


def constant_nodes(model):
    constants = [helper.make_node("Constant", [], [each.name], value=each) for each in model.graph.initializer]
    _replace(model.graph.node, [*constants, *model.graph.node])
    del model.graph.initializer[:]


def computed_reshape(model):
    """A Concat on the axis -1, which stops ONNX Runtime's symbolic shape inference."""
    at, flatten = next((at, node) for at, node in enumerate(model.graph.node) if node.op_type == "Flatten")
    numbers = {"zero": [0], "one": [1], "width": [256]}
    model.graph.initializer.extend(numpy_helper.from_array(np.int64(value), name) for name, value in numbers.items())
    nodes = [
        helper.make_node("Shape", flatten.input, ["shape"]),
        helper.make_node("Slice", ["shape", "zero", "one", "zero"], ["batch"]),
        helper.make_node("Concat", ["batch", "width"], ["flat"], axis=-1),
        helper.make_node("Reshape", [flatten.input[0], "flat"], flatten.output, "flatten"),
    ]
    _replace(model.graph.node, [*model.graph.node[:at], *nodes, *model.graph.node[at + 1 :]])


def float16(model):
    for each in model.graph.initializer:
        if each.data_type == TensorProto.FLOAT:
            each.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(each).astype(np.float16), each.name))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16


def float16_inside(model):
    float16(model)
    (image,), (scores,), nodes = model.graph.input, model.graph.output, model.graph.node
    image.type.tensor_type.elem_type = scores.type.tensor_type.elem_type = TensorProto.FLOAT
    nodes[0].input[0], nodes[-1].output[0] = "half_image", "half_scores"
    nodes.insert(0, helper.make_node("Cast", [image.name], ["half_image"], to=TensorProto.FLOAT16))
    nodes.append(helper.make_node("Cast", ["half_scores"], [scores.name], to=TensorProto.FLOAT))


def _replace(field, items):
    copies = [type(each).FromString(each.SerializeToString()) for each in items]
    del field[:]
    field.extend(copies)


FORMS = {
    "plain": [],
    "opset 11": [opset(11)],
    "opset 7": [opset(7, ir_version=3), add_with_row_bias, weights_as_inputs],
    "weights as inputs": [weights_as_inputs],
    "row bias in an Add": [add_with_row_bias],
    "row bias in a Gemm": [gemm_with_row_bias],
    "Constant nodes": [opset(11), computed_reshape, constant_nodes],
    "IR version 3": [opset(10, ir_version=3), computed_reshape, float16, weights_as_inputs],
    "float16": [float16],
    "float16 inside": [float16_inside],
    "all at once": [opset(10), gemm_with_row_bias, computed_reshape, float16_inside, constant_nodes],
}


def exported(path, form, **options):
    model = onnx.load(cnn(path, **options))
    for change in FORMS[form]:
        change(model)
    onnx.save(model, path)
    return path
