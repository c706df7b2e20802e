"""The demo's model: a small CNN that learns the digits in seconds, so that nothing has to be downloaded."""

import functools
from typing import Any

import numpy as np
import torch
from torch import nn

from olive_image_eval.data.digits import DigitsSource

_EPOCHS = 10
_BATCH_SIZE = 35


def load_digits_model(model_path: str | None = None) -> Any:
    """Return the trained network, as a `model_loader` for Olive. Training is seeded, so it is always the same."""
    network = _network()
    network.load_state_dict(_trained_weights())
    return network.eval()


def _network() -> Any:
    def block(inputs: int, outputs: int, stride: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(*block(3, 32, 1), *block(32, 64, 1), *block(64, 64, 2), nn.Flatten(), nn.Linear(64 * 16, 10))


@functools.cache
def _trained_weights() -> Any:
    digits = DigitsSource("train")
    pixels = np.stack([np.asarray(image) for image in digits.read(range(len(digits.entries)))])
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    labels = torch.tensor([entry.labels[0] for entry in digits.entries])
    threads = torch.get_num_threads()
    # The rounding of sums depends on the number of threads, and training would magnify the difference.
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(0)
            return _train(_network(), images, labels).state_dict()
    finally:
        torch.set_num_threads(threads)


def _train(network: Any, images: Any, labels: Any) -> Any:
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=_EPOCHS * len(images) // _BATCH_SIZE)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(images)).split(_BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch], label_smoothing=0.05).backward()
            optimizer.step()
            schedule.step()
    return network
