"""Opens what standard input asks for, in a process of its own: the Hub's client reads its settings once."""

import json
import os
import sys

import datasets

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from tests.data.samples import contents, found, labels, opened


def loopback_only(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"A test tried to reach {arguments[0]}.")


sys.addaudithook(loopback_only)
# The dataset viewer has a host of its own, which the stand-in does not play.
datasets.config.USE_PARQUET_EXPORT = False


def read_data(**request):
    source = opened(**request)
    images = [image.decode("latin-1") for image in contents(source)]
    return {
        "labels": labels(source),
        "images": images,
        "split": source.split,
        "warnings": found(source),
    }


def read_preprocessing(data):
    return {"ops": resolve_preprocessing(data).facts.ops}


def read_weights(data, loader):
    from olive_image_eval.workflow.pytorch import pretrained

    return {"weights": sum(each.numel() for each in getattr(pretrained, loader)(data).parameters())}


def read_tokens(data):
    from olive_image_eval.tasks.zero_shot.text_features import TextModel

    return {"tokens": TextModel(data).tokens(["a"], None)["input_ids"].tolist()}


for line in sys.stdin:
    request = json.loads(line)
    os.environ["HF_TOKEN"] = request.pop("token", "")
    try:
        reply = globals()[f"read_{request.pop('read', 'data')}"](**request)
    except EvalError as error:
        reply = {"error": str(error)}
    print(json.dumps({**reply, "torch": "torch" in sys.modules}), flush=True)
