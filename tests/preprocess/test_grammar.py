import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.grammar import parse, unparse
from olive_image_eval.preprocess.pipeline import pipeline
from olive_image_eval.preprocess.presets import PRESETS
from olive_image_eval.preprocess.registry import OPS
from tests.preprocess.pictures import encoded, noise

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=400)
VALID = [
    "decode|resize_small(25, method='bilinear')|central_crop((22, 20))|value_range(-1, 1)|keep('image')",
    "mxnet(data_shape=(3, 8, 8), resize=9, mean_r=1.5, rand_mirror=True)|onehot(5, key='label')|to_sample",
]


def test_spaces_empty_pieces_quoted_bars_and_windows_paths():
    calls = parse(""" decode || keep ( "a|b", "it's" ) |\n subtract_mean("C:\\new\\Users\\mean.txt") | """)
    assert [call.args for call in calls] == [(), ("a|b", "it's"), ("C:\\new\\Users\\mean.txt",)]
    assert [call.args for call in parse(unparse(calls))] == [call.args for call in calls]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("decode| resize_smal(8)", "resize_smal at character 9: there is no such op"),
        ("decode|resize_smal(8)", "Did you mean 'resize_small'?"),
        ("imagnet", "Did you mean 'imagenet'?"),
        ("resize(8, metod='area')", "unknown argument 'metod'. Did you mean 'method'?"),
        ("resize(8, method=area)", "Write 'area', with the quotes"),
        ("resize(8, antialias=true)", "Write True"),
        ("resize(8, 'cubic')", "Did you mean 'bicubic'?"),
        ("resize(8, antialias=False, backend='pillow')", "no choice of antialiasing"),
        ("resize(2*2)", "must be literals"),
        ("resize(0)", "size=0 does not fit"),
        ("resize(100000)", "less than or equal to 4096"),
        ("resize", "give the size once"),
        ("resize_small", "missing a required argument: 'smaller_size'"),
        ("resize(8", "cannot read 'resize(8'"),
        ("decode resize(8)", "with | between ops"),
        ("resize(size=1, size=2)", "only once"),
        ("standardize(0, [1, 0, 1])", "cannot divide by 0"),
        ("standardize([0, 0], [1, 1, 1])", "mean has 2 values and std has 3"),
        ("value_range(key=1)", "a key must be quoted text"),
        ("mirror(seed=1)", "only a random op takes a seed"),
        ("mxnet((3, 8, 8), rand_crop=True)", "unknown argument 'rand_crop'"),
        ("mxnet((3, 8, 8), dtype='float16')", "dtype='float16' does not fit"),
        ("resize(" + "(" * 3000 + ")", "cannot read"),
        ("mirror|" * 2000, "the limit is 10,000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_named_before_any_image_is_read(spec, message):
    with pytest.raises(EvalError, match=re.escape(message)):
        pipeline(spec)


def test_nothing_is_evaluated(tmp_path):
    marker = tmp_path / "marker"
    with pytest.raises(EvalError, match="literals"):
        pipeline(f"resize(open('{marker.as_posix()}', 'w'))")
    assert not marker.exists()


def is_accepted(spec):
    """Tell whether the string gives a sample. Any error but our own fails the test."""
    try:
        return "invalid" not in pipeline(spec)({"image": encoded(noise(30, 24)), "label": 1, "labels": [0, 1]})
    except EvalError:
        return False


@pytest.mark.filterwarnings("ignore")
def test_cut_and_altered_strings_work_or_are_refused():
    outcomes = Counter()
    patches = st.text("()[]{}|'\",=*-.\\\0\né #1ej", max_size=3)

    @SEEDED
    @given(st.sampled_from(VALID), st.integers(0, 100), st.integers(0, 100), patches)
    def alter(spec, start, length, patch):
        outcomes[is_accepted("keep('image', 'label')|" + spec[:start] + patch + spec[start + length :])] += 1

    alter()
    assert all(map(is_accepted, VALID))
    assert min(outcomes[True], outcomes[False]) >= 10


literals = st.recursive(
    st.sampled_from([None, True, -1, 0, 1, 3, 9, 0.5, 1e30, 10**30, "", "image", "label", "area", "batch", b"x"]),
    lambda items: st.lists(items, max_size=3),
    max_leaves=3,
)
calls = st.builds(
    lambda name, args: f"{name}({', '.join(map(repr, args))})",
    st.sampled_from([*OPS, *PRESETS]),
    st.lists(literals, max_size=3),
)


@pytest.mark.filterwarnings("ignore")
def test_any_op_with_any_arguments_works_or_is_refused():
    outcomes = Counter()

    @SEEDED
    @given(st.lists(calls, min_size=1, max_size=2))
    def apply(pieces):
        outcomes[is_accepted("|".join(["decode", *pieces]))] += 1

    apply()
    assert min(outcomes[True], outcomes[False]) >= 10
