"""Broken pairs must never exit 0, and healthy pairs must."""

from importlib import import_module
from pathlib import Path

import pytest

from olive_image_eval import EvalError
from olive_image_eval.findings import DoubtError

FILES = sorted(Path(__file__).parent.glob("pairs_*.py"))
PAIRS = [pair for file in FILES for pair in import_module(f"tests.gate.{file.stem}").PAIRS]
BROKEN = [pair for pair in PAIRS if pair.verdict != "pass"]
HEALTHY = [pair for pair in PAIRS if pair.verdict == "pass"]


@pytest.mark.parametrize("pair", BROKEN, ids=lambda pair: pair.name)
def test_a_broken_pair_never_exits_0(pair, bench):
    try:
        report = pair.run(bench)
    except EvalError as error:
        doubts = [doubt.code for doubt in error.doubts] if isinstance(error, DoubtError) else []
        assert (pair.verdict, pair.because in doubts or pair.because in str(error)) == ("error", True), str(error)
        return
    assert (report.verdict, report.exit_code != 0) == (pair.verdict, True), report.summary
    checks = [check.name for model in report.gated() for check in model.checks if check.verdict == pair.verdict]
    doubts = [finding.code for finding in report.findings if finding.severity == "error"]
    is_doubted = pair.verdict == "error" and (pair.because in doubts or pair.because in report.summary)
    assert pair.because in checks or is_doubted, report.summary


@pytest.mark.parametrize("pair", HEALTHY, ids=lambda pair: pair.name)
def test_a_healthy_pair_exits_0(pair, bench):
    report = pair.run(bench)
    assert (report.verdict, report.exit_code) == ("pass", 0), [report.summary, *report.gated()[-1].checks]
