import hashlib
import json
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olive_image_eval.data.open import open_source
from olive_image_eval.data.readers.sequencefile.bigdl import holds_sequencefiles
from olive_image_eval.data.source import MAX_IMAGE_BYTES
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions
from tests.data.containers import sequencefile_header, sequencefile_record, text, write_sequencefile
from tests.data.samples import found
from tests.preprocess.pictures import noise

MODES = ["none", "record", "block"]
RECORDS = [(f"{n}.png", n + 1, noise(2 + n, 7, seed=n)) for n in range(7)]


def read(path, **options):
    source = open_source(path, SourceOptions(**options))
    return list(zip(source.entries, source.read(range(len(source.entries))), strict=True))


def test_files_that_bigdl_and_hadoop_wrote(shared):
    folder = shared / "formats" / "bigdl"
    for name, file in json.loads((folder / "expected.json").read_text(encoding="utf-8"))["files"].items():
        if not file["records"]:
            with pytest.raises(EvalError, match="holds no records"):
                read(folder / name)
            continue
        for (entry, image), record in zip(read(folder / name), file["records"], strict=True):
            assert entry.labels == ((record["label"] - 1,) if record["label"] else ())
            assert record["name"] in (entry.id, None)
            assert image.shape == (record["height"], record["width"], 3)
            assert hashlib.sha256(image[..., ::-1].tobytes()).hexdigest() == record["bgr_sha256"]
    assert len(read(folder / "named")) == 12


@pytest.mark.parametrize("mode", MODES)
def test_any_order_in_every_mode(tmp_path, mode):
    write_sequencefile(tmp_path / "a.seq", RECORDS[:5], mode)
    write_sequencefile(tmp_path / "part-00001", RECORDS[5:], mode)
    for litter in ("_SUCCESS", ".a.seq.crc", "Thumbs.db"):
        (tmp_path / litter).write_bytes(b"litter")
    source, order = open_source(tmp_path, SourceOptions()), [4, 0, 6, 1, 1, 3, 5, 2]
    assert [(entry.id, entry.labels) for entry in source.entries] == [(f"{n}.png", (n,)) for n in range(7)]
    assert all(np.array_equal(image, RECORDS[n][2]) for n, image in zip(order, source.read(order), strict=True))
    assert holds_sequencefiles(tmp_path)
    assert holds_sequencefiles(tmp_path / "part-00001")
    assert not holds_sequencefiles(tmp_path / "Thumbs.db")


def test_no_label_is_dropped_in_silence(tmp_path):
    write_sequencefile(tmp_path / "a.seq", [(None, label, noise(1, 1)) for label in (1001, 0)])
    source = open_source(tmp_path, SourceOptions())
    assert [(entry.id, entry.labels) for entry in source.entries] == [("a.seq:0", (1000,)), ("a.seq:1", ())]
    assert found(source) == ["labels_may_count_from_zero"]


def test_splits_are_not_mixed_and_other_files_are_named(tmp_path):
    for split, records in {"train": RECORDS, "val": RECORDS[:2]}.items():
        (tmp_path / split).mkdir()
        write_sequencefile(tmp_path / split / "imagenet-seq-0_0.seq", records)
    assert holds_sequencefiles(tmp_path)
    assert len(read(tmp_path, split="val")) == 2
    with pytest.raises(EvalError, match="--split"):
        read(tmp_path)
    (tmp_path / "val" / "notes.txt").write_text("hello")
    with pytest.raises(EvalError, match=r"notes.txt .* does not start as"):
        read(tmp_path / "val")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (b"cat", b"", "the key b'cat' is neither"),
        (b"1", struct.pack(">ii", 50_000, 50_000) + bytes(3), "50000x50000 cannot have 3 bytes"),
        (b"1", struct.pack(">ii", -1, -1) + bytes(3), "-1x-1 cannot have"),
    ],
)
def test_a_record_that_is_not_bigdls(tmp_path, key, value, message):
    header = sequencefile_header("none")
    (tmp_path / "a.seq").write_bytes(header + sequencefile_record(text(key), text(value)))
    with pytest.raises(EvalError, match=f"a.seq is cut or corrupt at byte {len(header)}: .*{message}"):
        read(tmp_path)


def test_another_codec_is_named(tmp_path):
    (tmp_path / "a.seq").write_bytes(sequencefile_header("block").replace(b"DefaultCodec", b"SnappyCodec2"))
    with pytest.raises(EvalError, match="SnappyCodec"):
        read(tmp_path)


@pytest.mark.parametrize("mode", MODES)
def test_a_cut_file_is_refused_before_any_image_is_read(tmp_path, mode):
    file = tmp_path / "a.seq"
    write_sequencefile(file, RECORDS, mode)
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(EvalError, match=r"a.seq is cut or corrupt at byte \d+"):
        open_source(file, SourceOptions())


def test_inflating_stops_at_the_limit(tmp_path):
    deflater = zlib.compressobj(1)
    bomb = b"".join(deflater.compress(bytes(2**24)) for _ in range(22)) + deflater.flush()
    (tmp_path / "a.seq").write_bytes(sequencefile_header("record") + sequencefile_record(text(b"1"), bomb))
    tracemalloc.start()
    try:
        with pytest.raises(EvalError, match="past the limit of 256 MB"):
            read(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 1.2 * MAX_IMAGE_BYTES
    finally:
        tracemalloc.stop()


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sampled_from(MODES), st.integers(0, 700), st.binary(max_size=4))
def test_a_cut_or_altered_file_gives_records_or_our_error(tmp_path_factory, mode, at, patch):
    file = tmp_path_factory.getbasetemp() / "altered.seq"
    write_sequencefile(file, RECORDS[:4], mode)
    content = file.read_bytes()
    file.write_bytes(content[:at] + patch + content[at + len(patch) :] if patch else content[:at])
    try:
        assert 0 < len(read(file)) <= 4
    except EvalError as error:
        assert "altered.seq" in str(error)
