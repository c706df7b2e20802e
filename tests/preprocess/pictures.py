"""Made-up pictures, and a short way to run an op string on one."""

import io

import numpy as np
from PIL import Image

from olive_image_eval.preprocess.chain import model_inputs
from olive_image_eval.preprocess.pipeline import pipeline


def noise(height, width, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), dtype=np.uint8)


def encoded(pixels, file_format="PNG", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, **options)
    return buffer.getvalue()


def run(spec, image, **options):
    return model_inputs(pipeline(spec, **options)({"image": image}))[0]


def largest_difference(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(np.float64) - theirs).max()
