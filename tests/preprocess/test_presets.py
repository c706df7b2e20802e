import struct

import numpy as np
import pytest

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.pipeline import pipeline
from olive_image_eval.preprocess.presets import MXNET_PIXEL_OPTIONS, mxnet_spec
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from tests.preprocess.pictures import encoded, noise, run


def ndarray_file(mean):
    header = struct.pack("<QQQIiI3qiii", 0x112, 0, 1, 0xF993FAC9, 0, 3, *mean.shape, 1, 0, 0)
    return header + mean.astype("<f4").tobytes() + bytes(8)


@pytest.mark.parametrize(
    "spec",
    [
        "imagenet(32, method='bicubic')|flip_lr",
        "mxnet((3, 20, 24), 22, inter_method=10, std_g=2, max_random_contrast=0.2, rand_mirror=True, seed_aug=3)",
        "mxnet((1, 50, 50), dtype='int8', mean_r=100.5)",
        "bigdl-inception(variant='rdd')",
        "bigdl-resnet(shorter_side=256)",
    ],
)
def test_a_preset_is_only_the_op_string_that_the_report_shows(spec):
    data = encoded(noise(30, 41), "JPEG")
    assert np.array_equal(run(resolve_preprocessing(spec).facts.ops, data), run(spec, data))


def test_mxnet_options_as_keywords_with_alpha():
    options = {
        "data_shape": [4, 2, 2],
        "mean_a": 10,
        "std_a": 2,
        "scale": 0.5,
        "mirror": True,
        "aug_seq": "aug_default",
    }
    assert options.keys() <= MXNET_PIXEL_OPTIONS
    pixels = noise(2, 2, 4)
    expected = (pixels[:, ::-1] - [0, 0, 0, 10]) * 0.5 / [1, 1, 1, 2]
    assert np.array_equal(run(mxnet_spec(options), encoded(pixels)), expected)
    with pytest.raises(EvalError, match="need data_shape"):
        mxnet_spec({"resize": 256})


@pytest.mark.parametrize("option", ["rand_mirror=True", "inter_method=10", "max_random_illumination=9"])
def test_seed_aug_replaces_the_runs_seed(option):
    def outputs(extra, seed):
        return [
            run(f"mxnet((3, 4, 4), 5, {option}{extra})", noise(9, 9, seed=n), seed=seed).tobytes() for n in range(8)
        ]

    assert resolve_preprocessing(f"mxnet((3, 4, 4), {option})").is_random
    assert outputs("", 1) != outputs("", 2)
    assert outputs(", seed_aug=5", 1) == outputs(", seed_aug=5", 2)


def test_options_that_mxnet_ignores_are_announced():
    spec = "mxnet((3, 2, 2), dtype='int8', mean_r=1, std_r=2, scale=3)"
    assert [each.code for each in resolve_preprocessing(spec).findings] == ["option_without_effect"]
    with pytest.warns(UserWarning, match="ignores std, scale"):
        pipeline(spec)


def test_the_fingerprint_follows_the_mean_file(tmp_path):
    file, fingerprints = tmp_path / "mean.nd", set()
    spec = mxnet_spec({"data_shape": (3, 2, 4), "mean_img": file})
    for seed in (1, 2):
        mean = noise(2, 4, seed=seed).astype(np.float32)
        file.write_bytes(ndarray_file(mean.transpose(2, 0, 1)))
        assert np.array_equal(run(spec, noise(2, 4)), noise(2, 4) - mean)
        fingerprints.add(resolve_preprocessing(spec).facts.fingerprint)
    assert len(fingerprints) == 2


def test_a_mean_saved_on_windows(tmp_path):
    (tmp_path / "mean.txt").write_bytes(b"\xef\xbb\xbf1.5\r\n2\r\n3e0\r\n\r\n")
    assert run(f"subtract_mean('{tmp_path / 'mean.txt'}')", np.zeros((1, 1, 3), np.uint8)).tolist() == [
        [[-1.5, -2, -3]]
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read the mean file"),
        (b"", "is empty"),
        (b"1,5\n2,5\n3,5\n", "one number per line"),
        (b"1\nnan\n3\n", "not finite"),
        (b"1\n2\n", r"has the shape \(2,\), and the image \(1, 1, 3\)"),
        (ndarray_file(np.ones((3, 2, 2)))[:80], "not one whole float32 array"),
    ],
)
def test_a_bad_mean_file_is_named(tmp_path, content, message):
    file = tmp_path / "mean.bin"
    if content is not None:
        file.write_bytes(content)
    with pytest.raises(EvalError, match=message) as raised:
        run(f"subtract_mean('{file}')", noise(1, 1))
    assert "mean.bin" in str(raised.value)
