"""Masks as people save and name them give the figures of clean ones, or an error that names the file."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import ExifTags, Image

from olive_image_eval import EvalError, evaluate
from olive_image_eval.data.open import open_source
from olive_image_eval.options.data import SourceOptions
from tests.tasks.scenes import logits, scenes

MASKS = scenes(4)[:, :, :12]
NAMES = ["sky", "road", "car", "dot"]


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def palette(mask):
    picture = Image.fromarray(mask)
    picture.putpalette([200, 0, 0, 0, 0, 0, 9, 9, 9, 0, 90, 0])
    return picture


def save(folder, mask=Image.fromarray, name="{}.png", photo=Image.fromarray, tags=(1, 1), masks=MASKS):
    """The photos are their own masks, so that a model that reads them is perfect."""
    for serial, values in enumerate(masks):
        files = (f"images/{serial}a.png", photo(values)), (f"masks/{name.format(f'{serial}a')}", mask(values))
        for (path, picture), tag in zip(files, tags, strict=True):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            picture.save(folder / path, exif=exif(tag))


def scored(folder, data="images", classes=4, **options):
    def model(batch):
        return logits(batch[:, 0].round().astype(int), classes)

    given = {} if "mask_column" in options else {"masks": folder / "masks"}
    quick = {"preprocess": "decode(1, exif=True)|value_range(0, 255)", "no_latency": True, "group_by": "none"}
    report = evaluate(model, data=folder / data, labels=NAMES[:classes], **quick | given | options)
    return report.reference.miou, report.samples.labelled


def sideways(mask):
    return Image.fromarray(np.rot90(mask))


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        ({"mask": palette}, {}),
        ({"mask": lambda mask: Image.fromarray(mask).convert("RGBA")}, {}),
        ({"mask": lambda mask: Image.fromarray(mask.astype(np.uint16)), "name": "{}.tif"}, {}),
        ({"name": "sub/{}_MASK.PNG"}, {}),
        ({"name": "{}_gtFine_labelTrainIds.png"}, {}),
        ({"mask": lambda mask: Image.fromarray(np.where(mask == 1, 0, mask + 1))}, {"reduce_labels": True}),
        ({"mask": lambda mask: Image.fromarray(np.where(mask == 1, 11, mask))}, {"ignore_index": 11}),
        ({"mask": lambda mask: Image.fromarray(mask * 7)}, {"label_map": {"0": 0, "7": 255, "14": "Car", "21": 3}}),
        ({"photo": sideways, "tags": (6, 1)}, {}),
        ({"photo": sideways, "mask": sideways, "tags": (6, 6)}, {}),
        ({"tags": (3, 3)}, {"ignore_exif": True}),
        ({"tags": (3, 3)}, {"preprocess": "decode(1)|value_range(0, 255)"}),
    ],
)
def test_masks_in_every_form_give_the_same_figures(tmp_path, saved, options):
    save(tmp_path, **saved)
    assert scored(tmp_path, **options) == (1, 4)


@pytest.mark.parametrize("mask", [lambda mask: mask, lambda mask: mask * 255, lambda mask: mask > 0])
def test_black_and_white_masks(tmp_path, mask):
    save(tmp_path, lambda values: Image.fromarray(mask(values)), masks=(MASKS == 2).astype(np.uint8))
    report = evaluate(
        lambda batch: batch * 0.0,
        data=tmp_path / "images",
        masks=tmp_path / "masks",
        preprocess="decode(1)|value_range(0, 255)",
        no_latency=True,
    )
    assert report.reference.pixel_accuracy == pytest.approx((MASKS != 2).mean())


def test_masks_of_1_beside_masks_of_255_are_ambiguous(tmp_path):
    save(tmp_path, masks=(squares := (MASKS == 2).astype(np.uint8)))
    Image.fromarray(squares[2] * 255).save(tmp_path / "masks/2a.png")
    with pytest.raises(EvalError, match=r"2a\.png .* has only 0 and 255"):
        scored(tmp_path, classes=2)
    assert scored(tmp_path, classes=2, ignore_index=255) == (1, 4)
    assert scored(tmp_path, classes=2, label_map={"0": 0, "1": 1, "255": 1}) == (1, 4)


@pytest.mark.parametrize(
    ("saved", "words", "cure"),
    [
        (
            {"mask": lambda mask: Image.fromarray(mask[::2, ::2])},
            "has 6x8 pixels, but the picture 0a.png has 12x16",
            {},
        ),
        ({"mask": lambda mask: Image.fromarray(mask + 1)}, "has the value 4", {"reduce_labels": True}),
        ({"mask": lambda mask: palette(mask).convert("RGB")}, "it holds colours", {}),
        ({"name": "{}.jpg"}, "it is a JPEG", {}),
        ({"tags": (6, 1)}, "give --ignore-exif", {"ignore_exif": True}),
    ],
)
def test_a_mask_that_does_not_fit_names_its_file(tmp_path, saved, words, cure):
    save(tmp_path, **saved)
    with pytest.raises(EvalError, match=rf"The mask 0a\.\w+ in .*masks.*{words}"):
        scored(tmp_path)
    assert not cure or scored(tmp_path, **cure) == (1, 4)


def test_missing_and_damaged_masks(tmp_path):
    save(tmp_path, name="other{}.png")
    with pytest.raises(EvalError, match=r"No image .* has a mask"):
        scored(tmp_path)
    save(tmp_path)
    (tmp_path / "masks/1a.png").unlink()
    (tmp_path / "masks/2a.png").rename(tmp_path / "masks/2A.PNG")
    assert scored(tmp_path) == (1, 3)
    (tmp_path / "masks/3a.png").write_bytes((tmp_path / "masks/3a.png").read_bytes()[:-40])
    with pytest.raises(EvalError, match=r"The mask 3a\.png"):
        scored(tmp_path)


def paired(folder, images, masks, data="images", **options):
    for path in [*(folder / "images" / name for name in images), *(folder / "masks" / name for name in masks)]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    source = open_source(folder / data, SourceOptions(masks=folder / "masks", **options))
    return [entry.id for entry in source.masks.entries]


def test_masks_of_one_name_are_told_apart_by_their_folders(tmp_path):
    splits = ["train/1.jpg", "val/1.jpg", "val/2.jpg"], ["train/1.png", "train/2.png", "val/1.png"]
    assert paired(tmp_path / "a", *splits, split="val") == ["val/1.png", ""]
    assert paired(tmp_path / "a", *splits, data="images/val") == ["val/1.png", ""]
    assert paired(tmp_path / "b", ["x/1.jpg", "y/1.jpg", "z/1.jpg"], ["y/1.png"]) == ["", "y/1.png", ""]
    assert paired(tmp_path / "c", ["x/1.jpg", "y/1.jpg", "z/1.jpg"], ["y/1.png", "x/1.png"]) == [
        "x/1.png",
        "y/1.png",
        "",
    ]
    with pytest.raises(EvalError, match=r"could be the mask of both x/1\.jpg and y/1\.jpg"):
        paired(tmp_path / "d", ["x/1.jpg", "y/1.jpg"], ["1.png"])
    with pytest.raises(EvalError, match=r"Both 1\.bmp and 1\.png"):
        paired(tmp_path / "e", ["1.jpg"], ["1.png", "1.bmp"])


def test_a_column_of_masks(tmp_path):
    save(tmp_path)
    rows = [f"masks\\{at}a.png;images\\{at}a.png" for at in range(3)]
    (tmp_path / "list.csv").write_text("\n".join(["Mask;Image", *rows, ";images/3a.png"]))
    assert scored(tmp_path, "list.csv", mask_column="mask") == (1, 3)
    columns = {
        name: [{"bytes": (tmp_path / f"{folder}/{at}a.png").read_bytes(), "path": None} for at in range(4)]
        for name, folder in (("label", "masks"), ("pixel_values", "images"))
    }
    pq.write_table(pa.table(columns | {"split": ["train", "test", "test", "test"]}), tmp_path / "data.parquet")
    assert scored(tmp_path, "data.parquet", mask_column="label", split="test") == (1, 3)
    with pytest.raises(EvalError, match=r"--mask-column: .* has no column 'lable'"):
        scored(tmp_path, "data.parquet", mask_column="lable")
