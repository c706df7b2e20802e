"""A small YOLO, really quantized and read through its decoder."""

from onnxruntime.quantization import quantize_static

from olive_image_eval import compare
from tests.gate.suite import broken, healthy
from tests.tasks.detection.families import Pictures, small_yolo, squares, ultralytics

QUICK = {"no_latency": True, "no_thumbnails": True, "no_cache": True, "group_by": "none", "max_drop": "20%"}


def quantized(operators):
    def run(bench, **options):
        data, pictures = squares(bench.folder, 40)
        models = small_yolo(bench.folder / "float.onnx", ultralytics()), bench.folder / "int8.onnx"
        quantize_static(*models, Pictures(pictures[:4]), op_types_to_quantize=operators)
        return compare(*models, data=data, **QUICK | options)

    return run


PAIRS = [
    broken("decoders: a YOLO's last Concat is quantized", quantized(["Conv", "Concat"]), "fail", "max_drop"),
    healthy("decoders: only a YOLO's convolutions are quantized", quantized(["Conv"])),
]
