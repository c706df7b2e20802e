"""Datasets as they are downloaded, whose labels a careless reading would get wrong."""

import shutil

from tests.gate.suite import broken, healthy

LABELS = [serial % 3 for serial in range(330)]
NO_COW = [label % 2 for label in LABELS]
HEADER = "filename,ant,bee,cow"


def listed(line, answers, header=None, zipped=False):
    """A list beside the folder of its images. `line` gives a row from an image's serial number and label."""

    def run(bench, **options):
        root = bench.class_folders([0] * len(LABELS), ["photos"])
        rows = [line(serial, label) for serial, label in enumerate(LABELS)]
        data = root / "labels.csv"
        data.write_text("\n".join([header, *rows] if header else rows))
        if zipped:
            data = shutil.make_archive(bench.folder / "set", "zip", bench.folder, root.name)
        models = bench.classifier("float", LABELS, 3), bench.classifier("int8", answers, 3)
        return bench.compare(*models, data, max_drop="10%", **options)

    return run


def one_hot(serial, label):
    return f"{serial}.png," + ",".join(str(int(label == k)) for k in range(3))


def boxed(serial, label):
    """The box holds every class's number, so any answer would be right if those were labels."""
    return f"{serial}.png {label} 0 1 2 2"


def kaggle(serial, label):
    return f"{serial},{label}"


PAIRS = [
    broken("a class is lost, with a column per class", listed(one_hot, NO_COW, HEADER), "fail", "max_drop"),
    broken("one column of several classes", listed(one_hot, NO_COW, HEADER), "error", "one-hot", label_column="bee"),
    broken("a box after the class number", listed(boxed, NO_COW), "error", "--label-column"),
    broken("a box after the chosen column", listed(boxed, NO_COW), "fail", "max_drop", label_column="2"),
    broken("a class is lost, in a zip of ids", listed(kaggle, NO_COW, "id,grade", zipped=True), "fail", "max_drop"),
    healthy("a column per class", listed(one_hot, LABELS, HEADER)),
    healthy("a zip with a list of ids", listed(kaggle, LABELS, "id,grade", zipped=True)),
]
