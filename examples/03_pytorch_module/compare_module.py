"""Judges an ONNX export, and a module with 8-bit weights, against the PyTorch module that both came from."""

import copy
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image
from sklearn.datasets import load_digits

from olive_image_eval import compare

TRAINING = 1000


def train(images, labels):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    return model.eval()


def with_8_bit_weights(model):
    model = copy.deepcopy(model)
    for weights in model.parameters():
        step = weights.data.abs().max() / 127
        weights.data = (weights.data / step).round() * step
    return model


def main(folder):
    digits = load_digits()
    pixels = (digits.images * 15).astype("uint8")
    for number in range(TRAINING, len(pixels)):
        path = folder / "images" / str(digits.target[number]) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number]).save(path)
    images = torch.from_numpy(pixels[:TRAINING, None]) / 255
    model = train(images, torch.from_numpy(digits.target[:TRAINING]))
    torch.onnx.export(model, (images[:1],), folder / "exported.onnx", verbose=False)
    rounded = with_8_bit_weights(model)

    def int8_weights(batch):
        """Any function will do. It gets a NumPy array, batch x channels x height x width."""
        with torch.inference_mode():
            return rounded(torch.from_numpy(batch))

    report = compare(
        model,
        [folder / "exported.onnx", int8_weights],
        data=folder / "images",
        preprocess="decode(1)|value_range(0, 1)",
        max_drop="2%",
        no_latency=True,
    )
    for candidate in report.candidates:
        print(f"{candidate.name}: top-1 {candidate.top1:.1%} against {report.reference.top1:.1%}, {candidate.verdict}")
    return report.exit_code


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
