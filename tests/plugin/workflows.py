"""Workflows for the plugin's tests, and the ways to run them in this process."""

import json
import sys
from pathlib import Path

from olive.cli.launcher import get_cli_parser
from typer.testing import CliRunner

from olive_image_eval.cli.main import app
from olive_image_eval.plugin.olive_command import run_olive_command
from olive_image_eval.workflow.draft import write_files
from olive_image_eval.workflow.template import draft_workflow

REPORT, PUBLISHED = Path("output/report"), Path("output/model.onnx")
RUINED = {"min_real_range": 5000.0}
HALVE = {"type": "OnnxFloatToFloat16", "keep_io_types": True}
LABEL = {"type": "AddOliveMetadata", "graph_name": "digits"}
ACCURACY = {"name": "accuracy", "type": "accuracy", "sub_types": [{"name": "accuracy_score", "priority": 1}]}
SIZE = {"name": "size", "type": "size_on_disk", "sub_types": [{"name": "bytes", "priority": 2}]}


def initialised(model="demo", data=None, **options):
    write_files(draft_workflow(model, data, "cpu", Path(), options, rehearses=False).files, Path())
    workflow = json.loads(Path("workflow.json").read_text())
    workflow["evaluators"]["gate"].update(no_latency=True, max_drop="5%")
    return workflow


def saved(workflow, encoding="utf-8"):
    Path("ci.json").write_text(json.dumps(workflow, indent=1), encoding=encoding, newline="\r\n")
    return "ci.json"


def olive_run(workflow, *flags):
    """Return the exit code of plain `olive run`, from the point at which the plugin has taken it over."""
    return run_olive_command(get_cli_parser().parse_args(["run", "--config", saved(workflow), *flags]))


def our_run(workflow, encoding="utf-8"):
    """Return the exit code of `olive-image-eval run`."""
    result = CliRunner().invoke(app, ["run", "--config", saved(workflow, encoding)], catch_exceptions=False)
    sys.stderr.write(result.stderr)
    return result.exit_code


def crashing(workflow, statement="raise RuntimeError('out of memory')"):
    """Return a copy of the workflow whose calibration runs the statement as long as the file `broken` exists."""
    Path("broken").touch()
    Path("crash.py").write_text(
        "import os, sys\n"
        "from olive.data.registry import Registry\n"
        "from olive.exception import OlivePassError\n"
        "from olive_image_eval.plugin import image_dataloader\n"
        "@Registry.register_dataloader()\n"
        "def crashing_loader(dataset):\n"
        f"    if os.path.exists('broken'): {statement}\n"
        "    return image_dataloader(dataset)\n"
    )
    copy = json.loads(json.dumps(workflow))
    script = str(Path("crash.py").absolute())
    copy["data_configs"][0].update(user_script=script, dataloader_config={"type": "crashing_loader"})
    return copy
