import csv
import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olive_image_eval.data.files import MAX_TEXT_BYTES
from olive_image_eval.errors import InvalidImageError
from tests.data.samples import contents, found, labels, opened, refusal, write_files

CLEAN = {"img/a.jpg": ["cat"], "img/b é.PNG": ["dog"]}


@pytest.fixture
def saved(tmp_path):
    write_files(tmp_path, *CLEAN)

    def save(text, name="list.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nimg/a.jpg,cat\nimg/b é.PNG,dog\n",
        "\ufeffPath;LABEL\r\nimg\\a.jpg;cat\r\n;\r\nimg\\b é.PNG;dog\r\n;\r\n",
        "sep=;\nlabel;file\ncat;img/a.jpg\ndog;img/b é.PNG",
        "Test set, March,,\n,,\nimage,class,\nimg/a.jpg,cat,\n\nimg/b é.PNG,dog,\n",
        '#TYPE System.Object\r\n"File Name","Class"\r\n".\\img\\a.jpg","cat"\r\n".\\img\\b é.PNG","dog"\r\n',
        "img/a.jpg\tcat\rimg/b é.PNG\tdog\r",
        "My images\nimg/a.jpg, cat \nimg/b é.PNG, dog\n",
        "# made by hand\nimg/a.jpg   cat\nimg/b é.PNG dog\n",
        'path label\n"img/a.jpg" cat\n"img/b é.PNG" "dog"\n',
        "my test images\nimg/a.jpg cat\nimg/b é.PNG dog\n",
        ",path,width,label\n0,img/a.jpg,5,cat\n1,img/b é.PNG,6,dog\n",
        "path,animal\nimg/a.jpg,cat\npath,animal\nimg/b é.PNG,dog\n",
        'path,note,label\nimg/a.jpg,"two\nlines",cat\nimg/b é.PNG,,dog\n',
        ",,\n,path,label\n,img/a.jpg,cat\n,img/b é.PNG,dog\n",
    ],
)
def test_lists_as_people_save_them(saved, text):
    source = opened(saved(text))
    assert labels(source) == CLEAN
    assert contents(source) == [name.encode() for name in CLEAN]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("7", [7]),
        ("007", [7]),
        ("7.0", [7]),
        ("1.2e+01", [12]),
        ("\uff17", [7]),
        ("-1", []),
        ("", []),
        ("N/A", []),
        ("7 8", [7, 8]),
        ("7|8", [7, 8]),
        ('"[7, 8]"', [7, 8]),
    ],
)
def test_a_column_of_numbers_is_not_sorted_as_text(saved, cell, expected):
    source = opened(saved(f"path,label\nimg/a.jpg,{cell}\nb.jpg,10\n"))
    assert (source.class_names, labels(source)) == (None, {"img/a.jpg": expected, "b.jpg": [10]})


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("img/a.jpg tench, Tinca tinca", "l.txt", ["tench, Tinca tinca"]),
        ("img/a.jpg,cat|dog", "l.csv", ["cat", "dog"]),
        ("img/a.jpg", "l.txt", []),
        ("path\nimg/a.jpg", "l.csv", []),
        ("path,label,site\nimg/a.jpg,,north", "l.csv", []),
        ("path,caption\nimg/a.jpg,a cat", "l.csv", []),
        ("id,path\n5,img/a.jpg", "l.csv", []),
        ("0\t3.000000\t4.000000\timg/a.jpg", "l.lst", [3, 4]),
    ],
)
def test_other_label_forms(saved, text, name, expected):
    assert labels(opened(saved(text, name))) == {"img/a.jpg": expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no image files"),
        ("path,label\nimg/x,cat", "name the images' folder with --image-root"),
        ("path,label\nx.jpg,cat", "Paths start at the list's folder"),
        ("path,label\nimg/a.jpg,cat\nTotal,1", "Line 3 of"),
        ("img/b.jgp,cat\nimg/a.jpg,cat", "has 'img/b.jgp' where the path"),
        ("img/b.jgp,dog\nimg/a.jpg,cat", "has 'img/b.jgp' where the path"),
        ("path,label\nimg/b.jgp,\nimg/a.jpg,cat", "has 'img/b.jgp' where the path"),
        ("path,label\nimg/a.jpg,tench, Tinca tinca", "3 cells under a header of 2"),
        ("path,label\nimg/a.jpg,cat\nimg/a.jpg,dog", "Lines 2 and 3"),
        ('path,label\nimg/a.jpg,"cat\nb.jpg,dog\n', "opens a quote"),
        ("path,label,class\nimg/a.jpg,cat,1", "could hold the labels: label, class. Give one to --label-column"),
        ("path,label,label\nimg/a.jpg,cat,1", "label"),
        ("img/a.jpg,cat,1", "could hold the labels: 2, 3"),
        ("path,mask,label\nimg/a.jpg,m.png,1", "could hold the images: path, mask"),
        ("path;label\nimg/a.jpg;1.000\nb.jpg;3", "1.000, which is no whole class number"),
        ("path;label\nimg/a.jpg;1 000\nb.jpg;3", "1 000, which is no whole class number"),
        ("path,a,b\n,kg,kg\nimg/a.jpg,0,1", "Line 2 of"),
        ("path,label\nimg/a.jpg,-7", "has the label -7"),
        ("path,label\nimg/a.jpg,0 1 0\nb.jpg,1 0", "one-hot"),
        ("path,label\nimg/a.jpg,0.93\nb.jpg,1", "0.93"),
        ("path;label\nimg/a.jpg;3,0\nb.jpg;1,0", "1,0, which is no whole class number"),
        ("path,label\nimg/a.jpg,1\nb.jpg;2\n", "has 'img/a.jpg,1' where the path"),
    ],
)
def test_what_is_ambiguous_is_named(saved, text, message):
    assert message in refusal(saved(text))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_name_the_cure(saved, encoding):
    assert "Save it as UTF-8" in refusal(saved("img/b é.PNG,dog", encoding=encoding))


def test_columns_and_splits_can_be_chosen(saved):
    path = saved("File,Coarse,Fine,Split\nimg/a.jpg,pet,cat,test\nimg/b é.PNG,pet,dog,train")
    assert "several splits: test, train" in refusal(path)
    assert labels(opened(path, split="test", label_column="fine")) == {"img/a.jpg": ["cat"]}
    assert labels(opened(path, split="test", label_column="none")) == {"img/a.jpg": []}
    assert "Did you mean 'Fine'?" in refusal(path, split="test", label_column="Fin")
    assert labels(opened(saved("img/a.jpg,cat,1"), label_column="3")) == {"img/a.jpg": [1]}


def test_a_repeated_row_counts_once_and_a_missing_file_is_one_invalid_image(saved):
    source = opened(saved("img/a.jpg,cat\n./img/a.jpg,cat\nimg/gone.jpg,dog"))
    present, missing = contents(source)
    assert (present, type(missing)) == (b"img/a.jpg", InvalidImageError)
    assert found(source) == ["images_left_out"]


def test_ids_leave_out_this_machines_folders(saved, tmp_path):
    assert list(labels(opened(saved("\n".join(f"{tmp_path / name},1" for name in CLEAN))))) == ["a.jpg", "b é.PNG"]


def test_a_list_over_the_limit_is_refused_unread(saved):
    path = saved("img/a.jpg,cat")
    os.truncate(path, MAX_TEXT_BYTES + 1)
    assert "over the limit" in refusal(path)


_words = st.text("abé猫 ,;'\"#", min_size=1, max_size=6).map(lambda word: f"x{word}y")


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    rows=st.dictionaries(_words.map(lambda stem: f"{stem}.jpg"), _words, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from([[], [["Path", "Label"]], [["Title", ""], [], ["file", "class"]]]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_every_row_is_read_exactly_once(tmp_path_factory, rows, delimiter, quoting, newline, above, encoding):
    folder = write_files(tmp_path_factory.mktemp("list"), "last.jpg")
    rows = {**rows, "last.jpg": "z"}
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=newline).writerows([*above, *rows.items()])
    (folder / "list.csv").write_bytes(text.getvalue().encode(encoding))
    expected = [(name, [" ".join(label.split())]) for name, label in rows.items()]
    assert list(labels(opened(folder / "list.csv")).items()) == expected


def test_a_column_of_split_names_is_not_mixed_whatever_it_is_called(saved):
    path = saved("path,label,Set\nimg/a.jpg,cat,train\nimg/b é.PNG,dog,test\n")
    assert "--split" in refusal(path)
    assert labels(opened(path, split="test")) == {"img/b é.PNG": ["dog"]}
    assert "Fill it in: true or false" in refusal(saved("path,label,is_valid\nimg/a.jpg,cat,True\nb.jpg,dog,\n"))
