"""Reads ONNX Runtime's own file format (.ort) as an ONNX graph, to inspect it. Sessions open the file itself."""

import struct
from collections.abc import Iterator
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper


def is_ort_format(content: bytes) -> bool:
    """Return whether a file's content is in ONNX Runtime's own format."""
    return content[4:8] == b"ORTM"


def parse_ort_format(content: bytes) -> ModelProto:
    """Return the model as an ONNX graph. A file that is cut short gives an empty model."""
    # Importing this package is what makes the wheel's generated readers importable.
    from onnxruntime.tools.ort_format_model.ort_model_processor import fbs

    try:
        stored = fbs.InferenceSession.InferenceSession.GetRootAs(content, 0).Model()
        opsets = [helper.make_opsetid(_text(each.Domain()), each.Version()) for each in _all(stored, "OpsetImport")]
        model = ModelProto(graph=_graph(stored.Graph(), fbs), opset_import=opsets)
        helper.set_model_props(
            model, {_text(each.Key()): _text(each.Value()) for each in _all(stored, "MetadataProps")}
        )
    except (struct.error, AttributeError, IndexError, KeyError, TypeError, ValueError):
        return ModelProto()
    return model


def _all(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))


def _text(stored: bytes | None) -> str:
    return (stored or b"").decode()


def _graph(stored: Any, fbs: Any) -> GraphProto:
    values = {each.Name(): each for each in _all(stored, "NodeArgs")}
    return GraphProto(
        node=[_node(each, fbs) for each in _all(stored, "Nodes")],
        input=[_value(values[name], fbs) for name in _all(stored, "Inputs")],
        output=[ValueInfoProto(name=_text(name)) for name in _all(stored, "Outputs")],
        initializer=map(_tensor, _all(stored, "Initializers")),
    )


def _node(stored: Any, fbs: Any) -> NodeProto:
    inputs, outputs = (list(map(_text, _all(stored, field))) for field in ("Inputs", "Outputs"))
    node = helper.make_node(_text(stored.OpType()), inputs, outputs)
    for each in _all(stored, "Attributes"):
        attribute = AttributeProto(name=_text(each.Name()), type=each.Type(), i=each.I(), s=each.S())
        attribute.ints.extend(_all(each, "Ints"))
        attribute.strings.extend(_all(each, "Strings"))
        if each.G() is not None:
            attribute.g.CopyFrom(_graph(each.G(), fbs))
        node.attribute.append(attribute)
    return node


def _tensor(stored: Any) -> TensorProto:
    content = stored.RawDataAsNumpy().tobytes() if stored.RawDataLength() else b""
    return TensorProto(
        name=_text(stored.Name()), dims=_all(stored, "Dims"), data_type=stored.DataType(), raw_data=content
    )


def _value(stored: Any, fbs: Any) -> ValueInfoProto:
    tensor, table = fbs.TensorTypeAndShape.TensorTypeAndShape(), stored.Type().Value()
    tensor.Init(table.Bytes, table.Pos)
    sizes = None if tensor.Shape() is None else [each.Value() for each in _all(tensor.Shape(), "Dim")]
    shape = sizes and [size and (size.DimValue() or _text(size.DimParam()) or None) for size in sizes]
    return helper.make_tensor_value_info(_text(stored.Name()), tensor.ElemType(), shape)
