import hashlib
import json
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olive_image_eval.data.open import open_source
from olive_image_eval.data.readers.recordio import holds_recordio, scan
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions
from tests.data.containers import REC_MAGIC, write_recordio
from tests.data.samples import found, labels, opened, refusal

RECORDS = [(7, 1, b"first"), (3, 0, b"abcd" + 2 * REC_MAGIC + b"split"), (9, -1, b"x" + REC_MAGIC)]


def read(spec, **options):
    source = open_source(str(spec), SourceOptions(**options))
    images = source.read(range(len(source.entries)))
    return [(entry.id, entry.labels, image) for entry, image in zip(source.entries, images, strict=True)]


@pytest.fixture
def rec(tmp_path):
    write_recordio(tmp_path / "a.rec", RECORDS)
    return tmp_path / "a.rec"


def test_files_that_mxnet_wrote(shared):
    folder = shared / "formats" / "mxnet"
    for name, records in json.loads((folder / "expected.json").read_text(encoding="utf-8"))["files"].items():
        file = folder / name
        assert [(r.offset, r.id, list(r.labels)) for r in scan(file)] == [
            (r["offset"], r["id"], r["label"]) for r in records
        ]
        rows = read(file, path_imgidx=file.with_suffix(".idx"), path_imglist=file.with_suffix(".lst"), label_width=1)
        assert [(labels, hashlib.sha256(image).hexdigest()) for _, labels, image in rows] == [
            ((r["label"][0],), r["image_sha256"]) for r in records
        ]


def test_label_lists_that_mxnet_read(shared):
    folder = shared / "formats" / "mxnet"
    rows = read(folder / "basic.rec", path_imglist=folder / "override.lst")
    assert [row[:2] for row in rows] == [(str(n), (100 + n,)) for n in (0, 1, 2, 3, 5, 8, 7, 13, 21, 34)]
    with pytest.raises(EvalError, match=r"\[101.0, 0.5\], which are not class indices"):
        read(folder / "basic.rec", path_imglist=folder / "override_width2.lst", label_width=2)


def test_split_records_any_order_and_no_label(rec):
    assert read(rec) == [("7", (1,), RECORDS[0][2]), ("3", (0,), RECORDS[1][2]), ("9", (), RECORDS[2][2])]
    assert list(open_source(str(rec), SourceOptions()).read([2, 0, 2])) == [RECORDS[n][2] for n in (2, 0, 2)]


def test_several_files_count_as_one(rec, tmp_path):
    write_recordio(tmp_path / "b.rec", [(7, 5, b"other"), (7, 6, b"same id")])
    (tmp_path / "._a.rec").write_bytes(b"litter")
    joined = f"{rec};{tmp_path / 'b.rec'}"
    assert read(joined) == read(tmp_path)
    assert [row[0] for row in read(joined)] == ["a.rec:7", "a.rec:3", "a.rec:9", "b.rec:7", "b.rec:7#2"]
    assert all(map(holds_recordio, (rec, tmp_path, tmp_path / joined)))
    assert not holds_recordio(tmp_path / "missing")

    (tmp_path / "a.idx").write_text(f"1\t{rec.stat().st_size}\n0\t0\n")
    assert [row[2] for row in read(joined, path_imgidx=tmp_path / "a.idx")] == [b"first", b"other"]
    assert found(open_source(joined, SourceOptions(path_imgidx=tmp_path / "a.idx"))) == ["images_left_out"]


def test_a_cut_between_two_records_is_found_by_the_index_beside_the_file(tmp_path):
    offsets = write_recordio(tmp_path / "a.rec", [(0, 1, b"yes"), (1, -1, b"no")])
    (tmp_path / "a.idx").write_text("".join(f"{key}\t{offset}\n" for key, offset in enumerate(offsets)))
    assert labels(opened(tmp_path / "a.rec")) == {"0": ["1"], "1": ["-1"]}
    (tmp_path / "a.rec").write_bytes((tmp_path / "a.rec").read_bytes()[: offsets[1]])
    assert "a.rec is cut" in refusal(tmp_path / "a.rec")


def test_splits_are_not_mixed(tmp_path):
    write_recordio(tmp_path / "train.rec", RECORDS)
    write_recordio(tmp_path / "val.rec", RECORDS[:1])
    assert len(read(tmp_path, split="val")) == 1
    with pytest.raises(EvalError, match="--split"):
        read(tmp_path)


def test_several_labels_must_be_asked_for(tmp_path):
    write_recordio(tmp_path / "a.rec", [(0, [4, 2, -1], b"a")])
    assert read(tmp_path / "a.rec", label_width=3)[0][1] == (4, 2)
    for options in ({}, {"label_width": 2}):
        with pytest.raises(EvalError, match="Pass --label-width 3"):
            read(tmp_path / "a.rec", **options)


@pytest.mark.parametrize("delimiter", "\t;,")
def test_a_list_saved_by_excel_gives_labels_and_names(rec, tmp_path, delimiter):
    lines = '\ufeffLabels\r\nid|label|path\r\n9|2.000000|c\\é.jpg|\r\n||\r\n3.0|4|"b, 2.jpg"\r\n7|6.0|a.jpg'
    (tmp_path / "a.lst").write_bytes(lines.replace("|", delimiter).encode())
    rows = read(rec, path_imglist=tmp_path / "a.lst")
    assert [row[:2] for row in rows] == [("a.jpg", (6,)), ("b, 2.jpg", (4,)), ("c/é.jpg", (2,))]


@pytest.mark.parametrize(
    ("option", "text", "width", "message"),
    [
        ("path_imglist", "7\t1\ta\n3\t1\tb\n", None, "no line for record 9"),
        ("path_imglist", "7\t1\t5\n", 2, "line 1, must hold an id, 2 label"),
        ("path_imglist", "7\t1\ta\n7;1;a\n", None, "line 2, must hold"),
        ("path_imglist", "7\t1\ta\n7\t2\ta\n", None, "other labels than an earlier line"),
        ("path_imglist", "7\tnan\ta\n3\tinf\tb\n9\t1\tc", None, "not class indices"),
        ("path_imglist", "", None, "no line that starts with a record's id"),
        ("path_imgidx", "0\t4\n", None, "at byte 4 of .*a.rec, where none starts"),
        ("path_imgidx", "0\n", None, "line 1, must hold an id and a byte offset"),
    ],
)
def test_a_bad_list_is_named(rec, tmp_path, option, text, width, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(EvalError, match=message):
        read(rec, label_width=width, **{option: tmp_path / "list"})


def test_every_cut_inside_a_record_names_the_file_and_the_offset(tmp_path):
    file = tmp_path / "a.rec"
    offsets = write_recordio(file, RECORDS)
    content = file.read_bytes()
    for length in set(range(len(content))) - set(offsets):
        file.write_bytes(content[:length])
        with pytest.raises(
            EvalError, match=f"a.rec is cut or corrupt at byte {max(o for o in offsets if o < length)}:"
        ):
            read(file)


def test_memory_follows_neither_a_length_field_nor_the_file(tmp_path):
    write_recordio(tmp_path / "large.rec", [(n, 0, bytes(100_000)) for n in range(100)])
    tracemalloc.start()
    try:
        assert sum(map(len, open_source(str(tmp_path / "large.rec"), SourceOptions()).read(range(100)))) == 10**7
        for length, message in ((2**29 - 1, "past the limit of 256 MB"), (2**27, "are left")):
            (tmp_path / "liar.rec").write_bytes(REC_MAGIC + struct.pack("<I", length) + bytes(5000))
            with pytest.raises(EvalError, match=message):
                read(tmp_path / "liar.rec")
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.integers(0, 140), st.integers(0, 8), st.binary(max_size=8))
def test_an_altered_file_gives_records_or_our_error(tmp_path_factory, at, removed, inserted):
    file = tmp_path_factory.getbasetemp() / "altered.rec"
    write_recordio(file, RECORDS)
    content = file.read_bytes()
    for altered in (content[:at] + inserted + content[at + skip :] for skip in (removed, len(inserted))):
        file.write_bytes(altered)
        try:
            assert 0 < len(read(file)) <= len(RECORDS)
        except EvalError as error:
            assert "altered.rec" in str(error)
