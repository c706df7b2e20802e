import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

from olive_image_eval.data.labels import resolve_labels
from olive_image_eval.data.selection import select
from olive_image_eval.options.data import LabelOptions, SelectionOptions
from tests.data.samples import Labelled, contents, dataset, labels, opened, refusal, write_files, write_tar


def test_the_shared_photos_are_the_same_in_every_format(shared, tmp_path):
    root = shared / "imagenet-sample/test"
    paths = sorted(root.glob("*/*"))
    names = [path.relative_to(root).as_posix() for path in paths]
    images, synsets = [path.read_bytes() for path in paths], [path.parent.name for path in paths]
    table = dataset(names, list(range(500)), synsets, images)
    table.to_parquet(tmp_path / "photos.parquet")
    (tmp_path / "photos.csv").write_text("".join(f"{path},{path.parent.name}\n" for path in paths))
    members = [
        member
        for row, (name, image) in enumerate(zip(names, images, strict=True))
        for member in ((name, image), (name.replace(".JPEG", ".cls"), b"%d" % (2 * row)))
    ]
    tar = write_tar(tmp_path / "photos.tar", members)

    samples = set()
    for data in root, tmp_path / "photos.parquet", table, table.to_iterable_dataset(), tar, tmp_path / "photos.csv":
        source = opened(data)
        space = resolve_labels(source, LabelOptions(), num_outputs=1000, model_class_names=None)
        assert [entry.id for entry in source.entries] == names
        assert [space.labels_of(entry) for entry in source.entries] == [(2 * row,) for row in range(500)]
        assert contents(source) == images
        assert source.findings + space.findings == []
        samples.add(tuple(select(source, SelectionOptions(max_samples=50, reserve=20))))
    assert len(samples) == 1


def test_recordio_and_sequencefiles_are_recognised(shared):
    rec = shared / "formats/mxnet/basic.rec"
    assert len(opened(f"{rec};{rec.with_name('multipart.rec')}").entries) > len(opened(rec).entries) > 0
    folder = shared / "formats/bigdl/unnamed"
    assert labels(opened(folder)) == labels(opened(next(folder.glob("*.seq"))))
    assert "has no splits" in refusal(rec, split="val")


def test_a_source_is_returned_as_it_is():
    source = Labelled([0])
    assert opened(source) is source


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("fotos", "Did you mean 'photos'? For the Hub dataset, write hf://datasets/fotos."),
        ("photos/tset", "Did you mean 'test'?"),
        ("./absent", "there is no file or folder"),
        ("absent.parquet", "there is no file or folder"),
        ("a/b/c", "there is no file or folder"),
        (Path("absent"), "there is no file or folder"),
        ("photos/*.tar", "matches no images, Parquet files or tars"),
        ("sheet.xls", "a list (.csv, .txt, .json, .xlsx)"),
        ("", "--data is empty"),
        (["a.jpg"], "The data is a list"),
    ],
)
def test_what_cannot_be_opened(tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(write_files(tmp_path, "photos/test/a.jpg", "sheet.xls"))
    monkeypatch.setitem(
        sys.modules, "olive_image_eval.data.readers.huggingface.hub", None
    )  # None of these may ask the Hub.
    assert message in refusal(data)


@pytest.mark.parametrize(
    "option",
    [{"revision": "v1"}, {"config_name": "x"}, {"label_column": "x"}, {"label_width": 2}, {"path_imglist": "x"}],
)
def test_an_option_that_cannot_be_honoured_is_an_error(tmp_path, option):
    flag = "--" + next(iter(option)).replace("_", "-")
    assert f"{flag} does not apply to a folder of images" in refusal(write_files(tmp_path, "a.jpg"), **option)


def test_local_sources_import_nothing_heavy(tmp_path):
    (write_files(tmp_path / "images", "cat/a.jpg") / "list.csv").write_text("cat/a.jpg,0")
    write_tar(tmp_path / "x.tar", {"a.jpg": b"a"})
    dataset(["a.jpg"], [0], ["cat"]).to_parquet(tmp_path / "x.parquet")
    dataset(["a.jpg"], [0], ["cat"]).save_to_disk(tmp_path / "saved")
    script = """
import sys
from olive_image_eval.data import labels, open, selection
from olive_image_eval.options.data import SourceOptions
for name in "images", "images/list.csv", "x.tar", "x.parquet", "saved":
    assert list(open.open_source(f"{sys.argv[1]}/{name}", SourceOptions()).read([0]))
    assert not {"datasets", "pandas", "torch"} & set(sys.modules), name
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2]).returncode == 0


def test_no_module_imports_itself_through_others():
    """Imports inside functions count too."""
    graph = grimp.build_graph("olive_image_eval", cache_dir=None)
    modules = graph.find_descendants("olive_image_eval.data") | graph.find_descendants("olive_image_eval.preprocess")
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    assert set(TopologicalSorter(imports).static_order()) == modules
