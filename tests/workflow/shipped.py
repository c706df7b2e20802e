"""The workflows in workflows/, as arguments of `init`. `make workflows` writes them."""

from pathlib import Path

from olive_image_eval.workflow.template import draft_workflow

FOLDER = Path(__file__).parents[2] / "workflows"
MINI_IMAGENET = "timm/mini-imagenet"
RESNET_18 = "timm/resnet18.a1_in1k"
COCO = {"split": "val", "box_format": "xyxy", "max_samples": 1000}
SPLITS = {"split": "test", "calibration_split": "validation"}

# docs/workflows.md has the measurements behind the limits.
SHIPPED = {
    "demo": ("demo", None, "cpu", {}),
    "resnet18": (RESNET_18, MINI_IMAGENET, "cpu", {**SPLITS, "max_drop": "3%"}),
    "resnet50": ("microsoft/resnet-50", MINI_IMAGENET, "cpu", {**SPLITS, "max_drop": "3%"}),
    "vit": ("google/vit-base-patch16-224", MINI_IMAGENET, "cpu", {**SPLITS, "max_drop": "1%"}),
    "dinov2": ("facebook/dinov2-small", MINI_IMAGENET, "cpu", {"split": "test", "min_cosine": 0.98}),
    "siglip": ("google/siglip-base-patch16-224", MINI_IMAGENET, "cpu", {"split": "test", "max_drop": "3%"}),
    "detr": ("facebook/detr-resnet-50", "detection-datasets/coco", "cpu", {**COCO, "max_drop": "3%"}),
    **{
        f"resnet18-{target}": (RESNET_18, MINI_IMAGENET, target, {**SPLITS, "max_drop": limit})
        for target, limit in {"cuda": "1%", "tensorrt": "3%", "qnn": "3%", "openvino": "3%", "vitisai": "3%"}.items()
    },
}


def files_of(name):
    model, data, target, options = SHIPPED[name]
    return draft_workflow(model, data, target, FOLDER / name, options, rehearses=False).files


if __name__ == "__main__":
    for name in SHIPPED:
        (FOLDER / name).mkdir(exist_ok=True)
        for file, content in files_of(name).items():
            (FOLDER / name / file).write_bytes(content.encode())
