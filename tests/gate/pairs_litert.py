""".tflite models, beside each other and beside ONNX ones."""

from tests.gate.suite import broken, healthy
from tests.runners.onnx import exported


def pair(make):
    """`make(models, tflite, onnx)` gives the two models. `tflite` writes one, and `onnx` is a float one."""

    def run(bench, preprocess=exported.SIGNED):
        from tests.runners.litert import models  # It skips the pair where LiteRT is absent.

        def tflite(name, kind="float32", **form):
            return models.classifier(bench.folder / f"{name}.tflite", kind, **form)

        two = make(models, tflite, exported.plain(bench.folder / "float.onnx"))
        return bench.compare(*two, exported.colours(bench.folder, each=15), preprocess=preprocess, max_drop="10%")

    return run


def against_onnx(kind, **form):
    return pair(lambda models, tflite, onnx: (onnx, tflite("small", kind, **form)))


def before_float(kind):
    return pair(lambda models, tflite, onnx: (tflite("small", kind), tflite("full")))


def second_output(operator):
    return pair(
        lambda models, tflite, onnx: (
            tflite("full", after=models.with_features("ABS")),
            tflite("small", "float16", after=models.with_features(operator)),
        )
    )


PAIRS = [
    healthy("an int8 tflite model after a float one", pair(lambda m, tflite, onnx: (tflite("a"), tflite("b", "int8")))),
    healthy("a uint8 tflite model after an ONNX one", against_onnx("uint8")),
    healthy("an ONNX model after a float tflite one", pair(lambda models, tflite, onnx: (tflite("full"), onnx))),
    healthy("a tflite model with a fixed batch", against_onnx("int8", batch=7)),
    broken("a damaged int8 tflite model", against_onnx("int8", dark=-0.95), "fail", "max_drop"),
    broken(
        "a tflite model's raw pixels for a float model",
        against_onnx("uint8", dark=-0.95),
        "error",
        "takes floats",
        preprocess=exported.PIXELS,
    ),
    broken("an int8 tflite reference", before_float("int8"), "error", "quantized_reference"),
    broken("a float16 tflite reference", before_float("float16"), "error", "quantized_reference"),
    broken(
        "a tflite model that needs its batch-mates",
        pair(lambda models, tflite, onnx: (onnx, tflite("small", batch=4, before=models.centred_on_the_batch))),
        "fail",
        "max_drop",
    ),
    broken(
        "scores that a tflite graph has ranked",
        pair(lambda models, tflite, onnx: (onnx, tflite("small", after=models.ranked))),
        "error",
        "already sorted",
    ),
    healthy("a tflite model that keeps its second output", second_output("ABS")),
    broken("a tflite model whose second output is NaN", second_output("LOG"), "fail", "other_output_broken"),
]
