"""Datasets as they are downloaded, whose labels a careless reading would get wrong."""

import json
import os
import shutil

import numpy as np
from PIL import Image

from tests.data.containers import write_sequencefile
from tests.gate.suite import broken, healthy

LABELS = [serial % 3 for serial in range(330)]
NO_COW = [label % 2 for label in LABELS]
HEADER = "filename,ant,bee,cow"
NAMES = ["ant", "bee", "cow"]
EVERY, TRAIN, TEST = range(330), range(240), range(240, 330)
WORSE_ON_TEST = [(label + 1) % 3 if serial in TEST[:18] else label for serial, label in enumerate(LABELS)]
"""It loses 20 points on the test images. With the training images mixed in, that would be 5.5."""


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


def downloaded(files, data, answers, picture="images/{name}/{n}.png", zipped=False):
    """A dataset as it is published. `files` has the text of each further file, or the serial number of a picture."""

    def run(bench, **options):
        root = bench.folder / "set"
        for path, content in {**{line(picture, n): n for n in EVERY}, **files}.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(content) if isinstance(content, str) else os.link(
                bench.picture(content), root / path
            )
        given = shutil.make_archive(root, "zip", root) if zipped else root / data
        models = bench.classifier("float", LABELS, 3), bench.classifier("int8", answers, 3)
        return bench.compare(*models, given, max_drop="10%", **options)

    return run


def line(template, n):
    return template.format(n=n, name=NAMES[LABELS[n]], label=LABELS[n] + 1, train=int(n in TRAIN), valid=n in TEST)


def lines(template, serials=EVERY, header=""):
    return header + "".join(line(template, n) + "\n" for n in serials)


def both(name, files, data, damaged, **layout):
    return [
        broken(f"a loss, with {name}", downloaded(files, data, damaged, **layout), "fail", "max_drop"),
        healthy(name, downloaded(files, data, LABELS, **layout)),
    ]


def yes_or_no(yes, no, says_yes):
    """A table of two attributes, and a binary model for the second one, which holds for the odd images."""

    def run(bench, **options):
        rows = [f"{bench.picture(n)},{no if n % 5 else yes},{yes if n % 2 else no}" for n in EVERY]
        (bench.folder / "faces.csv").write_text("\n".join(["image_id,Glasses,Smiling", *rows]))
        scores = [[[(3 if rule(n) else -3) + n / 999] for n in EVERY] for rule in (is_odd, says_yes)]
        models = [bench.model(name, table, "Sigmoid") for name, table in zip(("float", "int8"), scores, strict=True)]
        return bench.compare(*models, bench.folder / "faces.csv", label_column="Smiling", max_drop="10%", **options)

    return run


def is_odd(n):
    return n % 2 == 1


def two_spellings(answers):
    """The last 90 images are from one site, whose name is typed in three ways."""

    def run(bench, **options):
        sites = [["North gate", "North\xa0gate", "north gate"][n // 3 % 3] if n in TEST else "South" for n in EVERY]
        data = bench.folder / "sites.csv"
        rows = [f"{bench.picture(n)},{LABELS[n]},{sites[n]}" for n in EVERY]
        data.write_text("\n".join(["path,label,site", *rows]), encoding="utf-8")
        models = bench.classifier("float", LABELS, 3), bench.classifier("int8", answers, 3)
        return bench.compare(*models, data, slice_by="site", max_drop="10%", max_slice_drop="10%", **options)

    return run


def judged(data, answers=LABELS, classes=3):
    """`data` makes the dataset on the bench. The reference is always right."""

    def run(bench, **options):
        truth = answers if classes > 3 else LABELS
        models = bench.classifier("float", truth, classes), bench.classifier("int8", answers, classes)
        return bench.compare(*models, data(bench), max_drop="10%", **options)

    return run


def doubt(name, code, case, cured=None, **cure):
    """A dataset that raises a doubt, and the same after the cure in its message: other options, or other files."""
    return [broken(name, case, "error", code), healthy(f"{name}, cured", cured or case, **cure)]


def pairs_of_numbers(separator):
    return judged(lambda bench: bench.listing([f"{label}{separator}{(label + 1) % 3}" for label in LABELS]))


def splits_inside_classes(bench):
    folders = [f"{name}/{split}" for split in ("train", "test") for name in NAMES]
    return bench.class_folders([LABELS[n] + 3 * (n in TEST) for n in EVERY], folders)


def bigdl(first_label):
    def data(bench):
        pixels = [np.asarray(Image.open(bench.picture(n))) for n in EVERY]
        write_sequencefile(bench.folder / "a.seq", [(None, LABELS[n] + first_label, pixels[n]) for n in EVERY])
        return bench.folder / "a.seq"

    return judged(data)


def with_transform(cure):
    def data(bench):
        import datasets

        table = datasets.Dataset.from_dict({"image": [str(bench.picture(n)) for n in EVERY], "label": LABELS})
        return cure(table.cast_column("image", datasets.Image()).with_transform(lambda batch: batch))

    return judged(data)


def twelve_bits(bench, **options):
    """Read as 12 bits, a picture's grey level is its serial number, and the models get that as red."""
    count = 255
    for n in range(count):
        (bench.folder / "scans" / str(LABELS[n])).mkdir(parents=True, exist_ok=True)
        level = np.array([[round(n * 4095 / 255)]], np.uint16)
        Image.fromarray(level).save(bench.folder / "scans" / str(LABELS[n]) / f"{n}.png")
    models = [bench.classifier(name, LABELS, 3) for name in ("float", "int8")]
    preprocess = f"decode({options.pop('decode', '')})|standardize(0, (1, 1e6, 1))"
    return bench.compare(*models, bench.folder / "scans", max_drop="10%", preprocess=preprocess, **options)


JAGUARS = judged(
    lambda bench: bench.class_folders(LABELS, ["jaguar", "Felis onca", "tench"]),
    [[290, 291, 0][label] for label in LABELS],
    1000,
)
FOOD = {"meta/train.txt": lines("{name}/{n}", TRAIN), "meta/test.txt": lines("{name}/{n}", TEST)}
CUB = {
    "images.txt": lines("{n} {n}.png"),
    "image_class_labels.txt": lines("{n} {label}"),
    "train_test_split.txt": lines("{n} {train}"),
    "classes.txt": "1 ant\n2 bee\n3 cow\n",
}
FASTAI = {"list.csv": lines("images/{name}/{n}.png,{name},{valid}", header="path,label,is_valid\n")}
JSON = {"list.json": json.dumps({line("images/{name}/{n}.png", n): LABELS[n] for n in EVERY})}
PETS = {"annotations/test.txt": lines("{n} {name}"), **{f"annotations/trimaps/{n}.png": 0 for n in EVERY}}
PHOTOS = "images/{n}.png"

PAIRS = [
    *doubt(
        "two numbers in a label",
        "two_numbers_per_label",
        pairs_of_numbers(" "),
        pairs_of_numbers("|"),
        task="classification",
    ),
    *doubt(
        "a list of labels that names no image",
        "labels_not_read",
        downloaded({"images/labels.csv": "a,b\n1,2\n"}, "images", NO_COW, PHOTOS),
        downloaded({"images/labels.csv": lines("{n}.png,{name}")}, "images", LABELS, PHOTOS),
    ),
    *doubt(
        "splits in a .mat file", "splits_not_read", downloaded({"images/setid.mat": "x"}, "images", LABELS), split="all"
    ),
    *doubt("training images inside the class folders", "training_images", judged(splits_inside_classes), split="test"),
    *doubt("BigDL records that count from 0", "labels_may_count_from_zero", bigdl(0), bigdl(1)),
    *doubt("two names for one class", "classes_merged", JAGUARS, label_map={"Felis onca": 291}),
    *doubt(
        "a dataset with a transform",
        "transform_not_applied",
        with_transform(lambda dataset: dataset),
        with_transform(lambda dataset: dataset.with_format(None)),
    ),
    *doubt("12 bits in files of 16", "dark_images", twelve_bits, decode="bits=12"),
    *both("splits in side files", FOOD, "", WORSE_ON_TEST),
    *both("a list of class/id", FOOD, "meta/test.txt", WORSE_ON_TEST),
    *both("lists joined by number", CUB, "", WORSE_ON_TEST, picture=PHOTOS),
    *both("a column is_valid", FASTAI, "list.csv", WORSE_ON_TEST),
    *both("a list in JSON", JSON, "list.json", NO_COW),
    *both("a stray image in a zip", {"preview.png": 0}, "", NO_COW, picture="Set 1/{name}/{n}.png", zipped=True),
    broken(
        "masks with the photos' names",
        downloaded(PETS, "annotations/test.txt", NO_COW, PHOTOS),
        "error",
        "--image-root",
    ),
    healthy(
        "photos beside their list",
        downloaded({"annotations/test.txt": lines("{n} {name}")}, "annotations/test.txt", LABELS, PHOTOS),
    ),
    broken("always yes, with 1 and -1", yes_or_no("1", "-1", lambda n: True), "fail", "max_drop"),
    broken("always yes, with 1 and blanks", yes_or_no("1.0", "", lambda n: True), "fail", "max_drop"),
    healthy("a column of 1 and -1", yes_or_no("1", "-1", is_odd)),
    healthy("a column of 1 and blanks", yes_or_no("1.0", "", is_odd)),
    broken("a loss in a slice with several spellings", two_spellings(WORSE_ON_TEST), "fail", "max_slice_drop"),
    healthy("a slice with several spellings", two_spellings(LABELS)),
    broken("a class is lost, with a column per class", listed(one_hot, NO_COW, HEADER), "fail", "max_drop"),
    broken("one column of several classes", listed(one_hot, NO_COW, HEADER), "error", "one-hot", label_column="bee"),
    broken("a box after the class number", listed(boxed, NO_COW), "error", "--label-column"),
    broken("a box after the chosen column", listed(boxed, NO_COW), "fail", "max_drop", label_column="2"),
    broken("a class is lost, in a zip of ids", listed(kaggle, NO_COW, "id,grade", zipped=True), "fail", "max_drop"),
    healthy("a column per class", listed(one_hot, LABELS, HEADER)),
    healthy("a zip with a list of ids", listed(kaggle, LABELS, "id,grade", zipped=True)),
]
