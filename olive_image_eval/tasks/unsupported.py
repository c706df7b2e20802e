"""Refuses, by name, the kinds of model that no task judges: instance masks, poses, oriented boxes and depth."""

from collections.abc import Collection, Mapping
from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.model_config.ultralytics import ultralytics_task

_MASKS, _POSES, _DEPTH = "masks of instances", "poses", "depth"
_BY_ULTRALYTICS_TASK = {"segment": _MASKS, "pose": _POSES, "obb": "oriented boxes", "depth": _DEPTH}
_BY_OUTPUTS: dict[tuple[str, ...], str] = {
    ("boxes", "masks"): _MASKS,
    ("pred_boxes", "pred_masks"): _MASKS,
    ("detection_boxes", "detection_masks"): _MASKS,
    ("class_queries_logits", "masks_queries_logits"): _MASKS,
    ("boxes", "keypoints"): _POSES,
    ("detection_boxes", "detection_keypoints"): _POSES,
    **{(name,): _DEPTH for name in ("predicted_depth", "depth", "depth_map", "depth_estimates", "disparity")},
}
_BY_HEAD = {
    **dict.fromkeys(("DetrForSegmentation", "ForInstanceSegmentation", "ForUniversalSegmentation"), _MASKS),
    "ForPoseEstimation": _POSES,
    "ForDepthEstimation": _DEPTH,
}


def refuse_unsupported_graph(model: str, metadata: Mapping[str, str], outputs: Collection[str]) -> None:
    """Raise if a model's metadata, or the names of its outputs, show a kind that no task judges."""
    names = {name.removesuffix(":0") for name in outputs}
    by_outputs = next((kind for shown, kind in _BY_OUTPUTS.items() if names.issuperset(shown)), None)
    _refuse(model, _BY_ULTRALYTICS_TASK.get(ultralytics_task(metadata) or "") or by_outputs)


def refuse_unsupported_checkpoint(model: str, config: Mapping[str, Any]) -> None:
    """Raise if the `config.json` of transformers shows a kind of model that no task judges."""
    saved_as = str((config.get("architectures") or [""])[0])
    _refuse(model, next((kind for head, kind in _BY_HEAD.items() if saved_as.endswith(head)), None))


def _refuse(model: str, kind: str | None) -> None:
    if kind:
        raise EvalError(
            f"{model} predicts {kind}, which cannot be judged. Object detectors with upright boxes and semantic "
            "segmenters can."
        )
