"""Runs a workflow's passes as Olive's engine would, but without its cache, and without swallowing their errors."""

import logging
import os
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
from olive_image_eval.plugin.pytorch_source import require_faithful_export
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.workflow.file import Workflow


def export(workflow: Workflow, folder: Path, out: Path, images: Images, options: MeasureOptions) -> Path:
    """The float ONNX model that the workflow's passes make of its input, checked against that on a few `images`."""
    with _in_olive(folder):
        config = RunConfig.model_validate(deepcopy(workflow))
        source = config.input_model.create_model()
        path = _run(config, source, out)
    require_faithful_export(source, inspect_model(path), images, options)
    return path


def run_passes(workflow: Workflow, folder: Path, model: Path, out: Path) -> Path:
    """The passes start from `model`, whatever the workflow's input. Its paths count from `folder`."""
    with _in_olive(folder):
        given = {**deepcopy(workflow), "input_model": {"type": "ONNXModel", "model_path": str(model)}}
        return _run(RunConfig.model_validate(given), ONNXModelHandler(model), out)


def _run(config: Any, model: Any, out: Path) -> Path:
    """Each pass writes to a folder of its name in `out`."""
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
def _in_olive(folder: Path) -> Iterator[None]:
    log = logging.getLogger("olive")
    level = log.level
    log.setLevel(logging.CRITICAL)
    # Olive leaves this set after a run, and our data components would take that run's workflow for the present one.
    last_run = os.environ.pop("OLIVE_CACHE_DIR", None)
    try:
        with chdir(folder), silenced():
            yield
    except EvalError:
        raise
    except Exception as error:  # Passes raise whatever their libraries do.
        cause = error.__cause__ or error
        raise EvalError(" ".join([f"Olive stopped: {type(cause).__name__}:", *str(cause).split()[:60]])) from error
    finally:
        log.setLevel(level)
        if last_run is not None:
            os.environ["OLIVE_CACHE_DIR"] = last_run
