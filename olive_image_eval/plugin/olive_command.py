"""Hands a workflow that was started with `olive run` to our launcher.

Olive imports a workflow's `user_script`, and with it this package, while it validates the workflow. No pass has run by
then and no file is written, so the launcher can start the workflow afresh.
"""

import signal
import sys
import traceback
from argparse import Namespace
from pathlib import Path

from olive.cli.base import get_input_model_config
from olive.cli.launcher import get_cli_parser
from olive.cli.run import WorkflowRunCommand
from olive.common.config_utils import load_config_file

import olive_image_eval
from olive_image_eval.api.console import announce_error
from olive_image_eval.errors import EvalError
from olive_image_eval.plugin.launcher import launch
from olive_image_eval.plugin.olive_internals import is_launched
from olive_image_eval.workflow.file import asks_for_gate, read_workflow, set_engine_setting, withdrawing_on_error


class _HandOver(BaseException):
    """Ends Olive's own run of the workflow. Neither Olive nor a user's `except Exception` catches it."""


def take_over_olive_run() -> None:
    """If this process is `olive run` on a workflow with our evaluator, run the workflow with the launcher and exit.

    The launcher cannot run right here, in the middle of an import: the user's modules that led to it are only half
    executed, and would stay so. An exception unwinds those imports, and Python then calls the hook.
    """
    arguments = None if is_launched() else olive_run_arguments()
    if arguments is None or arguments.list_required_packages:
        return
    if not asks_for_gate(load_config_file(arguments.run_config)):
        return
    plugin = sys.modules["olive_image_eval.plugin"]

    def run_and_exit(*_: object) -> None:
        # Python forgets a package whose import raised, although this one had reached its last line.
        sys.modules[plugin.__name__] = vars(olive_image_eval)["plugin"] = plugin
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        try:
            sys.exit(run_olive_command(arguments))
        except (Exception, KeyboardInterrupt) as error:  # Python would report it as a fault of the hook.
            traceback.print_exc()
            sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)

    sys.excepthook = run_and_exit
    raise _HandOver


def olive_run_arguments() -> Namespace | None:
    """Return the command line as Olive parses it, or None if this process is not Olive's `run` command."""
    module = getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "")
    if Path(sys.argv[0]).stem.lower() != "olive" and not module.startswith("olive."):
        return None
    implied_command = ["run"] if module == "olive.workflows.run.__main__" else []
    arguments: Namespace = get_cli_parser().parse_known_args([*implied_command, *sys.argv[1:]])[0]
    return arguments if getattr(arguments, "func", None) is WorkflowRunCommand else None


def run_olive_command(arguments: Namespace) -> int:
    """Run the workflow with the changes that the flags of `olive run` ask for, and return the exit code."""
    file = Path(arguments.run_config)
    try:
        with withdrawing_on_error(file, arguments.output_path):
            workflow = read_workflow(file)
            if arguments.test:
                raise EvalError("--test replaces the model with a random one, which cannot be judged. Leave it out.")
        workflow["input_model"] = get_input_model_config(arguments, required=False) or workflow["input_model"]
        for name, value in (("output_dir", arguments.output_path), ("log_severity_level", arguments.log_level)):
            if value is not None:
                set_engine_setting(workflow, name, value)
        return launch(workflow, file, arguments.package_config).exit_code
    except EvalError as error:
        return announce_error(error)
