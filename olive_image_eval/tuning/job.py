"""What `tune` works from: the workflow that `init` would write, and the images and options that it names."""

from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from olive_image_eval.diagnose.graph_needs import Passes
from olive_image_eval.engine.images import Images, split_images
from olive_image_eval.gate.preconditions import TIMING_LIMITS, refuse
from olive_image_eval.options.diagnose import ExplainOptions
from olive_image_eval.options.init import InitOptions
from olive_image_eval.options.run import CacheOptions
from olive_image_eval.options.tune import TuneOptions, TuningOptions
from olive_image_eval.runners.onnx.providers import candidate_target
from olive_image_eval.runners.onnx.session import installed
from olive_image_eval.tuning.settings import settings_for
from olive_image_eval.workflow.draft import Draft
from olive_image_eval.workflow.file import Workflow
from olive_image_eval.workflow.paths import relocated
from olive_image_eval.workflow.repair_inputs import calibration_of
from olive_image_eval.workflow.targets import TARGETS
from olive_image_eval.workflow.template import draft_workflow

TRIALS_FOLDER = "trials"
_CONVERT = "convert"


@dataclass(frozen=True)
class Job:
    """All that stays the same during one run of `tune`."""

    folder: Path
    draft: Draft
    settings: dict[str, Passes]
    data: str
    options: ExplainOptions
    """The options of the workflow's gate, with paths that count from the current folder."""
    judged: Images
    calibration: Images
    """No picture is in both."""

    @property
    def conversion(self) -> Passes:
        """The pass that exports a PyTorch model. It is empty for an ONNX input."""
        return {name: each for name, each in self.draft.workflow["passes"].items() if name == _CONVERT}

    def with_passes(self, passes: Passes) -> Workflow:
        """Return the workflow with these passes in the place of its own."""
        return {**self.draft.workflow, "passes": passes}


def plan_job(model: str, data: str | None, target: str, folder: Path, given: dict[str, Any]) -> Job:
    """Draft the workflow, check that the target's provider is installed, and split the images."""
    options = TuneOptions.parse(given)
    refuse(options, TIMING_LIMITS if options.no_latency else (), "--no-latency is set")
    of_init = {name: value for name, value in given.items() if name in InitOptions.model_fields and name != "pick"}
    # The search begins by scoring the float model, which finds all that a rehearsal would.
    draft = draft_workflow(model, data, target, folder, of_init, always_calibrate=True, rehearses=False)
    workflow, hardware = draft.workflow, TARGETS[target.lower()]
    not_for_the_gate = {*InitOptions.model_fields, *TuningOptions.model_fields, *CacheOptions.model_fields}
    running = options.model_dump(mode="json", exclude=not_for_the_gate, exclude_unset=True)
    gate = workflow["evaluators"][workflow["evaluator"]]
    gate |= relocated(running, folder)

    here = {"provider": hardware.provider, "device": hardware.device, **_seen_from_here(gate, folder)}
    source = here.pop("data")
    del here["type"], here["user_script"]
    # Without any cache the reference would be scored again beside each trial.
    own_cache = {"cache_dir": str(folder / TRIALS_FOLDER / "cache"), "no_cache": False} if options.no_cache else {}
    parsed = ExplainOptions.parse(here | options.model_dump(include=set(CacheOptions.model_fields)) | own_cache)
    installed(candidate_target(parsed))
    (config,) = workflow["data_configs"]
    sections = {name: _seen_from_here(each, folder) for name, each in config.items() if isinstance(each, dict)}
    calibration = calibration_of(workflow, sections)
    judged = split_images(source, parsed, calibration=calibration).verdict
    fixed = {name: each for name, each in workflow["passes"].items() if name != _CONVERT}
    settings = settings_for(target.lower(), fixed, draft.needs)
    return Job(folder.absolute(), draft, settings, source, parsed, judged, calibration)


def _seen_from_here(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    here = Path.cwd()
    with chdir(folder):
        return relocated(options, here)
