"""The models, tensors and image lists that the speed benchmark runs on. They are made once."""

import shutil
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from benchmarks.stopwatch import OURS
from olive_image_eval import pipeline
from olive_image_eval.api.output import read_report


def resnet18_pair(data: Path, folder: Path) -> list[str]:
    pair = [folder / "float.onnx", folder / "int8.onnx"]
    if not pair[1].exists():
        settings = ["--split", "test", "--calibration-split", "validation", "--preprocess", "imagenet"]
        init = ["init", "timm/resnet18.a1_in1k", "--data", data, *settings, "--max-drop", "10%", "--out", folder]
        subprocess.run([*OURS, *init], check=True)
        subprocess.run([sys.executable, "-m", "olive", "run", "--config", "workflow.json"], cwd=folder, check=True)
        for model, copy in zip(read_report(folder / "output" / "report").run.models, pair, strict=True):
            shutil.copy(model.path, copy)
    return list(map(str, pair))


def ready_tensors(photos: list[bytes], file: Path) -> Path:
    preprocess = pipeline("imagenet")
    images = [preprocess({"image": photo})["image"] for photo in photos]
    np.save(file, np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2)))
    return file


class _CalibrationTensors(CalibrationDataReader):
    def __init__(self, tensors):
        self._feeds = ({"x": tensor[None]} for tensor in tensors)

    def get_next(self):
        return next(self._feeds, None)


def tiny_pair(tensors: Path, folder: Path) -> list[str]:
    """One convolution and a classifier with random weights, so that nearly all the work is decoding."""
    rng = np.random.default_rng(0)
    weights = {"kernel": rng.normal(size=(16, 3, 8, 8)), "classes": rng.normal(size=(16, 1000))}
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["x", "kernel"], ["conv"], strides=[8, 8]),
            helper.make_node("Relu", ["conv"], ["relu"]),
            helper.make_node("GlobalAveragePool", ["relu"], ["pool"]),
            helper.make_node("Flatten", ["pool"], ["flat"]),
            helper.make_node("MatMul", ["flat", "classes"], ["y"]),
        ],
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 224, 224])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 1000])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    models = [str(folder / "tiny.onnx"), str(folder / "tiny-int8.onnx")]
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), models[0])
    quantize_static(
        *models, _CalibrationTensors(np.load(tensors, mmap_mode="r")[:16]), activation_type=QuantType.QUInt8
    )
    return models


def repeated(photos: Path, count: int, folder: Path) -> Path:
    """Class folders of `count` links to the photos."""
    if not folder.exists():
        for number, photo in enumerate(islice(cycle(sorted(photos.glob("*/*"))), count)):
            link = folder / photo.parent.name / f"{number}{photo.suffix}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(photo)
    return folder
