import json

import pytest

from olive_image_eval.data.labels import imagenet, resolve_labels
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import LabelOptions
from tests.data.samples import Labelled

SYNSETS, LEMMAS = map(list, zip(*imagenet.classes(), strict=True))
SHORT = [lemmas.split(",")[0] for lemmas in LEMMAS]
DIGITS_AS_TEXT = sorted(map(str, range(12)))


def named(*names):
    return Labelled(range(len(names)), names)


def resolved(source, outputs=1000, model=None, **options):
    """The first label of each image, the codes of the findings, and the facts."""
    space = resolve_labels(source, LabelOptions(**options), num_outputs=outputs, model_class_names=model)
    assert len(space.facts.class_names) == space.facts.num_outputs
    return (
        [next(iter(space.labels_of(entry)), None) for entry in source.entries],
        [finding.code for finding in space.findings],
        space.facts,
    )


def refusal(*arguments, **options):
    with pytest.raises(EvalError) as error:
        resolved(*arguments, **options)
    return str(error.value)


@pytest.mark.slow
def test_the_table_agrees_with_torchvision():
    from torchvision.models import ResNet18_Weights

    assert sorted(set(SYNSETS)) == SYNSETS
    categories = ResNet18_Weights.IMAGENET1K_V1.meta["categories"]
    assert all(index in imagenet.candidates(name) for index, name in enumerate(categories))


@pytest.mark.parametrize("model", [None, LEMMAS, SHORT, SYNSETS, [f"LABEL_{n}" for n in range(1000)]])
@pytest.mark.parametrize(
    "names",
    [
        ["n01484850", "N01440764", "n03495258"],
        [
            "great white shark, white shark, man-eater, man-eating shark, Carcharodon carcharias",
            "TENCH, Tinca tinca",
            "harp",
        ],
        ["Great_White_Shark", "tench", "Harp"],
        ["n01484850-shark", "tinca tinca", "n03495258_harp"],
        ["2", "000", "594"],
    ],
)
def test_a_subset_maps_by_name_however_it_is_named(names, model):
    found, _, facts = resolved(named(*names), model=model)
    assert found == [2, 0, 594]
    assert (facts.mapping[names[0]], facts.class_names[2], facts.subset) == (2, "great white shark", None)


def test_subset_argmax_covers_the_declared_classes():
    assert resolved(Labelled([0], ["goldfish", "tench", "hen"]), 1001, subset_argmax=True)[2].subset == [1, 2, 9]
    assert "at least two classes" in refusal(Labelled([()]), subset_argmax=True)


@pytest.mark.parametrize("model", [None, LEMMAS, SHORT])
@pytest.mark.parametrize(
    ("name", "meant"), [("crane", (134, 517)), ("maillot", (638, 639)), ("Cardigan", (264, 474)), ("panda", (387, 388))]
)
def test_a_name_with_two_meanings_is_an_error_naming_them(name, meant, model):
    message = refusal(named("tench", name), model=model)
    assert all(f"{index} ({SYNSETS[index]}" in message for index in meant)
    assert resolved(named("tench", name), model=model, label_map={name: SYNSETS[meant[1]]})[0] == [0, meant[1]]


@pytest.mark.parametrize("model", [None, LEMMAS])
def test_a_full_list_in_canonical_order_maps_by_position(model):
    reworded = [*SHORT[:21], "kite (bird of prey)", *SHORT[22:836], "sunglasses", *SHORT[837:]]
    for names in LEMMAS, SHORT, reworded:
        assert resolved(named(*names), model=model)[0] == list(range(1000))
    assert "may mean" in refusal(named(*sorted(set(SHORT))), model=model)
    assert resolved(named(SYNSETS[1], SYNSETS[0], *SYNSETS[2:]), model=model)[0][:3] == [1, 0, 2]


def test_a_model_with_imagenet_classes_in_an_order_of_its_own():
    assert resolved(named("n01440764", "hen"), model=LEMMAS[::-1])[0] == [999, 991]
    assert resolved(named("n01440764", "n01443537"), 3, ["goldfish", "other", "Tench"])[0] == [2, 0]
    assert "Did you mean 'goldfish'?" in refusal(named("tench", "goldfsh"))


def test_own_classes_take_their_order_from_labels_then_the_model_then_the_data():
    pets = named("Cat", "guinea_pig")
    assert resolved(pets, 3, ["x", "y", "z"], labels=["guinea pig", "dog", "cat"])[:2] == ([2, 0], [])
    assert resolved(pets, 2, ["guinea pig", "cat"])[:2] == ([1, 0], [])
    found, warnings, facts = resolved(pets, 2, ["LABEL_0", "LABEL_1"])
    assert (found, facts.class_names) == ([0, 1], ["Cat", "guinea_pig"])
    assert "class_order_assumed" in warnings
    assert "2 classes ('Cat', 'guinea_pig') and the model 3 outputs" in refusal(pets, 3)
    assert "'Cat' is not in the model's id2label" in refusal(pets, 2, ["Katze", "guinea pig"])
    assert "--labels names 1 classes" in refusal(pets, 2, labels=["cat"])
    assert "class_names_not_used" in resolved(pets, 2, LEMMAS)[1]


def test_own_classes_that_are_imagenet_words():
    animals = named("lion", "tiger", "zebra")
    assert resolved(animals, 3)[0] == [0, 1, 2]
    assert resolved(animals, 1000)[0] == [291, 292, 340]
    assert resolved(named("crane", "stork"), 2, ["stork", "crane"])[0] == [1, 0]
    assert "'cat' is not in ImageNet's classes" in refusal(named("cat", "dog", "lion"))
    assert resolved(named("lion", *(f"product {n}" for n in range(999))))[0] == list(range(1000))


def test_names_that_differ_only_in_case():
    assert resolved(named("A", "a"), 2, ["a", "A"])[:2] == ([1, 0], [])
    assert resolved(named("Cat", "cat"), 2, ["dog", "cat"])[:2] == ([1, 1], [])


def test_other_names_for_one_class_are_a_doubt_until_they_are_mapped():
    assert resolved(named("jaguar", "Felis onca"))[:2] == ([290, 290], ["classes_merged"])
    assert resolved(named("jaguar", "Felis onca"), label_map={"Felis onca": "jaguar"})[:2] == ([290, 290], [])


def test_without_a_model():
    found, warnings, facts = resolved(named("n01443537", "n01484850"), None)
    assert (found, warnings, facts.num_outputs) == ([1, 2], [], 1000)
    found, warnings, _ = resolved(named("lion", "tiger"), None)
    assert found == [291, 292]
    assert "imagenet_names_assumed" in warnings
    found, _, facts = resolved(named("cat", "dog", "lion"), None)
    assert (found, facts.num_outputs) == ([0, 1, 2], 3)
    assert resolved(named("lion", "tiger"), None, labels=["tiger", "cat", "lion"])[0] == [2, 0]
    assert resolved(Labelled([0, 4]), None)[2].num_outputs == 5
    assert resolved(named("n01443537"), None, label_offset=1)[0] == [2]
    assert "'n00000001' is not in" in refusal(named("n01443537", "n00000001"), None)
    assert "may mean" in refusal(named("crane", "tench"), None)


def test_empty_class_folders():
    gap = Labelled([0, 2], ["ant-eater", "bear cub", "cat"])
    assert resolved(gap, 3)[0] == [0, 2]
    found, warnings, _ = resolved(gap, 2)
    assert found == [0, 1]
    assert "class_order_assumed" in warnings
    assert resolved(Labelled([1], ["New folder", "hen"]))[0] == [8]


@pytest.mark.parametrize("source", [named("tench", "goldfish"), Labelled([0, 1])])
def test_1001_outputs(source):
    for options in {}, {"labels": LEMMAS}:
        found, warnings, facts = resolved(source, 1001, **options)
        assert (found, facts.offset, facts.class_names[:2]) == ([1, 2], 1, ["background", "tench"])
        assert "background_class_assumed" in warnings
    assert resolved(source, 1001, label_offset=0)[:2] == ([0, 1], [])
    assert resolved(source, 1001, ["background", *LEMMAS])[0] == [1, 2]
    assert resolved(source, 1001, [*LEMMAS, "other"])[0] == [0, 1]


def test_an_offset_never_moves_a_class_off_its_name():
    assert "would move classes" in refusal(named("tench"), 1001, ["background", *LEMMAS], label_offset=1)
    assert "would move classes" in refusal(named("tench"), 1000, label_offset=1)
    assert resolved(named("background", *SHORT), 1001, ["background", *LEMMAS])[0] == list(range(1001))


@pytest.mark.parametrize("outputs", [1000, 1001, None])
def test_devkit_ids(outputs, tmp_path):
    devkit = Labelled([1, 1000])
    assert "ILSVRC devkit" in refusal(devkit, outputs)
    (tmp_path / "map_clsloc.txt").write_text("n02119789 1 kit_fox\nn03255030 1000 dumbbell\n")
    shift = outputs == 1001
    assert resolved(devkit, outputs, label_map=tmp_path / "map_clsloc.txt")[0] == [278 + shift, 543 + shift]
    assert "class_order_assumed" in resolved(Labelled([1, 490]), outputs)[1]


def test_numbers_that_count_from_one():
    for source in Labelled([1, 2, 3]), named("1", "2", "3"):
        assert "give --label-offset -1" in refusal(source, 3)
        assert resolved(source, 3, label_offset=-1)[0] == [0, 1, 2]
        assert resolved(source, 3, ["1", "2", "3"])[0] == [0, 1, 2]
    assert resolved(Labelled([1, 1000]), label_offset=-1)[2].class_names[0] == "tench"
    assert "none for the labels '0', shifted by -1" in refusal(Labelled([0, 1]), 3, label_offset=-1)
    assert "none for the labels '7'" in refusal(Labelled([0, 7]), 3)


def test_folders_named_by_numbers():
    folders = named(*DIGITS_AS_TEXT)
    found, warnings, _ = resolved(folders, 12)
    assert found == list(map(int, DIGITS_AS_TEXT))
    assert "class_order_assumed" in warnings
    assert resolved(folders, 12, labels=DIGITS_AS_TEXT)[:2] == (list(range(12)), [])
    assert "may be output indices or the names" in refusal(Labelled(range(12)), 12, DIGITS_AS_TEXT)


def test_numbers_that_may_count_a_subset_are_pointed_out():
    assert "class_order_assumed" in resolved(Labelled(range(100)))[1]
    assert resolved(Labelled(range(1000)))[1] == []


def test_a_label_map_leaves_no_number_to_chance():
    assert resolved(Labelled([5, 6, 7]), 2, ["cat", "dog"], label_map={"5": "Dog", "6": 0, "7": -1})[0] == [1, 0, None]
    assert "lacks the data's label 6" in refusal(Labelled([5, 6]), label_map={"5": 0})
    assert "Nothing names the model's classes" in refusal(named("cat"), 2, label_map={"cat": "feline"})
    assert "none of the data's labels" in refusal(named("tench", "hen"), label_map={"1": "hen"})


def test_unlabelled_and_several_labels():
    assert resolved(Labelled([(), ()]), 7)[2].origin == "the data has no labels"
    assert resolved(Labelled([(), 0]), 1001)[0] == [None, 1]
    assert resolved(Labelled([()]), 1001)[2].class_names[1] == "tench"
    source = Labelled([(1, 0, 2)], ["hen", "tench", "Tench"])
    space = resolve_labels(source, LabelOptions(), num_outputs=1000, model_class_names=None)
    assert space.labels_of(source.entries[0]) == (0, 8)


def test_real_labels_replace_the_datas_by_file_name(tmp_path):
    real = tmp_path / "real.json"
    real.write_text(json.dumps([[], [970, 795], [230]]))
    ids = ["n1/ILSVRC2012_val_00000002.JPEG", "ILSVRC2012_val_00000001_n01751748.JPEG"]
    source = Labelled([5, 5], ids=ids)
    space = resolve_labels(source, LabelOptions(real_labels=real), num_outputs=1001, model_class_names=None)
    assert [space.labels_of(entry) for entry in source.entries] == [(971, 796), ()]
    assert "ImageNet-ReaL" in space.facts.origin
    assert "nothing for the image 'photo.jpg'" in refusal(Labelled([0], ids=["photo.jpg"]), real_labels=real)
    assert "needs an ImageNet model" in refusal(source, 10, real_labels=real)
