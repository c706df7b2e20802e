"""What a careful engineer writes by hand: torchvision in worker processes, feeding both models one batch."""

import argparse
import json
import os
import time

import torch
from torchvision import datasets, transforms

from benchmarks.contenders.sessions import open_session
from benchmarks.contenders.stand_in import BATCH_SIZE, MODELS, StandInDevice

TRANSFORM = transforms.Compose(
    [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def on_session(session):
    return lambda images: session.run(None, {session.get_inputs()[0].name: images.numpy()})[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("models", nargs="*")
    parser.add_argument("--provider", default="cpu")
    parser.add_argument("--stand-in", type=float, help="instead of models, a device of so many images a second")
    given = parser.parse_args()
    start, cpus = time.perf_counter(), len(os.sched_getaffinity(0))
    torch.set_num_threads(1)
    batch_size = BATCH_SIZE if given.stand_in else 8 if given.provider == "cpu" else 64
    photos = datasets.ImageFolder(given.folder, TRANSFORM)
    # The workers are forked before any session has threads or a GPU, and decode while the sessions open.
    batches = iter(torch.utils.data.DataLoader(photos, batch_size=batch_size, num_workers=cpus))
    models = [on_session(open_session(model, given.provider, cpus)) for model in given.models]
    if given.stand_in:
        device = StandInDevice(given.stand_in)
        models = [lambda images: device.run(len(images))] * MODELS
    answers = [model(images).argmax(1) for images, _ in batches for model in models]
    print(json.dumps({"seconds": time.perf_counter() - start, "answers": sum(map(len, answers))}))
