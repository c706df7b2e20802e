import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.pipeline import image_transform, pipeline
from olive_image_eval.preprocess.registry import OPS, register_op
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from tests.preprocess.pictures import noise, run


@pytest.fixture(autouse=True)
def _forget_the_tests_ops():
    before = set(OPS)
    yield
    for name in set(OPS) - before:
        del OPS[name]


def test_an_own_op_gets_keys_batches_checked_arguments_and_its_own_array():
    @register_op
    def darken(by: int = 2):
        def apply(image):
            image //= by
            return image

        return apply

    images = noise(4, 2).reshape(2, 2, 2, 3)
    result = pipeline("darken(4, outkey='dark')")({"image": images})
    assert np.array_equal(result["dark"], noise(4, 2).reshape(2, 2, 2, 3) // 4)
    assert np.array_equal(images, noise(4, 2).reshape(2, 2, 2, 3))
    with pytest.raises(EvalError, match="by='much' does not fit"):
        pipeline("darken('much')")


def test_an_own_op_on_the_sample():
    register_op("add_size", takes="sample")(lambda: lambda sample: {**sample, "size": sample["image"].shape[:2]})
    assert pipeline("resize((2, 3))|add_size")({"image": noise(8, 8)})["size"] == (2, 3)


def test_an_own_random_op_travels_to_a_process_that_never_registered_it():
    @register_op
    def jitter(sigma):
        return lambda image, rng: image + rng.normal(0, sigma)

    preprocessing = resolve_preprocessing("imagenet(8)|jitter(2)")
    transform = image_transform(preprocessing, seed=1)
    script = "import pickle, sys; transform, image = pickle.load(sys.stdin.buffer); print(transform(image)[0].sum())"
    printed = subprocess.check_output([sys.executable, "-c", script], input=cloudpickle.dumps((transform, noise(9, 9))))
    assert preprocessing.is_random
    assert (
        printed.decode().strip() == str(transform(noise(9, 9))[0].sum()) != str(run("imagenet(8)", noise(9, 9)).sum())
    )


def test_a_chain_with_an_own_op_is_marked():
    register_op("mine")(lambda: lambda image: image)
    assert resolve_preprocessing("decode|mine").facts.custom_ops
    assert not resolve_preprocessing("imagenet").facts.custom_ops


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("(-4:Insufficient memory) Failed to allocate 9 bytes")])
def test_lack_of_memory_is_no_invalid_image(error, monkeypatch):
    def exhausted(*args, **kwargs):
        raise error

    monkeypatch.setattr("PIL.Image.open", exhausted)
    register_op("greedy")(lambda: exhausted)
    for spec, image in ("decode", b"file"), ("greedy", noise(2, 2)):
        with pytest.raises(EvalError, match="out of memory"):
            pipeline(spec)({"image": image})


@pytest.mark.parametrize("name", ["resize", "imagenet", "my op"])
def test_built_in_and_unusable_names_are_refused(name):
    with pytest.raises(EvalError, match=name):
        register_op(name)(lambda: lambda image: image)


def test_common_mistakes_in_an_own_op():
    register_op("forgetful")(lambda: lambda image: None)
    register_op("direct")(lambda: 1)
    with pytest.raises(EvalError, match="returned nothing"):
        run("forgetful", noise(2, 2))
    with pytest.raises(EvalError, match="return the function to apply"):
        pipeline("direct")
