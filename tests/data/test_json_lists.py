import json

import pytest

from tests.data.samples import found, labels, opened, refusal, write_files

RIGHT = {"a.jpg": ["dog"], "b.jpg": ["cat"], "c.jpg": ["dog"]}
PAIRS = [(file, names[0]) for file, names in RIGHT.items()]
RECORDS = [{"file": file, "label": name} for file, name in PAIRS]


def task(file, *names, **more):
    annotations = [{"result": [{"from_name": "animal", "value": {"choices": [name]}}]} for name in names]
    return {"id": 1, "data": {"image": file}, "annotations": annotations, **more}


def coco(**more):
    return {
        "images": [{"id": 9 - at, "file_name": file, "license": 1} for at, file in enumerate(RIGHT)],
        "annotations": [{"image_id": 9 - at, "category_id": 3 + at % 2, **more} for at in range(3)],
        "categories": [{"id": 4, "name": "cat"}, {"id": 3, "name": "dog"}],
    }


@pytest.fixture
def saved(tmp_path):
    write_files(tmp_path, *RIGHT)

    def save(document, name="labels.json"):
        (tmp_path / name).write_text(document if isinstance(document, str) else json.dumps(document, indent=1))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "document",
    [
        RECORDS,
        PAIRS,
        [pair[::-1] for pair in PAIRS],
        dict(PAIRS),
        RIGHT,
        {file[0]: names for file, names in RIGHT.items()},
        {file: {"class": name, "site": 1} for file, name in PAIRS},
        {"dog": ["a.jpg", "c.jpg"], "cat": ["b.jpg"]},
        {"dog": ["a", "c"], "cat": ["b"]},
        {"version": 2, "images": RECORDS},
        {"test": RECORDS},
        {"classes": ["dog", "cat"], "labels": {"a": 0, "b": 1, "c": 0}},
        {
            "metainfo": {"classes": ["dog", "cat"]},
            "data_list": [{"img_path": f, "gt_label": int(n == "cat")} for f, n in PAIRS],
        },
        {"paths": list(RIGHT), "labels": ["dog", "cat", "dog"]},
        {"file": dict(enumerate(RIGHT)), "label": {0: "dog", 1: "cat", 2: "dog"}},
        {"columns": ["file", "label"], "index": [0, 1, 2], "data": PAIRS},
        "".join(json.dumps(record) + "\n" for record in RECORDS),
        coco(),
        [{"image": file, "id": 1, "animal": name, "annotator": 1, "lead_time": 2.5} for file, name in PAIRS],
        [task(file, name, name, predictions=[{"result": [{"value": {"choices": ["cow"]}}]}]) for file, name in PAIRS],
        [task(f"/data/local-files/?d={file}", name) for file, name in PAIRS],
    ],
)
def test_shapes_of_a_json_list(saved, tmp_path, document):
    assert labels(opened(saved(document))) == RIGHT
    assert labels(opened(tmp_path)) == RIGHT


def test_uploads_of_label_studio_are_found_under_the_image_root(saved, tmp_path):
    path = saved([*(task(f"/data/upload/1/{file}", name) for file, name in PAIRS[:2]), task("/data/upload/1/c.jpg")])
    assert "--image-root" in refusal(path)
    assert labels(opened(path, image_root=tmp_path)) == {**RIGHT, "c.jpg": []}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([task("a.jpg", "cat", "dog")], "different labels"),
        ('{"a.jpg": "cat", "a.jpg": "dog"}', "gives 'a.jpg' twice"),
        ('{"a.jpg": "cat",', "not valid JSON"),
        ({"train": RECORDS, "test": RECORDS}, "several splits"),
        ({"paths": list(RIGHT), "labels": ["dog"]}, "differ in length"),
        (coco(segmentation=[]), "annotates objects"),
        ({"hidden_size": 3}, "names no image files"),
        (7, "names no image files"),
    ],
)
def test_what_is_refused(saved, document, message):
    assert message in refusal(saved(document))


def test_other_json_beside_the_images_gives_no_labels(saved, tmp_path):
    saved(dict.fromkeys(RIGHT, "9f86d081"), "checksums.json")
    saved(coco(segmentation=[]), "annotations.json")
    saved("{", "settings.json")
    assert (labels(opened(tmp_path)), found(opened(tmp_path))) == ({file: [] for file in RIGHT}, [])
