"""Presets: names, with optional arguments, that stand for plain op strings."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from olive_image_eval.codes import OPTION_WITHOUT_EFFECT
from olive_image_eval.errors import EvalError
from olive_image_eval.findings import Finding
from olive_image_eval.preprocess.binding import bind
from olive_image_eval.preprocess.grammar import Call, call
from olive_image_eval.preprocess.ops.arguments import Divisor, Number, Side, Sides
from olive_image_eval.preprocess.ops.values import IMAGENET_MEAN, IMAGENET_STD, Spread
from olive_image_eval.preprocess.resample import opencv

Variant = Literal["batch", "rdd"]

_INTER_METHODS = {**dict(enumerate(opencv.FILTERS)), 9: "auto", 10: "random"}
_TO_BGR = call("select_channels", [2, 1, 0])


@dataclass(frozen=True)
class Expansion:
    """The ops that a preset stands for, and warnings about any of its arguments that have no effect."""

    calls: list[Call]
    findings: list[Finding] = field(default_factory=list)


def imagenet(size: Side = 224, resize: Side | None = None, method: str = "bilinear") -> Expansion:
    """Expand to torchvision's evaluation recipe. It resizes the shorter side, crops the centre and normalises."""
    return Expansion(
        [
            call("decode", backend="pillow"),
            call("resize_small", resize or size * 256 // 224, method, backend="pillow"),
            call("central_crop", size, rounding="torchvision", fill=0),
            call("normalize", IMAGENET_MEAN, IMAGENET_STD),
        ]
    )


def yolo(size: Sides = (640, 640)) -> Expansion:
    """Expand to the recipe of Ultralytics' detectors and of YOLOv5: a centred letterbox, and RGB from 0 to 1."""
    return Expansion([call("decode", backend="pillow"), call("letterbox", _shortest(size)), call("value_range", 0, 1)])


def yolox(size: Sides = (640, 640)) -> Expansion:
    """Expand to the recipe of YOLOX: a letterbox with the picture at the top left, and BGR from 0 to 255."""
    return Expansion([call("decode", backend="pillow"), call("letterbox", _shortest(size), "top-left"), _TO_BGR])


def _shortest(size: tuple[int, int]) -> int | tuple[int, int]:
    return size[0] if size[0] == size[1] else size


def mxnet(
    data_shape: tuple[Literal[1, 3, 4], Side, Side],
    resize: Side | Literal[-1] = -1,
    *,
    inter_method: Literal[0, 1, 2, 3, 4, 9, 10] = 1,
    mean_r: Number = 0,
    mean_g: Number = 0,
    mean_b: Number = 0,
    mean_a: Number = 0,
    std_r: Divisor = 1,
    std_g: Divisor = 1,
    std_b: Divisor = 1,
    std_a: Divisor = 1,
    mean_img: str | None = None,
    scale: Number = 1,
    mirror: bool = False,
    rand_mirror: bool = False,
    max_random_contrast: Spread = 0,
    max_random_illumination: Spread = 0,
    dtype: Literal["float32", "uint8", "int8"] = "float32",
    aug_seq: Literal["aug_default"] = "aug_default",
    seed_aug: Annotated[int, Field(ge=0)] | None = None,
) -> Expansion:
    """Expand to the ops that reproduce MXNet's `ImageRecordIter` with these options."""
    channels, size, method = data_shape[0], data_shape[1:], _INTER_METHODS[inter_method]
    means, stds = (mean_r, mean_g, mean_b, mean_a), (std_r, std_g, std_b, std_a)

    def seed_if(random: object) -> dict[str, int]:
        return {"seed": seed_aug} if random and seed_aug is not None else {}

    given = {
        "mean": means[:channels] if any(means[:channels]) else None,
        "mean_img": mean_img,
        "std": stds[:channels] if set(stds[:channels]) != {1} else None,
        "scale": scale if scale != 1 else None,
        "max_random_contrast": max_random_contrast or None,
        "max_random_illumination": max_random_illumination or None,
    }
    values, ignored = _mxnet_values({name: value for name, value in given.items() if value not in (None, "")}, dtype)

    calls = [call("decode", channels, backend="opencv")]
    if resize > 0:
        calls.append(call("resize_small", resize, method, backend="opencv", **seed_if(method == "random")))
    calls += [call("enlarge", size, method, **seed_if(method == "random")), call("central_crop", size)]
    if dtype == "int8":
        calls.append(call("mxnet_values", **values, dtype=dtype))
    elif dtype == "float32":
        calls.append(call("mxnet_values", **values, **seed_if(max_random_contrast or max_random_illumination)))
    if mirror or rand_mirror:
        calls.append(call("mirror") if mirror else call("flip_lr", **seed_if(True)))
    return Expansion(calls, list(map(OPTION_WITHOUT_EFFECT, ignored)))


def _mxnet_values(given: dict[str, Any], dtype: str) -> tuple[dict[str, Any], list[str]]:
    """Return the options that MXNet really applies, and warnings about those that it silently ignores."""
    applied = {"float32": set(given), "int8": {"mean", "mean_img"}, "uint8": set()}[dtype]
    warnings = []
    if ignored := [name for name in given if name not in applied]:
        warnings.append(f"With dtype {dtype}, the mxnet preset ignores {', '.join(ignored)}, as MXNet does.")
    if {"mean", "mean_img"} <= applied & set(given):
        applied.remove("mean")
        warnings.append("In the mxnet preset, mean_img replaces the per-channel means, as in MXNet.")
    return {name: value for name, value in given.items() if name in applied}, warnings


def bigdl_alexnet(mean_file: Path, variant: Variant = "batch", shorter_side: Side | None = None) -> Expansion:
    """Expand to the ops that reproduce BigDL's `AlexNetPreprocessor`, which gives BGR."""
    method, backend = ("area", "java") if variant == "batch" else ("bilinear", "opencv")
    resize = call("resize", 256, method, backend=backend)
    return _bigdl(shorter_side, resize, _TO_BGR, call("subtract_mean", mean_file), call("central_crop", 227))


def bigdl_inception(variant: Variant = "batch", shorter_side: Side | None = None) -> Expansion:
    """Expand to the ops that reproduce BigDL's `InceptionPreprocessor`, which gives BGR."""
    resize = [call("resize", 256, "bilinear", backend="opencv")] if variant == "rdd" else []
    return _bigdl(shorter_side, *resize, call("central_crop", 224), _TO_BGR, call("standardize", (104, 117, 123), 1))


def bigdl_resnet(variant: Variant = "batch", shorter_side: Side | None = None) -> Expansion:
    """Expand to the ops that reproduce BigDL's `ResNetPreprocessor`. Both of its variants give the same values."""
    normalize = call("normalize", IMAGENET_MEAN, IMAGENET_STD, precision="float64")
    return _bigdl(shorter_side, call("central_crop", 224), normalize)


def _bigdl(shorter_side: int | None, *calls: Call) -> Expansion:
    """Put decoding before the calls. `shorter_side` adds the scaling with which BigDL's generator packs images."""
    generator = [call("resize_small", shorter_side, "area", backend="java")] if shorter_side else []
    return Expansion([call("decode", backend="pillow", exif=False), *generator, *calls])


PRESETS: dict[str, Callable[..., Expansion]] = {
    "imagenet": imagenet,
    "yolo": yolo,
    "yolox": yolox,
    "mxnet": mxnet,
    "bigdl-alexnet": bigdl_alexnet,
    "bigdl-inception": bigdl_inception,
    "bigdl-resnet": bigdl_resnet,
}

MXNET_PIXEL_OPTIONS = frozenset(inspect.signature(mxnet).parameters)


def mxnet_spec(options: Mapping[str, Any]) -> str:
    """Return the value of `preprocess` that equals these options of MXNet's `ImageRecordIter`."""
    if "data_shape" not in options:
        raise EvalError(f"MXNet's options ({', '.join(options)}) need data_shape too, such as [3, 224, 224].")
    return str(call("mxnet", **options))


def expand(calls: list[Call]) -> Expansion:
    """Return the calls with every preset replaced by its ops."""
    result = Expansion([])
    for written in calls:
        part = Expansion([written])
        if written.name in PRESETS:
            bound = bind(PRESETS[written.name], written)
            part = PRESETS[written.name](*bound.args, **bound.kwargs)
        result.calls.extend(replace(op, position=written.position) for op in part.calls)
        result.findings.extend(part.findings)
    return result
