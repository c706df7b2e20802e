"""Translates the `pretrained_cfg` of timm's config.json into the ops of timm's evaluation transform."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from olive_image_eval.preprocess.grammar import Call, call
from olive_image_eval.preprocess.ops.arguments import PerChannel, PerChannelDivisor, Side, Sides
from olive_image_eval.preprocess.ops.values import IMAGENET_MEAN, IMAGENET_STD


class _Pretrained(BaseModel):
    model_config = ConfigDict(defer_build=True)

    input_size: tuple[Literal[1, 3], Side, Side] = (3, 224, 224)
    fixed_input_size: bool = False
    interpolation: Literal["nearest", "bilinear", "bicubic", "box", "hamming", "lanczos"] = "bicubic"
    crop_pct: Annotated[float, Field(gt=0.1, le=2)] = 0.875
    crop_mode: Literal["center", "squash", "border"] = "center"
    mean: PerChannel = IMAGENET_MEAN
    std: PerChannelDivisor = IMAGENET_STD


class _ModelArgs(BaseModel):
    """The arguments that the model was built with, which outrank a `pretrained_cfg` left from before fine-tuning."""

    model_config = ConfigDict(defer_build=True)

    in_chans: Literal[1, 3] | None = None
    img_size: Sides | None = None
    dynamic_img_size: bool = False
    strict_img_size: bool = True
    use_naflex: bool = False


def timm_ops(config: dict[str, Any]) -> list[Call]:
    """Return the ops that equal timm's evaluation transform. Raise ValueError for settings that we cannot follow."""
    given = config.get("pretrained_cfg", config)
    if not isinstance(given, dict):
        raise ValueError("pretrained_cfg is not an object")
    settings = _Pretrained.model_validate({name: value for name, value in given.items() if value is not None})
    built = _ModelArgs.model_validate(config.get("model_args") or {})
    channels, size = built.in_chans or settings.input_size[0], settings.input_size[1:]
    flexible = built.dynamic_img_size or built.use_naflex or not built.strict_img_size
    if built.img_size and settings.fixed_input_size and not flexible:
        size = built.img_size
    if {len(settings.mean), len(settings.std)} - {1, channels}:
        raise ValueError(f"mean and std do not fit its {channels} channel(s)")

    method = "lanczos3" if settings.interpolation == "lanczos" else settings.interpolation
    scaled = tuple(math.floor(side / settings.crop_pct) for side in size)
    fill: object = 0
    if settings.crop_mode == "squash":
        resize = call("resize", scaled, method, backend="pillow")
    elif settings.crop_mode == "border":
        resize = call("resize_keep_ratio", scaled, method, fit="inside")
        fill = [round(255 * value) for value in settings.mean]
    elif scaled[0] == scaled[1]:
        resize = call("resize_small", scaled[0], method, backend="pillow")
    else:
        resize = call("resize_keep_ratio", scaled, method)
    return [
        call("decode", backend="pillow") if channels == 3 else call("decode", channels, backend="pillow"),
        resize,
        call("central_crop", size[0] if size[0] == size[1] else size, rounding="torchvision", fill=fill),
        call("normalize", settings.mean, settings.std),
    ]
