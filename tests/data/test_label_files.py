import pytest

from olive_image_eval.data.labels.files import read_class_names, read_label_map, read_real_labels
from olive_image_eval.errors import EvalError


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return str(tmp_path / "file")

    return save


@pytest.mark.parametrize(
    "text",
    [
        "dog\ncat, house\n",
        '\ufeffdog;\r\n;\r\n"cat, house";\r\n\r\n',
        "1 cat, house\n0 dog\n",
        "0:dog\n1:cat, house\n",
        'index,name\n0,dog\n1,"cat, house"\n',
        '["dog", "cat, house"]',
        "{0: 'dog',\r\n 1: 'cat, house'}",
        "# mine\nnames = {1: 'cat, house', 0: \"dog\",}\n",
        "['dog', 'cat, house']",
        '{"1": "cat, house", "0": "dog"}',
        '{"cat, house": 1, "dog": 0}',
        '{"model_type": "vit", "id2label": {"0": "dog", "1": "cat, house"}, "label2id": {}}',
    ],
)
def test_forms_of_class_names(saved, text):
    assert read_class_names(saved(text)) == ["dog", "cat, house"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n01440764 tench, Tinca tinca\n", ["n01440764 tench, Tinca tinca"]),
        ('{"0": ["n01440764", "tench"]}', ["n01440764 tench"]),
        ("30 limit\n50 limit", ["30 limit", "50 limit"]),
        ("0\n1\n10\n2", ["0", "1", "10", "2"]),
    ],
)
def test_names_that_hold_numbers(saved, text, expected):
    assert read_class_names(saved(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"1": "guinea pig", "2": 0}',
        '{"01": "guinea pig", "2": "0"}',
        "1,guinea pig\n2,0\n",
        "\ufeffMy map\r\nfrom;to\r\n1;guinea pig\r\n;\r\n2;0\r\n",
        "1\tguinea pig\n2\t0",
        "{1: 'guinea pig', 2: 0}",
        "1,guinea pig,a rodent\n2,0,\n",
        "from,to,note\n1,guinea pig\n2,0,checked\n",
        ",from,to\n0,1,guinea pig\n1,2,0\n",
        "folder,images,class\n1,500,guinea pig\n2,20,0\n",
        '1 "guinea pig"\n2   0',
    ],
)
def test_forms_of_a_map(saved, text):
    assert read_label_map(saved(text)).items() >= {"1": "guinea pig", "2": 0}.items()


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_class_names, "", "names no classes"),
        (read_class_names, '{"1": "a", "2": "b"}', "has no class 0"),
        (read_class_names, "1 a\n2 b", "has no class 0"),
        (read_class_names, "0 a\n1 b\nc", "'c'"),
        (read_class_names, '{"0": "a", "0": "b"}', "gives '0' twice"),
        (read_class_names, '{"model_type": "vit"}', "holds no class names"),
        (read_class_names, '["a", "b",', "not valid JSON"),
        (read_class_names, "{0: 'a', 0: 'b'}", "gives '0' twice"),
        (read_class_names, "{0: __import__('os').getcwd()}", "nor a Python dict"),
        (read_class_names, "a.jpg 0\nb.jpg 1", "Give that list to --data"),
        (read_label_map, "a,50,0\nb,70,1", "both hold numbers"),
        (read_label_map, "", "maps no labels"),
        (read_label_map, '["a"]', "must hold an object"),
        (read_label_map, "a,1\nb,tench, Tinca tinca", "line 2 of"),
        (read_label_map, "a,1\nb,2\nc,\n", "line 3 of"),
        (read_label_map, "a,1\na,2", "gives 'a' twice"),
        (read_label_map, '{"a": 1, "a": 2}', "gives 'a' twice"),
        (read_real_labels, "[1, 2]", "a list of classes"),
        (read_real_labels, "[[1000]]", "0 to 999"),
    ],
)
def test_faults_are_named(saved, read, text, message):
    with pytest.raises(EvalError, match=message):
        read(saved(text))


def test_unreadable_files_name_the_option_and_the_cure(saved, tmp_path):
    with pytest.raises(EvalError, match=r"--labels: .* Save it as UTF-8"):
        read_class_names(saved("cat", "utf-16"))
    with pytest.raises(EvalError, match="--label-map: Cannot read"):
        read_label_map(str(tmp_path / "absent"))
