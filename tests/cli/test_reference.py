import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from olive_image_eval.cli.main import app
from olive_image_eval.cli.reference import PAGES
from olive_image_eval.options.base import flag
from olive_image_eval.options.run import CompareOptions


def flags_in_help(command, asking):
    result = CliRunner().invoke(app, [command, asking], env={"COLUMNS": "200", "NO_COLOR": "1"})
    assert result.exit_code == 0
    return set(re.findall(r"^[│|][ *]+(--[\w-]+)", re.sub(r"\x1b\[[0-9;]*m", "", result.stdout), re.MULTILINE))


@pytest.mark.parametrize("command", ["init", "compare", "tune"])
def test_help_shows_only_the_common_flags(command):
    shown = flags_in_help(command, "--help")
    assert {"--data", "--max-drop", "--preprocess"} <= shown
    assert len(shown) <= 16


def test_help_all_shows_every_flag():
    assert flags_in_help("compare", "--help-all") >= set(map(flag, CompareOptions.model_fields))


@pytest.mark.heavy
@pytest.mark.parametrize("page", PAGES)
def test_the_reference_is_current(page, tmp_path):
    subprocess.run([sys.executable, "-m", "olive_image_eval.cli.reference", tmp_path], check=True)
    docs = Path(__file__).parents[2] / "docs"
    assert (docs / page).read_bytes() == (tmp_path / page).read_bytes(), "run `make reference`"
