import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.preprocess.chain import model_inputs
from olive_image_eval.preprocess.pipeline import image_transform, pipeline
from olive_image_eval.preprocess.resolve import input_shape, resolve_preprocessing
from tests.preprocess.pictures import encoded, noise, run


def test_bytes_come_back_as_an_array_and_the_dict_given_stays():
    sample = {"image": encoded(noise(40, 60)), "id": "a.png", "label": 3}
    before = dict(sample)
    result = pipeline("imagenet")(sample)
    assert (result["image"].shape, result["image"].dtype, result["label"]) == ((224, 224, 3), np.float32, 3)
    assert sample == before


def test_a_failed_sample_is_marked_and_passes_untouched():
    failed = pipeline("decode|keep('image')|central_crop(9)|value_range")({"image": encoded(noise(4, 6)), "id": "a"})
    assert failed["invalid"] == ("a", "at 6x4 it is smaller than the crop of 9x9")
    assert pipeline("imagenet|to_sample")(failed) == failed
    with pytest.raises(InvalidImageError, match="smaller than the crop"):
        model_inputs(failed)


@pytest.mark.parametrize(
    ("spec", "image", "message"),
    [
        ("mirror|value_range(key='b')", noise(2, 2), "value_range at character 8: .* no entry 'b', only 'image'"),
        ("copy('a', 'b')", noise(2, 2), "no entry 'a'"),
        ("value_range", noise(2, 2)[0], "rank 3 or more"),
        ("resize(4)", b"file", "Start the op string with decode"),
        ("", b"file", "Start it with decode"),
        ("standardize([1, 2], 1)", noise(2, 2), "values for 2 channels, and the image has 3"),
        ("select_channels([3])", noise(2, 2), "no channel 3"),
    ],
)
def test_a_fault_of_the_string_is_not_blamed_on_the_image(spec, image, message):
    with pytest.raises(EvalError, match=message) as raised:
        run(spec, image)
    assert not isinstance(raised.value, InvalidImageError)


def test_any_number_of_leading_axes():
    spec = "resize_small(6)|central_crop(4)|pad((1, 2))|mirror|vgg_value_range"
    images = noise(2 * 3 * 9, 12).reshape(2, 3, 9, 12, 3)
    result = run(spec, images)
    assert result.shape == (2, 3, 6, 8, 3)
    assert np.array_equal(result[1, 2], run(spec, images[1, 2]))
    assert np.array_equal(run("replicate(2)", images), np.stack([images, images]))


def test_the_table_equals_the_formula():
    pixels = noise(32, 32)
    for spec in ("value_range(0, 2, 10, 200, True)", "clip_value_range", "normalize(0.4, [0.2, 0.3, 0.7])"):
        assert np.array_equal(run(spec, pixels), run(spec, pixels.astype(np.float32)))


def test_random_ops_follow_the_seed_and_the_content_alone():
    images = [noise(4, 4, seed=seed) for seed in range(64)]

    def flips(spec, seed, order=1, threads=1):
        flip = pipeline(spec, seed=seed)
        samples = [{"image": image, "id": position} for position, image in enumerate(images[::order])]
        with ThreadPoolExecutor(threads) as pool:
            results = list(pool.map(flip, samples))[::order]
        return [not np.array_equal(result["image"], image) for result, image in zip(results, images, strict=True)]

    assert 20 < sum(flips("flip_lr", 1)) < 44
    assert flips("flip_lr", 1) == flips("flip_lr", 1, order=-1, threads=4) != flips("flip_lr", 2)
    assert flips("flip_ud(seed=7)", 1) == flips("flip_ud(seed=7)", 2) == flips("flip_ud", 7)
    assert any(flips("flip_lr|flip_lr", 1)), "two random ops must not share their draws"


def test_to_sample_gathers_inputs_and_targets_in_key_order():
    spec = "decode|resize(2, outkey='small')|to_sample(['small', 'image'], ['weight', 'label'], sample_key='s')"
    result = pipeline(spec)({"image": encoded(noise(4, 4)), "label": 7, "weight": np.array([0.5])})
    assert [array.shape for array in model_inputs(result)] == [(2, 2, 3), (4, 4, 3)]
    assert [target.tolist() for target in result["s"].targets] == [[0.5], 7]
    assert result["label"] == 7


def test_a_missing_target_gives_an_unlabelled_sample_and_one_warning():
    gather = pipeline("to_sample")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [gather({"image": noise(2, 2)}) for _ in range(3)]
        pipeline("to_sample(target_keys=None)")({"image": noise(2, 2)})
    assert [result["sample"].targets for result in results] == [[], [], []]
    assert ["'label'" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("sample", [{}, {"image": b"file"}, {"image": noise(2, 2), "label": "cat"}])
def test_to_sample_marks_what_it_cannot_gather(sample):
    result = pipeline("to_sample")({**sample, "id": 5})
    assert result["invalid"].id == 5
    assert "sample" not in result


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "ending",
    [
        'onehot(1000, key="label", key_result="labels")|keep("image", "labels")',
        "copy('label', 'y')|onehot(5, key='y')",
        "to_sample(['image'], ['label'])",
    ],
)
def test_the_evaluation_needs_no_label(ending):
    data = encoded(noise(8, 8))
    spec = f"decode|flip_lr|value_range|{ending}"
    (image,) = image_transform(resolve_preprocessing(spec), 42)(data)
    assert np.array_equal(image, model_inputs(pipeline(spec)({"image": data, "label": 1}))[0])


def test_a_preset_is_an_op_string():
    named = resolve_preprocessing("imagenet")
    assert not named.is_random
    assert resolve_preprocessing(named.facts.ops).facts.fingerprint == named.facts.fingerprint
    assert pickle.loads(pickle.dumps(named)) == named


@pytest.mark.parametrize(
    ("spec", "shape"),
    [
        ("imagenet(160)", (160, 160, 3)),
        ("mxnet((4, 24, 36))", (24, 36, 4)),
        ("decode_grayscale|resize((8, 9))|onehot(3)", (8, 9, 1)),
        ("resize(8)", (8, 8, 3)),
    ],
)
def test_input_shape(spec, shape):
    assert input_shape(resolve_preprocessing(spec)) == shape


def test_input_shape_refuses_a_size_that_varies():
    with pytest.raises(EvalError, match="Add resize"):
        input_shape(resolve_preprocessing("decode|resize_small(32)"))
