"""A model file on a target, through the runner that every run uses."""

from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.base import ImageBatch
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import candidate_target
from olive_image_eval.runners.onnx.runner import OnnxModel
from tests.runners.onnx import models

IMAGES = models.images(5)


def target(**options):
    return candidate_target(RuntimeOptions.parse(options))


def batch(images):
    return ImageBatch([str(index) for index in range(len(images))], [b""] * len(images), images)


def open_runner(path, where, batch_size=None):
    return OnnxModel(inspect_model(path), where, batch_size).open(batch(IMAGES[:1]))


def scores(runner, images=IMAGES):
    return runner.run(batch(images), ["y"])["y"]
