"""Datasets laid out as Kaggle, Roboflow, the Hub and ImageNet give them. Each must equal the class folders."""

import io
import json
import zipfile

import openpyxl
import pytest

from olive_image_eval.data.labels import resolve_labels
from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.options.data import LabelOptions
from tests.data.samples import contents, found, labels, opened, refusal, write_tar

CLASSES = ["ant", "bee", "cow"]
IMAGES = [(f"im{number}", number % 3) for number in range(6)]
RIGHT = {stem.encode(): (label,) for stem, label in IMAGES}


def images(template):
    return {template.format(id=stem, name=CLASSES[label]): stem for stem, label in IMAGES}


def rows(template, *above, end="\n"):
    def row(stem, label):
        return template.format(*(int(label == k) for k in range(3)), id=stem, n=label, name=CLASSES[label])

    return end.join([*above, *(row(*image) for image in IMAGES), ""])


def jsonl(label):
    return "".join(json.dumps({"file_name": f"{s}.jpg", "label": label(n), "site": n}) + "\r\n" for s, n in IMAGES)


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def as_bytes(files):
    return {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}


def written(root, files):
    for name, content in as_bytes(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def outputs(source, count=3, **options):
    """Each image's content with the model's classes for it."""
    space = resolve_labels(source, LabelOptions(**options), num_outputs=count, model_class_names=None)
    return dict(zip(contents(source), map(space.labels_of, source.entries), strict=True))


SHEET = [["My images"], [], ["File", "Class"], *([f"{stem}.jpg", float(label)] for stem, label in IMAGES)]
FLAT, TRAIN = images("{id}.jpg"), images("train/{id}.jpg")
LAYOUTS = {
    "class folders": images("{name}/{id}.jpg"),
    "class folders below images": images("images/{name}/{id}.jpg"),
    "class folders and a stray list": {**images("{name}/{id}.jpg"), "sizes.csv": rows("{name}/{id}.jpg,7")},
    "Caffe": {**images("img_val/{id}.JPEG"), "val.txt": rows("{id}.JPEG {n}")},
    "Kaggle": {**TRAIN, "labels.csv": rows("{id},{name}", "id,breed"), "sample_submission.csv": rows("{id},0")},
    "Kaggle from Excel": {**TRAIN, "train.csv": rows("{id};{name};", "\ufeffList 2;;", ";;", "Id;Kind;", end="\r\n")},
    "ids and spaces": {**images("images/{id}.png"), "list.txt": rows("{id} {n}", "# two columns")},
    "a list one folder down": {**images("day1/{id}.png"), "day1/l.csv": rows("{id}.png,{n}")},
    "one-hot from NumPy": {**FLAT, "l.csv": rows("{id}.jpg,{0}.00e+00,{1}.00e+00,{2}.00e+00", "file,a,b,c")},
    "classes with common names": {**FLAT, "l.csv": rows("{id}.jpg,{0},{1},{2}", "file,left,no,text")},
    "lists apart": {**images("images/{id}.png"), "annotations/all.txt": rows("{id} {name}")},
    "Tiny ImageNet": {**images("images/{id}.JPEG"), "val_annotations.txt": rows("{id}.JPEG\t{name}\t0\t3\t44\t62")},
    "boxes after spaces": {**FLAT, "boxes.txt": rows("{id}.jpg {name} 0 3 44 62")},
    "ImageNet on Kaggle": {
        **images("ILSVRC/Data/CLS-LOC/val/{id}.JPEG"),
        "LOC_val_solution.csv": rows("{id},{name} 85 1 499 272 {name} 1 2 3 4 ", "ImageId,PredictionString"),
    },
    "a box called y": {**FLAT, "boxes.csv": rows("{id}.jpg,5,2,9,9,{name}", "file,x,y,w,h,animal")},
    "Roboflow": {
        **images("test/{id}.jpg"),
        "README.roboflow.txt": "Exported",
        "test/_classes.csv": rows("{id}.jpg, 0, {0}, {1}, {2}", "filename, Unlabeled, zebra, bee, cow"),
    },
    "ISIC": {**images("Input/{id}.jpg"), "truth.csv": rows("{id},{0}.0,{1}.0,{2}.0,0.0", "image,MEL,NV,BCC,UNK")},
    "one-hot and a site": {**FLAT, "l.csv": rows("{id}.jpg;north;{0},0;{1},0;{2},0", "file;site;c;b;a")},
    "one-hot without a header": {**FLAT, "l.txt": rows("{id}.jpg {0} {1} {2}")},
    "one-hot in a cell": {**FLAT, "l.csv": rows('{id}.jpg,"[{0}, {1}, {2}]"', "file,label")},
    "metadata.csv": {**FLAT, "metadata.csv": rows("{id}.jpg,{n},x", "file_name,label,category")},
    "metadata.jsonl": {**FLAT, "metadata.jsonl": "\ufeff" + jsonl(int) + "\r\n"},
    "names in a list": {**FLAT, "all.jsonl": jsonl(lambda label: [CLASSES[label]])},
    "xlsx": {**FLAT, "labels.xlsx": workbook(Notes=[["Taken in May"]], Images=SHEET)},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_folder_its_list_and_its_archives_agree(tmp_path, name):
    files = as_bytes(LAYOUTS[name])
    folder = written(tmp_path / "set", files)
    wrapped = {f"Set 1/{path}": content for path, content in files.items()} | {"__MACOSX/Set 1/._a.jpg": b"litter"}
    lists = [folder / path for path, text in files.items() if text not in RIGHT and "_sub" not in path]
    for data in (
        folder,
        *([path for path in lists if "README" not in path.name] if "class folders" not in name else []),
        zipped(tmp_path / "plain.zip", files, zipfile.ZIP_STORED),
        zipped(tmp_path / "windows.zip", {path.replace("/", "\\"): content for path, content in wrapped.items()}),
        write_tar(tmp_path / "set.tar.gz", wrapped, "w:gz"),
    ):
        assert outputs(opened(data)) == RIGHT, data


def test_an_archive_has_the_entries_of_its_folder(tmp_path):
    files = as_bytes({**images("top/test/{name}/{id}.jpg"), "top/test/é/1.jpg": "x", "top/train/ant/1.jpg": "y"})
    (written(tmp_path, files) / "top/test/ass").mkdir()
    folder = opened(tmp_path / "top", split="test")
    archive = opened(zipped(tmp_path / "x.zip", {**files, "top/test/ass/": b""}), split="test")
    assert (archive.entries, archive.class_names, archive.split) == (folder.entries, folder.class_names, "test")
    assert "several splits" in refusal(write_tar(tmp_path / "x.tar", files))


@pytest.mark.parametrize("name", ["../cat/1.jpg", "/cat/1.jpg", "C:\\cat\\1.jpg", "cat/../../1.jpg"])
def test_a_path_that_leaves_the_archive(tmp_path, name):
    files = {"dog/2.jpg": b"a", name: b"b"}
    assert "outside the archive" in refusal(zipped(tmp_path / "x.zip", files))
    assert "outside the archive" in refusal(write_tar(tmp_path / "x.tar", files))


def test_an_archive_that_expands_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("olive_image_eval.data.files.MAX_TEXT_BYTES", 2**20)
    files = {"cat/1.jpg": bytes(3 * 2**20)}
    bombs = [zipped(tmp_path / f"x.{kind}", files) for kind in ("zip", "npz", "xlsx")]
    for path in *bombs, write_tar(tmp_path / "x.tgz", files, "w:gz"):
        assert "expands past the limit" in refusal(path)


def test_a_damaged_zip(tmp_path):
    path = zipped(tmp_path / "x.zip", {"cat/1.jpg": b"content", "dog/2.jpg": b""}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"content", b"contest"))
    with pytest.raises(EvalError, match="is damaged"):
        contents(opened(path))
    path.write_bytes(path.read_bytes()[:-30])
    assert "as a whole zip file" in refusal(path)


def test_two_folders_with_the_images_are_named(tmp_path):
    written(tmp_path, {**images("small/{id}.jpg"), **images("large/x/{id}.jpg"), "l.csv": rows("{id},{n}", "id,y")})
    assert f"both {tmp_path / 'small'} and {tmp_path / 'large/x'}" in refusal(tmp_path / "l.csv")
    for root in "small", "large", zipped(tmp_path / "x.zip", images("a/{name}/{id}.png")):
        assert outputs(opened(tmp_path / "l.csv", image_root=tmp_path / root)) == RIGHT
    assert "there is no folder" in refusal(tmp_path / "l.csv", image_root=tmp_path / "absent")
    written(tmp_path, {"small/l.csv": ""})
    assert found(opened(tmp_path / "l.csv")) == ["images_found_elsewhere"]


def test_a_list_never_labels_another_split(tmp_path):
    written(tmp_path, {**TRAIN, "test/other.jpg": "x", "labels.csv": rows("{id},{name}", "id,breed")})
    assert outputs(opened(tmp_path, split="train")) == RIGHT
    assert labels(opened(tmp_path, split="test")) == {"other.jpg": []}


def test_lists_named_after_splits(tmp_path):
    written(tmp_path, {**images("images/{id}.jpg"), "train.txt": "im0.jpg 0", "val.txt": "im1.jpg 1"})
    assert all(name in refusal(tmp_path) for name in ("train.txt", "val.txt"))
    assert labels(opened(tmp_path, split="validation")) == {"im1.jpg": [1]}


@pytest.mark.parametrize("above", [[], ["id,label"]])
def test_a_first_id_without_its_file_is_no_header(tmp_path, above):
    written(tmp_path, {**TRAIN, "l.csv": rows("{id},{n}", *above, "im9,1")})
    assert [type(image) for image in contents(opened(tmp_path / "l.csv"))] == [InvalidImageError] + [bytes] * 6


def test_ids_that_a_spreadsheet_took_for_numbers(tmp_path):
    sheet = workbook(A=[[None, "id", "grade"], *([row, row + 1, row % 2] for row in range(9))])
    written(tmp_path, {**{f"img/{row + 1:04}.png": "x" for row in range(9)}, "l.xlsx": sheet})
    assert labels(opened(tmp_path / "l.xlsx")) == {f"{row + 1:04}.png": [row % 2] for row in range(9)}


@pytest.mark.parametrize(
    "row",
    [
        "{id}.jpg {n} 0 2 44 62",
        "{id}.jpg,{n},0,2,4,6",
        "{id}.jpg {n} 1",
        "{id}.jpg {n} x",
        "{id}.jpg {n} 0.93",
        "{id}.jpg {name} 640 48{n}",
    ],
)
def test_a_further_number_is_not_taken_for_a_class(tmp_path, row):
    written(tmp_path, {**FLAT, "l.txt": rows(row)})
    assert "--label-column" in refusal(tmp_path / "l.txt")
    assert outputs(opened(tmp_path / "l.txt", label_column="2")) == RIGHT


def test_one_column_per_class(tmp_path):
    written(tmp_path, {**FLAT, "l.csv": "file,cow,ant,bee\nim0.jpg,1,1,0\nim1.jpg,0,0,0\nim2.jpg,,,1"})
    source = opened(tmp_path / "l.csv")
    assert (source.class_names, source.lists_all_labels) == (["cow", "ant", "bee"], True)
    assert [entry.labels for entry in source.entries] == [(0, 1), (), (2,)]
    assert opened(tmp_path / "l.csv", label_column="bee,cow").class_names == ["bee", "cow"]
    one = opened(tmp_path / "l.csv", label_column="bee")
    assert list(outputs(one, count=2).values()) == [(0,), (0,), (1,)]
    with pytest.raises(EvalError, match="one-hot"):
        outputs(one)
    written(tmp_path, {"l.csv": rows("{id}.jpg,{0},{1},{2}", "file,a,b,c", "im9.jpg,0,2,0")})
    assert "'b' holds '2'" in refusal(tmp_path / "l.csv")


def test_metadata_gives_columns_also_beside_class_folders(tmp_path):
    written(tmp_path / "a", LAYOUTS["metadata.jsonl"])
    assert opened(tmp_path / "a").column("site") == list("012012")
    files = {**images("{name}/{id}.jpg"), "metadata.csv": rows("{name}/{id}.jpg,{id}", "file_name,camera")}
    source = opened(written(tmp_path / "b", files))
    assert outputs(source) == RIGHT
    assert [camera.encode() for camera in source.column("camera")] == contents(source)


def test_workbooks_with_several_lists_or_no_results(tmp_path):
    written(tmp_path, {**FLAT, "a.xlsx": workbook(Train=SHEET[:4], Test=SHEET)})
    written(tmp_path, {"b.xlsx": workbook(A=[["im0.jpg", "=1+1"]]), "c.xlsx": "text"})
    assert "train, test" in refusal(tmp_path / "a.xlsx")
    assert outputs(opened(tmp_path / "a.xlsx", split="Test")) == RIGHT
    assert "formulas without results" in refusal(tmp_path / "b.xlsx")
    assert "whole zip file" in refusal(tmp_path / "c.xlsx")


def test_labels_can_be_left_out_and_a_map_then_warns(tmp_path):
    source = opened(written(tmp_path, LAYOUTS["class folders"]), label_column="none")
    space = resolve_labels(source, LabelOptions(label_map={"ant": 0}), num_outputs=5, model_class_names=None)
    assert {entry.labels for entry in source.entries} == {()}
    assert found(space) == ["option_without_effect"]
