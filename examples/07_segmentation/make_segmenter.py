"""Writes pictures of roads with their masks, a segmenter that is fitted to such pictures, and two int8 versions."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from PIL import Image, ImageDraw
from sklearn.linear_model import LogisticRegression

CLASSES = {"sky": (50, 65, 100), "road": (35, 35, 35), "car": (100, 40, 30), "lamp": (235, 240, 250)}
random = np.random.default_rng(0)


def scene():
    """Return a picture and its mask. The lamp is brighter than anything else, and has under 1% of the pixels."""
    mask = Image.new("L", (96, 64), 0)
    pen, (horizon, car, lamp) = ImageDraw.Draw(mask), random.integers([24, 0, 4], [40, 66, 86]).tolist()
    pen.rectangle((0, horizon, 96, 64), 1)
    pen.rounded_rectangle((car, horizon + 2, car + 28, horizon + 18), 5, 2)
    pen.ellipse((lamp, 6, lamp + 6, 12), 3)
    colours = np.array(list(CLASSES.values())) + random.normal(0, 6, (len(CLASSES), 3))
    picture = colours[np.asarray(mask)] + random.normal(0, 10, (64, 96, 3))
    return picture.clip(0, 255).astype(np.uint8), np.asarray(mask)


def save_segmenter(pictures, masks):
    """A 1x1 convolution tells the classes by their colours."""
    fitted = LogisticRegression(C=100, max_iter=500).fit(pictures.reshape(-1, 3)[::13] / 255, masks.ravel()[::13])
    weights = {"weight": fitted.coef_[:, :, None, None], "bias": fitted.intercept_}
    graph = helper.make_graph(
        [helper.make_node("Conv", ["image", "weight", "bias"], ["logits"], "classifier")],
        "segmenter",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 64, 96])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, len(CLASSES), 64, 96])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"names": str(list(CLASSES))})
    onnx.save(model, "segmenter.onnx")


class Calibration(CalibrationDataReader):
    def __init__(self, pictures):
        self.feeds = ({"image": each.transpose(2, 0, 1)[None].astype(np.float32) / 255} for each in pictures)

    def get_next(self):
        return next(self.feeds, None)


def main():
    pictures, masks = map(np.array, zip(*(scene() for _ in range(30)), strict=True))
    save_segmenter(pictures, masks)
    quantize_static("segmenter.onnx", "segmenter_int8.onnx", Calibration(pictures), reduce_range=True)
    quantize_static("segmenter.onnx", "segmenter_dusk.onnx", Calibration(pictures * 0.45), reduce_range=True)
    for folder in ("roads/images", "roads/masks"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(300):
        for folder, pixels in zip(("images", "masks"), scene(), strict=True):
            Image.fromarray(pixels).save(f"roads/{folder}/{number:03}.png")


if __name__ == "__main__":
    main()
