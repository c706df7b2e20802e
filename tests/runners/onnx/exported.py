"""One classifier in the forms that exporters give it. It takes -1 to 1, and names the brightest channel, or "dark"."""

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.helper import make_node
from PIL import Image

from tests.runners.onnx.models import save

NAMES = ["red", "green", "blue", "dark"]
PIXELS = "decode|resize(4)"
SIGNED = f"{PIXELS}|value_range(-1, 1)"
IMAGE = [("x", TensorProto.FLOAT, ["n", 3, 4, 4])]


def colours(folder, names=("0", "1", "2", "3"), each=3):
    for label, name in enumerate(names):
        (folder / "data" / name).mkdir(parents=True)
        for serial in range(each):
            colour = [200 if channel == label else 20 + serial for channel in range(3)]
            Image.new("RGB", (4, 4), tuple(colour)).save(folder / "data" / name / f"{serial}.png")
    return folder / "data"


def build(path, before=(), after=(), *, inputs=IMAGE, outputs=("y",), dark=0.0, metadata=None, **constants):
    """The nodes `before` make x, and those `after` may use `mean` and `y`."""
    nodes = [
        make_node("ReduceMean", ["x"], ["mean"], axes=[2, 3], keepdims=0),
        make_node("Gemm", ["mean", "w", "b"], ["y"]),
    ]
    constants |= {"w": np.eye(3, 4, dtype=np.float32), "b": np.array([0, 0, 0, dark], np.float32)}
    model = onnx.load(save(path, [*before, *nodes, *after], inputs, [], constants))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    model.opset_import[0].version, model.ir_version = 17, 8
    model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in ("ai.onnx.ml", "com.microsoft"))
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


plain = build


def integer_twin(path, dtype="uint8", **options):
    bounds, domain = np.iinfo(dtype), "com.microsoft"
    half = (bounds.max - bounds.min + 1) // 2
    return build(
        path,
        [
            make_node("Identity", ["q"], ["same"]),
            make_node("DequantizeLinear", ["same", "step", "zero"], ["x"], domain=domain),
        ],
        [
            make_node("QuantizeLinear", ["y", "step", "zero"], ["rounded"], domain=domain),
            make_node("Flatten", ["rounded"], ["out"]),
        ],
        inputs=[("q", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["n", 3, 4, 4])],
        outputs=["out"],
        step=np.float32(1 / half),
        zero=np.array(bounds.min + half, dtype),
        **options,
    )


def zip_map(path, keys=(0, 1, 2, 3)):
    labels = {"classlabels_strings" if isinstance(keys[0], str) else "classlabels_int64s": keys}
    after = [
        make_node("ArgMax", ["y"], ["label"], axis=1),
        make_node("ZipMap", ["y"], ["map"], domain="ai.onnx.ml", **labels),
    ]
    return build(path, after=after, outputs=["label", "map"])


def reshaping(path, shape, to, perm=(0, 1, 2, 3)):
    before = [make_node("Reshape", ["given", "to"], ["formed"]), make_node("Transpose", ["formed"], ["x"], perm=perm)]
    return build(path, before, inputs=[("given", TensorProto.FLOAT, shape)], to=np.array(to))


def unbatched(path):
    return reshaping(path, [3, 4, 4], [1, 3, 4, 4])


def with_features(path):
    return build(path, after=[make_node("LpNormalization", ["mean"], ["embedding"])], outputs=["embedding", "y"])
