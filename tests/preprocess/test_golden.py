"""Our pixels against those that TensorFlow, MXNet and BigDL wrote."""

import hashlib
import json

import numpy as np
import pytest

from olive_image_eval.data.open import open_source
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions
from olive_image_eval.preprocess.chain import model_inputs
from olive_image_eval.preprocess.pipeline import image_transform, pipeline
from olive_image_eval.preprocess.presets import mxnet_spec
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from tests.preprocess.pictures import largest_difference, noise, run


def golden(shared, framework, outputs):
    folder = shared / "formats" / framework
    return folder, json.loads((folder / "expected.json").read_text(encoding="utf-8")), np.load(folder / outputs)


def test_scenic_and_big_vision_pixels(shared):
    folder, expected, outputs = golden(shared, "scenic", "outputs.npz")
    for name, case in expected["cases"].items():
        spec = case["pp"]
        if name == "scenic_resize_small_bilinear_aa":  # Scenic ignores the option; we do not.
            spec = spec.replace("antialias=True", "antialias=False")
        for file in expected["images"]:
            ours, theirs = run(spec, (folder / file).read_bytes()), outputs[f"{name}.{file.removesuffix('.jpg')}"]
            assert ours.dtype == theirs.dtype
            assert largest_difference(ours, theirs) <= (1 if "antialias=True" in spec else 0), (name, file)


def outcome(case):
    sample = {"image": noise(1, np.prod(case["image_shape"]), 1).reshape(case["image_shape"]), "label": 2}
    try:
        result = pipeline(case["pp"])({**sample, "labels": np.array([1, 3, 3])})
    except EvalError:
        return "error"
    if "invalid" in result:
        return "error"
    return {
        key: f"{value.dtype}{list(value.shape)}" if np.ndim(value) > 2 else np.round(np.float64(value), 6).tolist()
        for key, value in result.items()
    }


def test_scenic_and_big_vision_behaviour(shared):
    _, expected, _ = golden(shared, "scenic", "outputs.npz")
    accepted_by_us_alone = {
        ('value_range | keep("image")', 3): {"image": "float32[4, 4, 3]"},
        ('value_range |keep("image")', 3): {"image": "float32[4, 4, 3]"},
        ("central_crop(2)", 5): {"image": "uint8[3, 2, 2, 2, 3]", "label": 2, "labels": [1, 3, 3]},
    }
    for case in expected["behaviour"]:
        rank = len(case["image_shape"])
        results = [case[library] for library in ("scenic", "big_vision") if isinstance(case[library], dict)]
        wanted = results[0] if results and rank >= 3 else accepted_by_us_alone.get((case["pp"], rank), "error")
        assert outcome(case) == wanted, case["pp"]


def mxnet_outputs(folder, case, **changes):
    options = case["params"] | changes
    source = open_source(str(folder / options.pop("path_imgrec")), SourceOptions())
    if "mean_img" in options:
        options["mean_img"] = folder / options["mean_img"]
    transform = image_transform(resolve_preprocessing(mxnet_spec(options)), seed=0)
    return np.stack([transform(image)[0].transpose(2, 0, 1) for image in source.read(range(case["records_kept"]))])


def test_mxnet_pixels(shared):
    folder, expected, outputs = golden(shared, "mxnet", "iter_outputs.npz")
    tolerance = {"inter_2": 1, "inter_9": 1, "grey": 2}
    for name, case in expected["iter_outputs"].items():
        if case["records_kept"] and name != "contrast_illumination":
            ours, theirs = mxnet_outputs(folder, case), outputs[f"{name}.data"]
            assert ours.dtype == theirs.dtype
            assert largest_difference(ours, theirs) <= tolerance.get(name, 0), name


def test_mxnet_draws_one_contrast_and_one_illumination_per_image(shared):
    folder, expected, outputs = golden(shared, "mxnet", "iter_outputs.npz")
    case = expected["iter_outputs"]["contrast_illumination"]
    to_levels = np.array([case["params"][f"std_{c}"] for c in "rgb"])[:, None, None] / case["params"]["scale"]
    plain = mxnet_outputs(folder, case, max_random_contrast=0, max_random_illumination=0) * to_levels
    for batch in (mxnet_outputs(folder, case), outputs["contrast_illumination.data"]):
        contrasts = set()
        for before, after in zip(plain, batch * to_levels, strict=True):
            contrast, illumination = np.polyfit(before.ravel(), after.ravel(), 1)
            assert largest_difference(before * contrast + illumination, after) < 1e-3
            assert abs(contrast - 1) <= 0.3
            assert abs(illumination) <= 20
            contrasts.add(round(contrast, 4))
        assert len(contrasts) == len(batch)


def test_bigdl_tensors_bit_for_bit(shared):
    folder, expected, _ = golden(shared, "bigdl", "preprocessor_outputs.npz")
    source = open_source(folder / "val256", SourceOptions())
    images = {entry.labels[0] + 1: image for entry, image in zip(source.entries, source.read([0, 1]), strict=True)}
    for name, case in expected["preprocessors"].items():
        net, variant, label = name.replace(".label", "_").replace("apply", "batch").split("_")
        mean = f", mean_file='{folder / 'alexnet_mean.txt.gz'}'" if net == "alexnet" else ""
        tensor = run(f"bigdl-{net}(variant='{variant}'{mean})", images[int(label)]).transpose(2, 0, 1)
        assert hashlib.sha256(tensor.tobytes()).hexdigest() == case["float32_sha256"], name


@pytest.mark.parametrize("shape", ["named", "unnamed"])
def test_java_scaling_gives_the_pixels_of_bigdls_generator(shared, shape):
    folder = shared / "formats" / "bigdl"
    resize = "resize_small(24, backend='java')" if shape == "named" else "resize(16, 'area', backend='java')"
    scale = pipeline(f"decode(backend='pillow')|{resize}")
    ours = {model_inputs(scale({"image": file.read_bytes()}))[0].tobytes() for file in folder.glob("source/*/*.png")}
    source = open_source(folder / shape, SourceOptions())
    assert len(ours) == 12
    assert ours == {image.tobytes() for image in source.read(range(12))}
