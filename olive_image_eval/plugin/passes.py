"""Runs a workflow's passes as Olive's engine would, but without its cache, and without swallowing their errors."""

import logging
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from olive.hardware import AcceleratorSpec
from olive.model import ONNXModelHandler
from olive.package_config import OlivePackageConfig
from olive.passes.olive_pass import create_pass_from_dict
from olive.workflows.run.config import RunConfig

from olive_image_eval.diagnose.preparation import silenced
from olive_image_eval.engine.images import Images
from olive_image_eval.errors import EvalError
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.plugin.olive_internals import environment
from olive_image_eval.plugin.pytorch_source import require_faithful_export
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.workflow.file import Workflow


def export(workflow: Workflow, folder: Path, out: Path, images: Images, options: MeasureOptions) -> Path:
    """Export the workflow's input model to ONNX, check the export on a few of the `images`, and return its path."""
    with _running_olive_quietly(folder):
        config = RunConfig.model_validate(deepcopy(workflow))
        source = config.input_model.create_model()
        path = _run(config, source, out)
    require_faithful_export(source, inspect_model(path), images, options)
    return path


def run_passes(workflow: Workflow, folder: Path, model: Path, out: Path) -> Path:
    """Run the workflow's passes on `model`, and return the result's path. Paths in it are relative to `folder`."""
    with _running_olive_quietly(folder):
        given = {**deepcopy(workflow), "input_model": {"type": "ONNXModel", "model_path": str(model)}}
        return _run(RunConfig.model_validate(given), ONNXModelHandler(model), out)


def _run(config: Any, model: Any, out: Path) -> Path:
    """Run each pass, with a folder of its name in `out` for its result, and return the last result's path."""
    (accelerator,) = config.engine.target.config.accelerators
    target = AcceleratorSpec(accelerator.device, accelerator.get_ep_strs()[0])
    known = OlivePackageConfig.load_default_config()
    for name, (each,) in config.passes.items():
        (out / name).mkdir(parents=True)
        kind = known.import_pass_module(each.type)
        step = create_pass_from_dict(kind, each.config, disable_search=True, accelerator_spec=target)
        model = step.run(model, str(out / name / "model.onnx"))
    return Path(model.model_path)


@contextmanager
def _running_olive_quietly(folder: Path) -> Iterator[None]:
    log = logging.getLogger("olive")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        # Olive leaves the variable set after a run, and our data components would take that run for the present one.
        with chdir(folder), silenced(), environment({"OLIVE_CACHE_DIR": None}):
            yield
    except EvalError:
        raise
    except Exception as error:  # Passes raise whatever their libraries do.
        cause = error.__cause__ or error
        raise EvalError(" ".join([f"Olive stopped: {type(cause).__name__}:", *str(cause).split()[:60]])) from error
    finally:
        log.setLevel(level)
