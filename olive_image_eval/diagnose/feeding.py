"""Turns images into inputs for the graphs that a diagnosis builds, which take the same inputs as the reference."""

from collections.abc import Iterable, Iterator
from itertools import chain, cycle, islice

from olive_image_eval.data.batching import batches
from olive_image_eval.diagnose.graph import Arrays
from olive_image_eval.errors import EvalError
from olive_image_eval.options.task import TaskOptions
from olive_image_eval.runners.base import Tensors
from olive_image_eval.runners.npz import read_npz
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.tensors import Feeder
from olive_image_eval.tasks.zero_shot.prompts import TOKENS


def with_constant_inputs(reference: ModelFile, options: TaskOptions) -> ModelFile:
    """Return the reference with the values of `--constant-inputs`. Raise EvalError if it still needs texts."""
    file = reference.with_constants(read_npz(options.constant_inputs)) if options.constant_inputs else reference
    if any(each.name == TOKENS for each in file.inputs):
        raise EvalError(
            f"The layers of a zero-shot graph that encodes its texts itself cannot be probed: {file.path} takes "
            f"{TOKENS}. Give the texts' tokens with --constant-inputs, or export the image encoder alone."
        )
    return file


def feeds_of(reference: ModelFile, images: Iterable[Tensors]) -> Iterator[Arrays]:
    """Yield the reference's inputs for each image. A fixed batch size is filled with copies of that image."""
    feeder = None
    for image in images:
        feeder = feeder or Feeder(reference, image)
        yield feeder.feed([image] * (feeder.fixed_batch or 1))


def batches_of(reference: ModelFile, images: Iterable[Tensors], size: int) -> Iterator[Arrays]:
    """Yield the reference's inputs in batches, as a workflow's data loader makes them.

    A model's fixed batch size replaces `size`, and the last batch is then filled with the first images.
    """
    remaining = iter(images)
    if (first := next(remaining, None)) is None:
        return
    feeder = Feeder(reference, first)
    opening = [first, *islice(remaining, (feeder.fixed_batch or size) - 1)]
    for batch in chain([opening], batches(remaining, feeder.fixed_batch or size)):
        yield feeder.feed([*batch, *islice(cycle(opening), max(0, (feeder.fixed_batch or 0) - len(batch)))])
