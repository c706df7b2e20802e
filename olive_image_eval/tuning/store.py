"""Makes the models of the trials with Olive, and keeps them for a later run."""

import hashlib
import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path

from olive_image_eval.api.metadata import metadata_to_publish
from olive_image_eval.diagnose.graph_needs import Passes
from olive_image_eval.errors import EvalError
from olive_image_eval.installs import needing
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.metadata import write_metadata
from olive_image_eval.runners.onnx.model_file import ModelFile, inspect_model
from olive_image_eval.tuning.job import TRIALS_FOLDER, Job

_MODEL = "model.onnx"
_UNFINISHED = ".unfinished"


class ModelStore:
    """The folder of the trials' models. Each lies under a hash of all that decides it, so none is made twice."""

    def __init__(self, job: Job) -> None:
        """Find the float `reference`. An input that is not ONNX is exported each time, as its weights may be new."""
        with needing("`tune`"):
            from olive_image_eval.plugin import passes
        self._job, self._run_passes, self._folder = job, passes.run_passes, job.folder / TRIALS_FOLDER
        if not job.conversion:
            self.reference = inspect_model((job.folder / job.draft.workflow["input_model"]["model_path"]).resolve())
            return
        path = passes.export(job.with_passes(job.conversion), job.folder, self._scratch(), job.judged, job.options)
        self.reference = self._keep(path, self._place("float", inspect_model(path).sha256))

    def model(self, name: str, passes: Passes) -> ModelFile:
        """Return the model that these passes make of the reference. Olive runs only if it is not stored yet."""
        job = self._job
        workflow, metadata = job.with_passes(passes), metadata_to_publish(job.judged, job.options, self.reference)
        decisive = [
            self.reference.sha256,
            metadata,
            {section: workflow[section] for section in ("passes", "systems", "data_configs")},
            [digest.hex() for digest in job.calibration.hashes.values()],
            job.calibration.preprocessing.facts.fingerprint,
            [version("olive-ai"), ort.__version__],
        ]
        place = self._place(name, hashlib.sha256(json.dumps(decisive).encode()).hexdigest())
        if (place / _MODEL).exists():
            return inspect_model(place / _MODEL)
        path = self._run_passes(workflow, job.folder, self.reference.path, self._scratch())
        if not path.is_relative_to(self._folder / _UNFINISHED) or len(inspect_model(path).files) > 1:
            raise EvalError("Olive wrote no model of one file. tune takes none that stays over 2 GB.")
        write_metadata(path, metadata)
        return self._keep(path, place)

    def _place(self, name: str, digest: str) -> Path:
        return self._folder / f"{re.sub(r'[^a-z0-9]+', '-', name)}-{digest[:12]}"

    def _scratch(self) -> Path:
        """Return the folder for a model in the making, after removing whatever a killed run left there."""
        shutil.rmtree(self._folder / _UNFINISHED, ignore_errors=True)
        return self._folder / _UNFINISHED

    def _keep(self, path: Path, place: Path) -> ModelFile:
        """Move a finished model to its place. Renaming is atomic, so a model that is found there is complete."""
        shutil.rmtree(place, ignore_errors=True)
        path.parent.rename(place)
        self._scratch()
        return inspect_model(place / path.name)
