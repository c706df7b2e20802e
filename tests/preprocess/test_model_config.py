"""Our tensors against torchvision's, timm's and transformers' own."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.model_config.files import split_revision
from olive_image_eval.preprocess.model_config.transformers import DETECTORS, MODEL_TYPES, PROCESSORS
from olive_image_eval.preprocess.pipeline import image_transform
from olive_image_eval.preprocess.resolve import input_shape, resolve_preprocessing
from tests.preprocess.pictures import encoded, largest_difference, noise

RESNET_18 = {"input_size": [3, 224, 224], "test_input_size": [3, 288, 288], "crop_pct": 0.95, "test_crop_pct": 1.0}
RESNET_50 = {
    "feature_extractor_type": "ConvNextFeatureExtractor",
    "size": 224,
    "crop_pct": 0.875,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}
VIT = {"image_processor_type": "ViTImageProcessor", "size": 224}
SHAPES = [(97, 130), (131, 96), (40, 41), (300, 271), (9, 200), (1, 1)]


def model_folder(folder, config=None, preprocessor=None):
    for name, content in {"config.json": config, "preprocessor_config.json": preprocessor}.items():
        if content is not None:
            (folder / name).write_text(json.dumps(content), encoding="utf-8")
    return str(folder)


def torchvision_transform():
    from torchvision import transforms as t

    normalize = t.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return t.Compose([t.Resize(256), t.CenterCrop(224), t.ToTensor(), normalize])


def timm_transform(settings):
    from timm.data import create_transform, resolve_data_config

    transform = create_transform(**resolve_data_config(pretrained_cfg=settings))
    return lambda image: transform(image.convert("L") if settings.get("input_size", [3])[0] == 1 else image)


def transformers_transform(folder):
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    return lambda image: processor(image)["pixel_values"][0]


def assert_same_tensors(spec, theirs, files=None, tolerance=1e-5):
    ours = image_transform(resolve_preprocessing(spec), seed=0)
    for data in files or [encoded(noise(*shape)) for shape in SHAPES]:
        expected = np.asarray(theirs(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")))
        assert largest_difference(ours(data)[0].transpose(2, 0, 1), expected) <= tolerance


@pytest.mark.parametrize("every", [20, pytest.param(1, marks=pytest.mark.slow)])
def test_the_shared_photos(shared, tmp_path, every):
    photos = [file.read_bytes() for file in sorted(shared.glob("imagenet-sample/test/*/*"))[::every]]
    assert len(photos) == 500 // every
    assert_same_tensors("imagenet", torchvision_transform(), photos)
    for settings in (RESNET_50, VIT):
        assert_same_tensors(model_folder(tmp_path, preprocessor=settings), transformers_transform(tmp_path), photos)
    assert_same_tensors(model_folder(tmp_path, {"pretrained_cfg": RESNET_18}), timm_transform(RESNET_18), photos)


def test_imagenet_on_odd_shapes():
    assert_same_tensors("imagenet", torchvision_transform())


@pytest.mark.parametrize(
    "settings",
    [
        {"crop_pct": None},
        {"input_size": [3, 64, 64], "crop_mode": "squash", "interpolation": "bilinear", "crop_pct": 1.0},
        {"input_size": [3, 64, 64], "crop_mode": "border", "crop_pct": 0.9},
        {"input_size": [3, 48, 64], "interpolation": "lanczos"},
        {"input_size": [3, 63, 63], "crop_pct": 1.15, "interpolation": "nearest"},
        {"input_size": [1, 28, 28], "mean": [0.13], "std": [0.31]},
    ],
    ids=str,
)
def test_timm(tmp_path, settings):
    assert_same_tensors(model_folder(tmp_path, {"pretrained_cfg": settings}), timm_transform(settings))


def test_timms_older_layout_and_model_args(tmp_path):
    older = {"architecture": "resnet18", "input_size": [3, 96, 96], "labels": ["cat", "dog"]}
    preprocessing = resolve_preprocessing(model_folder(tmp_path, older))
    assert (input_shape(preprocessing), preprocessing.class_names) == ((96, 96, 3), ["cat", "dog"])
    resized = {"pretrained_cfg": {"fixed_input_size": True}, "model_args": {"img_size": 128}}
    assert input_shape(resolve_preprocessing(model_folder(tmp_path, resized))) == (128, 128, 3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"size": 72, "crop_size": 64, "do_center_crop": True, "resample": 1, "crop_pct": 0.8, "rescale_offset": True},
        {"size": {"shortest_edge": 50}, "crop_size": {"height": 57, "width": 44}, "rescale_factor": 1 / 127.5},
        {"size": 40, "do_rescale": False, "do_normalize": False, "include_top": False, "do_flip_channel_order": False},
        {"do_resize": None, "do_center_crop": None, "do_normalize": None, "do_rescale": None, "crop_pct": None},
    ],
    ids=["defaults", "older", "newer", "switched-off", "nulls"],
)
@pytest.mark.parametrize("family", [family for family in PROCESSORS if family not in ("DINOv3ViT", *DETECTORS)])
def test_transformers(tmp_path, family, settings):
    folder = model_folder(tmp_path, preprocessor={"image_processor_type": f"{family}ImageProcessor", **settings})
    assert_same_tensors(folder, transformers_transform(folder), [encoded(noise(*shape)) for shape in SHAPES[:2]])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"size": 64, "max_size": 101, "do_pad": True},
        {"size": {"shortest_edge": 96, "longest_edge": 130}, "do_normalize": True},
        {"size": {"height": 48, "width": 64}, "do_normalize": False},
    ],
    ids=["defaults", "older", "newer", "stretched"],
)
@pytest.mark.parametrize("family", DETECTORS)
def test_detectors(tmp_path, family, settings):
    if family == "RTDetr" and "max_size" in settings:  # It is younger than that spelling, and refuses it.
        settings = {"size": {"shortest_edge": 64, "longest_edge": 101}}
    folder = model_folder(tmp_path, preprocessor={"image_processor_type": f"{family}ImageProcessor", **settings})
    shapes = [*SHAPES[:4], (40, 133), (133, 40), (64, 101), (101, 64)] if settings else SHAPES[:1]
    assert_same_tensors(folder, transformers_transform(folder), [encoded(noise(*shape)) for shape in shapes])


@pytest.mark.parametrize(
    "settings",
    [
        {"do_center_crop": None, "crop_size": None, "default_to_square": True, "do_pad": None},
        {"size": {"height": 40, "width": 56}, "resample": 3, "do_center_crop": True, "crop_size": 33},
    ],
)
def test_dinov3(tmp_path, settings):
    from transformers import AutoImageProcessor

    folder = model_folder(tmp_path, preprocessor={"image_processor_type": "DINOv3ViTImageProcessorFast", **settings})
    processor = AutoImageProcessor.from_pretrained(folder)
    assert_same_tensors(folder, lambda image: processor(image)["pixel_values"][0], tolerance=2e-4)


@pytest.mark.parametrize("family", ["ViT", "MobileViT", "CLIP"])
def test_a_null_mean(tmp_path, family):
    settings = {"image_processor_type": f"{family}ImageProcessor", "image_mean": None, "image_std": None}
    folder = model_folder(tmp_path, preprocessor={**settings, "do_normalize": False})
    assert_same_tensors(folder, transformers_transform(folder))


@pytest.mark.parametrize("older", [None, RESNET_50])
def test_settings_nested_in_a_processors_file_come_first(tmp_path, older):
    nested = {"image_processor": {"image_processor_type": "CLIPImageProcessor", "size": 40, "crop_size": 32}}
    (tmp_path / "processor_config.json").write_text(json.dumps(nested))
    assert_same_tensors(model_folder(tmp_path, preprocessor=older), transformers_transform(tmp_path))


def test_a_revision_is_split_off_a_hub_id_only(tmp_path, monkeypatch):
    (tmp_path / "a/b@c").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert [split_revision(spec) for spec in ("x/b@refs/pr/1", "x/b", "a/b@c")] == [
        ("x/b", "refs/pr/1"),
        ("x/b", None),
        ("a/b@c", None),
    ]


def test_a_file_that_names_no_processor_gets_that_of_its_model_type(tmp_path):
    from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

    for model_type, family in MODEL_TYPES.items():
        assert IMAGE_PROCESSOR_MAPPING_NAMES[model_type]["torchvision"] == f"{family}ImageProcessor"
    folder = model_folder(tmp_path, {"model_type": "vit"}, {"size": 32})
    assert_same_tensors(folder, transformers_transform(folder))


@pytest.mark.parametrize(
    ("config", "names"),
    [
        ({"id2label": {str(n): f"class {n}" for n in sorted(range(11), key=str)}}, [f"class {n}" for n in range(11)]),
        ({"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}, None),
        ({"label_names": ["cat", "dog"], "pretrained_cfg": {}}, ["cat", "dog"]),
        ({}, None),
    ],
)
def test_class_names(tmp_path, config, names):
    assert resolve_preprocessing(model_folder(tmp_path, config, VIT)).class_names == names


@pytest.mark.parametrize(
    ("config", "preprocessor", "message"),
    [
        ({"model_type": "vit"}, None, "neither timm's config.json nor"),
        ([], None, "must hold a JSON object"),
        ({"pretrained_cfg": {"interpolation": "random"}}, None, "interpolation is 'random'"),
        ({"pretrained_cfg": {"input_size": [12, 64, 64]}}, None, "input_size"),
        (None, {"image_processor_type": "PerceiverImageProcessor"}, "Perceiver.*known ones"),
        (None, {"size": 224}, "image_processor_type is missing"),
        (None, {**VIT, "image_mean": None}, "image_mean is None"),
        (None, {**VIT, "do_pad": True}, "do_pad is True"),
        (None, {**VIT, "size": {"shortest_edge": 8, "longest_edge": 9}}, "neither a shortest_edge"),
    ],
)
def test_what_cannot_be_reproduced_is_an_error(tmp_path, config, preprocessor, message):
    with pytest.raises(EvalError, match=message):
        resolve_preprocessing(model_folder(tmp_path, config, preprocessor))


def test_folders_and_files_as_people_name_and_save_them(tmp_path):
    folder = tmp_path / "model (1)"
    folder.mkdir()
    (folder / "preprocessor_config.json").write_text(json.dumps(VIT), encoding="utf-8-sig")
    for spec in (folder, folder / "preprocessor_config.json"):
        assert input_shape(resolve_preprocessing(str(spec))) == (224, 224, 3)
    (folder / "preprocessor_config.json").write_text(json.dumps(VIT), encoding="utf-16")
    with pytest.raises(EvalError, match="UTF-8"):
        resolve_preprocessing(str(folder))
    for missing in (str(tmp_path / "missing"), "resnet18.a1_in1k"):
        with pytest.raises(EvalError, match="is not a folder"):
            resolve_preprocessing(missing)


def test_a_hub_model_offline(tmp_path):
    repository, commit = tmp_path / "models--owner--cached", "0" * 40
    (repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    model_folder(repository / "snapshots" / commit, {"pretrained_cfg": RESNET_18})
    script = (
        "from olive_image_eval.preprocess.resolve import resolve_preprocessing as resolve;"
        "print(resolve('owner/cached').facts.ops); resolve('owner/other')"
    )
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "resize_small(235, 'bicubic'" in result.stdout
    assert "--preprocess: owner/other is no file or folder here, and the Hub cannot be reached" in result.stderr
