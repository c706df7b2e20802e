"""Opens a model as a run does, and reads its class scores."""

from olive_image_eval.runners.base import ImageBatch
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.tasks.outputs import class_scores
from olive_image_eval.tasks.setup import ModelSummary


def batch_of(images, preprocess=None):
    return ImageBatch([str(number) for number in range(len(images))], [b""] * len(images), images, preprocess)


class Scored:
    def __init__(self, path, example, *, output_name=None, preprocess=None, constants=(), **options):
        model = OnnxModel(inspect_model(path), **options).with_constants(dict(constants))
        self.runner = model.open(batch_of([example], preprocess))
        self.opened = self.runner.opened
        self.output = class_scores(ModelSummary("model", str(path), self.opened.outputs, output_name))

    def scores(self, images):
        name = self.output.name
        return self.runner.run(batch_of(images), [name])[name].reshape(len(images), -1)
