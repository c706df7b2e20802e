"""Tiny .tflite files, written with the schema that LiteRT ships. Importing this skips a test where LiteRT is absent."""

import numpy as np
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated", reason="needs the litert extra")
flatbuffers = pytest.importorskip("flatbuffers")

STEP = 1 / 128


class Graph:
    """A tensor is known by its number. A size of -1 is free."""

    def __init__(self):
        self.model = schema.ModelT(version=3, operatorCodes=[], buffers=[schema.BufferT()])
        self.graph = schema.SubGraphT(tensors=[], operators=[])

    def tensor(self, shape, dtype="float32", step=None, zero=0):
        tensor = schema.TensorT([abs(size) for size in shape], getattr(schema.TensorType, dtype.upper()))
        tensor.name, tensor.shapeSignature = f"Call:{len(self.graph.tensors)}", list(shape)
        if step is not None:
            steps = np.ravel(step).tolist()
            tensor.quantization = schema.QuantizationParametersT(scale=steps, zeroPoint=[zero] * len(steps))
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, value, dtype="float32", step=None):
        value = np.asarray(value if step is None else np.rint(np.asarray(value) / np.ravel(step)[0]), dtype)
        at = self.tensor(value.shape, dtype, step)
        self.graph.tensors[at].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(np.frombuffer(value.tobytes(), np.uint8)))
        return at

    def op(self, name, inputs, output, options=None):
        code = getattr(schema.BuiltinOperator, name)
        outputs = output if isinstance(output, list) else [output]
        operator = schema.OperatorT(len(self.model.operatorCodes), inputs, outputs, builtinOptions=options)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), "Unknown", builtinCode=code))
        self.graph.operators.append(operator)
        return output

    def mean(self, tensor, axes, output, keep=False):
        return self.op("MEAN", [tensor, self.constant(axes, "int32")], output, schema.ReducerOptionsT(keep))

    def save(self, path, inputs, outputs):
        """Converters list the outputs in any order, and only the signature has their names."""
        self.graph.inputs, self.graph.outputs = list(inputs.values()), list(reversed(outputs.values()))
        named = ([schema.TensorMapT(name, at) for name, at in each.items()] for each in (inputs, outputs))
        self.model.subgraphs, self.model.signatureDefs = [self.graph], [schema.SignatureDefT(*named, "serving_default")]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def classifier(path, kind="float32", *, dark=0.0, batch=-1, size=4, before=None, after=None):
    """The classifier of tests/runners/onnx/exported.py. It takes -1 to 1, and names the brightest channel, or "dark".

    `kind` is the type of its input and output, or else how its weights are stored: float16, weight-only or dynamic.
    `before(graph, mean)` changes the means of the colours, and `after(graph, mean, scores)` gives the outputs by name.
    """
    graph, weights, bias = Graph(), np.eye(4, 3), [0, 0, 0, dark]
    if kind in ("int8", "uint8"):
        form, image = ("int8", STEP), graph.tensor([batch, size, size, 3], kind, STEP, 128 * (kind == "uint8"))
        pixels = graph.op("QUANTIZE", [image], graph.tensor([batch, size, size, 3], *form))
        constants = [graph.constant(weights, "int8", [1 / 127] * 4), graph.constant(bias, "int32", [STEP / 127] * 4)]
    else:
        form = ("float32",)
        image = pixels = graph.tensor([batch, size, size, 3])
        stored = {"float32": ["float32"], "float16": ["float16"]}.get(kind, ["int8", 1 / 127])
        constants = [graph.constant(weights, *stored), graph.constant(bias)]
        if kind in ("float16", "weight-only"):
            constants[0] = graph.op("DEQUANTIZE", constants[:1], graph.tensor([4, 3]))
    mean = graph.mean(pixels, [1, 2], graph.tensor([batch, 3], *form))
    mean = before(graph, mean) if before else mean
    scores = graph.tensor([batch, 4], *form)
    graph.op("FULLY_CONNECTED", [mean, *constants], scores, schema.FullyConnectedOptionsT())
    if kind == "uint8":
        scores = graph.op("QUANTIZE", [scores], graph.tensor([batch, 4], "uint8", STEP, 128))
    return graph.save(path, {"image": image}, after(graph, mean, scores) if after else {"scores": scores})


def with_features(operator):
    """A second output, which is the colours' means after an operator."""
    return lambda graph, mean, scores: {"logits": scores, "extra": graph.op(operator, [mean], graph.tensor([-1, 3]))}


def ranked(graph, mean, scores):
    outputs = [graph.tensor([-1, 4]), graph.tensor([-1, 4], "int32")]
    return dict(
        zip(("values", "indices"), graph.op("TOPK_V2", [scores, graph.constant(4, "int32")], outputs), strict=True)
    )


def centred_on_the_batch(graph, mean):
    """What batch normalisation does in training mode. Alone, every image becomes zero."""
    centre = graph.mean(mean, [0], graph.tensor([1, 3]), keep=True)
    return graph.op("SUB", [mean, centre], graph.tensor([4, 3]), schema.SubOptionsT())
