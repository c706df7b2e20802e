"""Translates the settings of transformers' image processors into ops, following their Pillow back end."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from olive_image_eval.preprocess.grammar import Call, call
from olive_image_eval.preprocess.ops.arguments import PerChannel, PerChannelDivisor, Side
from olive_image_eval.preprocess.ops.values import CLIP_MEAN, CLIP_STD, IMAGENET_MEAN, IMAGENET_STD
from olive_image_eval.preprocess.resample import pillow

_BILINEAR = {"resample": 2}
_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_CROP = {"do_center_crop": True, "crop_size": 224}
_SHORT_SIDE = {"default_to_square": False}
_CLIP = {**_SHORT_SIDE, **_CROP, "image_mean": CLIP_MEAN, "image_std": CLIP_STD}
_MOBILENET = {**_SHORT_SIDE, **_CROP, **_BILINEAR, "size": 256}
_DETR = {**_SHORT_SIDE, **_BILINEAR, **_IMAGENET, "size": {"shortest_edge": 800, "longest_edge": 1333}}
DETECTORS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("ConditionalDetr", "DeformableDetr", "Detr", "Yolos"), _DETR),
    "RTDetr": {**_DETR, "size": {"height": 640, "width": 640}, "do_normalize": False},
}

PROCESSORS: dict[str, dict[str, Any]] = {
    "Beit": {"crop_size": 224},
    "Bit": _CLIP,
    "CLIP": _CLIP,
    "ConvNext": {**_SHORT_SIDE, "size": 384, "crop_pct": 0.875},
    "DeiT": {**_CROP, "size": 256},
    "DINOv3ViT": {**_BILINEAR, **_IMAGENET},
    "EfficientNet": {"size": 346, "crop_size": 289},
    "Levit": {**_SHORT_SIDE, **_CROP, **_IMAGENET},
    "MobileNetV1": _MOBILENET,
    "MobileNetV2": _MOBILENET,
    "MobileViT": {**_SHORT_SIDE, **_CROP, "crop_size": 256},
    "PoolFormer": {**_SHORT_SIDE, **_CROP, **_IMAGENET, "crop_pct": 0.9},
    "Pvt": _IMAGENET,
    "Segformer": {**_BILINEAR, **_IMAGENET, "size": 512},
    "Siglip": {**_SHORT_SIDE, "size": {"height": 224, "width": 224}},
    "ViT": _BILINEAR,
    **DETECTORS,
}
"""The processors whose pixels we reproduce, each with the defaults in which it differs from `_Settings`."""

MODEL_TYPES = {
    **{
        family.lower().replace("netv", "net_v").replace("detr", "_detr").lstrip("_"): family
        for family in PROCESSORS
        if family != "DINOv3ViT"
    },
    "dinov3_vit": "DINOv3ViT",
    **dict.fromkeys(("convnextv2", "cvt", "regnet", "resnet"), "ConvNext"),
    **dict.fromkeys(("dinat", "swiftformer", "swin", "swinv2", "vit_msn"), "ViT"),
    **dict.fromkeys(("dinov2", "focalnet", "hiera"), "Bit"),
    "data2vec-vision": "Beit",
    "mobilevitv2": "MobileViT",
    "pvt_v2": "Pvt",
    "table-transformer": "Detr",
}
"""The processor that goes with a model whose file names none, as older files do."""

_METHODS = {int(flag): name for name, flag in pillow.METHODS.items()}
_SWITCHES = {
    **dict.fromkeys(("image_mean", "image_std"), "do_normalize"),
    **dict.fromkeys(("size", "resample"), "do_resize"),
    "rescale_factor": "do_rescale",
}
"""The settings that may be null, each with the switch that must then be off."""
_Size = Side | tuple[Side, Side] | dict[str, Side | None]


class _Settings(BaseModel):
    model_config = ConfigDict(defer_build=True)

    do_resize: bool | None = True
    size: _Size = 224
    default_to_square: bool = True
    resample: Literal[0, 1, 2, 3, 4, 5] = 3
    crop_pct: Annotated[float, Field(gt=0.1, le=2)] | None = None
    do_center_crop: bool | None = False
    crop_size: _Size | None = None
    do_rescale: bool | None = True
    rescale_factor: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1 / 255
    do_normalize: bool | None = True
    image_mean: PerChannel = (0.5, 0.5, 0.5)
    image_std: PerChannelDivisor = (0.5, 0.5, 0.5)
    do_flip_channel_order: bool | None = True
    rescale_offset: bool | None = False
    include_top: bool | None = True
    max_size: Side | None = 1333
    do_pad: Literal[False] | None = None
    pad_size: None = None
    use_square_size: Literal[False] | None = None


def transformers_ops(config: dict[str, Any], model_type: str) -> list[Call]:
    """Return the ops that equal an image processor. Raise ValueError for settings that we cannot follow."""
    named = config.get("image_processor_type") or config.get("feature_extractor_type")
    kind = str(named or MODEL_TYPES.get(model_type, "missing"))
    family = re.sub(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", kind)
    if family not in PROCESSORS:
        raise ValueError(f"its image_processor_type is {kind}, and the known ones are {', '.join(PROCESSORS)}")
    switches = {**config, "do_normalize": False} if family == "MobileViT" else config
    unused = {name for name, switch in _SWITCHES.items() if not switches.get(switch, True)} | {"default_to_square"}
    given = {name: value for name, value in config.items() if value is not None or name not in unused}
    if family in DETECTORS:
        # They pad to the largest picture of a batch, which changes nothing for one picture alone.
        given.pop("do_pad", None)
    settings = _Settings.model_validate({**PROCESSORS[family], **given})
    calls = [call("decode", backend="pillow")]
    if settings.do_resize:
        calls += _resizing(family, settings)
    if settings.do_center_crop and family != "Segformer":
        crop = _read_size(settings.crop_size, square=True)
        if isinstance(crop, int):
            raise ValueError("crop_size has no height and width")
        calls.append(call("central_crop", crop[0] if crop[0] == crop[1] else crop, fill=0))
    if family == "MobileViT" and settings.do_flip_channel_order:
        calls.append(call("select_channels", [2, 1, 0]))
    return calls + _values(family, settings)


def _read_size(size: _Size | None, square: bool) -> int | tuple[int, int]:
    """Return the length of the shorter side, or the height and the width."""
    if isinstance(size, int):
        return (size, size) if square else size
    if isinstance(size, tuple):
        return size
    sides = {name: side for name, side in (size or {}).items() if side}
    if sides.keys() == {"shortest_edge"}:
        return sides["shortest_edge"]
    if sides.keys() == {"height", "width"}:
        return sides["height"], sides["width"]
    raise ValueError(f"the size {size} is neither a shortest_edge nor a height and a width")


def _side_limits(settings: _Settings) -> tuple[int, int] | None:
    """Return the length of the shorter side and the most that the longer may have, if the settings give both."""
    size = settings.size
    sides = size if isinstance(size, dict) else {"shortest_edge": size, "longest_edge": settings.max_size}
    short, long = sides.get("shortest_edge"), sides.get("longest_edge")
    return (short, long) if isinstance(short, int) and isinstance(long, int) else None


def _resizing(family: str, settings: _Settings) -> list[Call]:
    if family in DETECTORS and (limits := _side_limits(settings)):
        patches = {"multiple": 16} if family == "Yolos" else {}
        return [call("resize_within", *limits, _METHODS[settings.resample], **patches)]
    size = _read_size(settings.size, settings.default_to_square)

    def resize(to: int | tuple[int, int]) -> Call:
        op = "resize_small" if isinstance(to, int) else "resize"
        return call(op, to, _METHODS[settings.resample], backend="pillow")

    if family == "DINOv3ViT":
        # It resizes floats, with torch's antialiasing, whose filters are those of TensorFlow's.
        if isinstance(size, int) or settings.resample not in (2, 3):
            raise ValueError("DINOv3 is known only with a height, a width, and bilinear or bicubic resampling")
        return [call("standardize", 0, 1), call("resize", size, _METHODS[settings.resample], True)]
    if family == "ConvNext":
        if not isinstance(size, int) or (size < 384 and not settings.crop_pct):
            raise ValueError("ConvNext needs a shortest_edge and a crop_pct")
        if size >= 384 or not settings.crop_pct:
            return [resize((size, size))]
        return [resize(int(size / settings.crop_pct)), call("central_crop", size, fill=0)]
    if family == "Levit" and isinstance(size, int):
        return [resize(int(256 / 224 * size))]
    if family == "PoolFormer" and settings.crop_pct:
        height, width = (size, size) if isinstance(size, int) else size
        scaled = int(height / settings.crop_pct), int(width / settings.crop_pct)
        return [resize(scaled[0] if height == width else scaled)]
    return [resize(size)]


def _values(family: str, settings: _Settings) -> list[Call]:
    normalizes = settings.do_normalize and family != "MobileViT"
    mean, std = (settings.image_mean, settings.image_std) if normalizes else ((0.0,), (1.0,))
    if family == "EfficientNet" and settings.do_rescale and settings.rescale_offset:
        mean = tuple(value + 1 for value in mean)
    in_max = 1 / settings.rescale_factor if settings.do_rescale else 1
    calls = [call("normalize", mean, std) if in_max == 255 else call("normalize", mean, std, in_max=in_max)]
    if family == "EfficientNet" and settings.include_top:
        calls.append(call("standardize", 0, settings.image_std))
    return calls
