import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olive_image_eval.text import points, printable, quantity, shorten


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b[31m\r\nb\x9b", r"a\x1b[31m\r\nb\x9b"),
        ("\u202egpj.exe", r"\u202egpj.exe"),
        ("caf\udce9.jpg", r"caf\udce9.jpg"),
        ("  ::error::x", r"  \x3a:error::x"),
        ("see ##vso[task.complete] and ##[error]", r"see \x23#vso[task.complete] and \x23#[error]"),
    ],
)
def test_what_a_terminal_or_a_ci_log_would_obey_is_spelled_out(text, shown):
    assert printable(text) == shown


@pytest.mark.parametrize("text", [r"C:\photos\Ünï [1].jpg", "猫 #1", "onnx::Conv_12", "می\u200cرقصم", "no\u00a0break"])
def test_ordinary_names_are_left_alone(text):
    assert printable(text) == text


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters() | st.sampled_from(":#[ \n\ud800")))
def test_any_text_becomes_one_encodable_line(text):
    shown = printable(text)
    assert not {unicodedata.category(char) for char in shown} & {"Cc", "Cs", "Zl", "Zp"}
    assert not shown.lstrip().startswith("::")
    assert "##[" not in shown
    assert printable(shown) == shown


def test_numbers():
    assert [quantity(value) for value in (0.0123, 0.5, 1.234, 46.75, 12345.6)] == [
        "0.0123",
        "0.500",
        "1.23",
        "46.8",
        "12,346",
    ]
    assert points(-1e-9) == "0.00"


def test_shortening_keeps_both_ends():
    assert shorten("models/a-very-long-name-int8.onnx", 21) == "models/a-...int8.onnx"
