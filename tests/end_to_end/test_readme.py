"""The README's commands, but for those that install, or that need a Hub model and photos."""

import re
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from olive_image_eval.api.output import read_report
from olive_image_eval.data.digits import DigitsSource

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
LINES = [line for block in re.findall(r"```\w+\n(.*?)```", README, re.DOTALL) for line in block.splitlines()]


def save_for_imagenet_preprocessing(model_path, target):
    """The demo's network behind two nodes that undo `imagenet`: average down to 8x8, and restore the range 0 to 1."""
    model = onnx.load(model_path)
    mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    constants = {"undo_std": np.diag(std)[..., None, None], "undo_mean": mean}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    nodes = [
        onnx.helper.make_node("AveragePool", ["photo"], ["small"], "shrink", kernel_shape=[28, 28], strides=[28, 28]),
        onnx.helper.make_node("Conv", ["small", *constants], ["x"], "restore"),
        *model.graph.node,
    ]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("photo", 1, ["batch", 3, 224, 224]))
    del model.metadata_props[:]
    onnx.save(model, target)


def test_the_commands_run(command, tmp_path):
    ours = [line for line in LINES if line.startswith("olive")][2:]
    demo, rest = ours[:2], ours[2:]
    assert len(rest) == 4
    assert [command(line, cwd=tmp_path).returncode for line in demo] == [0, 0]

    for model, name in zip(read_report(tmp_path / "output/report").run.models, ("float", "int8"), strict=True):
        save_for_imagenet_preprocessing(model.path, tmp_path / f"{name}.onnx")
    digits = DigitsSource("train")
    for entry, pixels in zip(digits.entries, digits.read(range(400)), strict=False):
        (tmp_path / "images" / str(entry.labels[0])).mkdir(parents=True, exist_ok=True)
        large = np.pad(pixels.repeat(28, 0).repeat(28, 1), ((16, 16), (16, 16), (0, 0)))
        Image.fromarray(large).save(tmp_path / "images" / str(entry.labels[0]) / f"{entry.id}.png")
    assert [command(line, cwd=tmp_path).returncode for line in rest] == [0] * 4


def test_the_make_targets_and_the_links_exist():
    makefile = (ROOT / "Makefile").read_text()
    assert all(f"\n{line.split()[1]}:" in makefile for line in LINES if line.startswith("make"))
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
