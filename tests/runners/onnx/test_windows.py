"""What differs on Windows, as far as it can be staged on any system."""

import locale
import os

import pytest

from olive_image_eval import EvalError
from olive_image_eval.runners.onnx import stamps
from olive_image_eval.runners.onnx.messages import plain_reason
from olive_image_eval.runners.onnx.model_file import inspect_model
from tests.scripted import save_model

FAILED = "[ONNXRuntimeError] : 1 : FAIL : Load model from C:\\models\\int8.onnx failed:"
WHY = "Unsupported model IR version: 99 (at most 13) is given"


@pytest.mark.parametrize(
    "place",
    [
        "/onnxruntime_src/onnxruntime/core/graph/model.cc:181 onnxruntime::Model::Model(onnx::ModelProto&&, int) ",
        r"D:\a\_work\1\s\onnxruntime\core\graph\model.cc:181 onnxruntime::Model::Model ",
        r"D:\a\_work\1\s\onnxruntime\core/graph/model.h:46 onnxruntime::Load::<lambda_1>::operator () ",
        r"D:\a\_work\1\s\onnxruntime\core\cast.cc:9 onnxruntime::Cast<unsigned char,std::pair<int,int> >::Compute ",
        r"D:\a\dml\Author.cpp(2557)\onnxruntime_pybind11_state.pyd!00007FF8: (caller: 00007FF9) Exception(3) tid(4a0) ",
    ],
)
def test_the_place_in_the_source_is_left_out_and_the_reason_is_whole(place):
    assert plain_reason(RuntimeError(FAILED + place + WHY)) == f"Load model from C:\\models\\int8.onnx failed: {WHY}"


def test_wide_characters_and_the_systems_code_page_are_read(monkeypatch):
    assert plain_reason(RuntimeError(WHY.encode("utf-16-le").decode())) == WHY
    monkeypatch.setattr(locale, "getencoding", lambda: "cp932")
    with pytest.raises(UnicodeDecodeError) as raised:
        "80070057 パラメーターが違います".encode("cp932").decode()
    assert plain_reason(raised.value) == "80070057 パラメーターが違います"


def test_a_copy_that_keeps_size_and_date_is_noticed_without_a_time_of_change(tmp_path, monkeypatch):
    real_stamp = stamps._stamp
    monkeypatch.setattr(stamps, "_stamp", lambda file: (*real_stamp(file)[:-1], 0))
    monkeypatch.setattr(stamps, "_CTIME_SHOWS_WRITES", False)
    path = save_model(tmp_path / "model.onnx", 0)
    model, before = inspect_model(path), path.stat()
    model.require_unchanged()
    save_model(path, 1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    with pytest.raises(EvalError, match="changed during the run"):
        model.require_unchanged()
