"""Reads what Ultralytics writes into the metadata of the ONNX models that it exports."""

import re
from collections.abc import Mapping


def ultralytics_task(metadata: Mapping[str, str]) -> str | None:
    """Return Ultralytics' name for the model's task, such as `detect`, or None if it did not export the model."""
    return metadata.get("task") if metadata.get("author") == "Ultralytics" else None


def is_rt_detr(metadata: Mapping[str, str]) -> bool:
    """Return whether the model is an RT-DETR. Older versions do not record the head, but name it in the description."""
    return "detr" in metadata.get("head", metadata.get("description", "")).lower()


def ultralytics_preprocessing(metadata: Mapping[str, str]) -> str | None:
    """Return the op string with which Ultralytics feeds a model that finds objects, or None for any other model."""
    size = re.fullmatch(r"[\[(](\d{1,4}), ?(\d{1,4})[\])]", metadata.get("imgsz", ""))
    decode = {"3": "decode(backend='pillow')", "1": "decode(1, backend='opencv')"}.get(metadata.get("channels", "3"))
    if ultralytics_task(metadata) not in ("detect", "segment", "pose", "obb") or not size or not decode:
        return None
    sides = size[1] if size[1] == size[2] else f"({size[1]}, {size[2]})"
    resize = f"resize({sides}, backend='opencv')" if is_rt_detr(metadata) else f"letterbox({sides})"
    return f"{decode}|{resize}|value_range(0, 1)"
