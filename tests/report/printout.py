"""What a printed report must look like in any browser."""

import re
import shutil
import subprocess

import pytest

from tests.report.runs import build, judged

NEEDS_PDFTOTEXT = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext on the PATH")


def many_classes():
    return judged(build([(130, 10)], images=3000, classes=1000))[0]


def check_printout(report, pdf):
    """It has the classes that changed and no others, their column titles on every sheet, and what is folded away."""
    text = subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=pdf).decode()
    sheets = {sheet: re.findall(r"^ *class +(\d+) +\d+ +[\d.]+%", sheet, re.MULTILINE) for sheet in text.split("\f")}
    printed = sorted(int(row) for rows in sheets.values() for row in rows)
    assert printed == sorted(each.label for each in report.candidates[0].changes.classes)
    titled = [bool(re.search(r"Class +Images +Recall", sheet)) for sheet, rows in sheets.items() if rows]
    assert titled == [True] * max(2, len(titled))
    assert "SHA-256" in text
