"""Datasets as they are downloaded, whose labels a careless reading would get wrong."""

import json
import os
import shutil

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
