"""Small datasets in every format. Readers never decode, so any bytes serve as an image."""

import io
import tarfile

import pytest

from olive_image_eval.data.open import open_source
from olive_image_eval.data.source import Entry, Source
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions


class Labelled(Source):
    """An index without images."""

    def __init__(self, labels, class_names=None, ids=None):
        labels = [label if isinstance(label, tuple) else (label,) for label in labels]
        ids = ids or map(str, range(len(labels)))
        super().__init__("the data", list(map(Entry, ids, labels)), class_names)

    def read(self, positions):
        raise AssertionError("The index should be enough.")


def opened(data, **options):
    return open_source(data, SourceOptions(**options))


def refusal(data, **options):
    with pytest.raises(EvalError) as error:
        opened(data, **options)
    return str(error.value)


def labels(source):
    """Each id with its class names, or its numbers where there are no names."""
    name = source.class_names.__getitem__ if source.class_names else int
    return {entry.id: [name(label) for label in entry.labels] for entry in source.entries}


def found(holder):
    """The codes of the findings of a source or a label space."""
    return [finding.code for finding in holder.findings]


def contents(source):
    return list(source.read(range(len(source.entries))))


def write_files(root, *names):
    """Each file holds its own name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(name.encode())
    return root


def write_tar(path, members, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def dataset(names, label_values, class_names, images=None):
    import datasets

    images = images or [name.encode() for name in names]
    return datasets.Dataset.from_dict(
        {
            "image": [{"bytes": image, "path": name} for name, image in zip(names, images, strict=True)],
            "label": label_values,
        },
        datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=list(class_names))),
    )
