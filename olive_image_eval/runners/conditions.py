"""Says what "the same conditions" means, for the cache, for stored runs, for parts and for Ray's workers."""

from collections.abc import Mapping

from olive_image_eval.facts import Environment, ModelFacts, Placement, RunFacts


def conditions(run: RunFacts, model: ModelFacts) -> dict[str, object]:
    """Return all but the image that can change a model's record. The keys are the words that messages use."""
    return {
        "models": model.sha256,
        "batch sizes or outputs": (
            model.batch_size,
            [each.name for each in (model.output, *model.further_outputs, *model.watched.values()) if each],
        ),
        "preprocessing": ((model.preprocess or run.preprocess).fingerprint, run.data.seeded_pixels and run.data.seed),
        **({"decoders": model.output.decoder} if model.output and model.output.decoder else {}),
        **task_conditions(run),
        **device_conditions(model.placement, run.environment),
    }


def task_conditions(run: RunFacts) -> dict[str, object]:
    """Return the conditions without which the records of two runs cannot even be compared."""
    return {"the task": run.task.model_dump(), "the classes": (run.labels.num_outputs, run.labels.subset)}


def device_conditions(placement: Placement, machine: Environment) -> dict[str, object]:
    """Return the conditions that come from where a model runs."""
    python = machine.versions.get("python", "").split(".")[:2]
    return {
        "providers or devices": placement.model_dump(),
        "processors": (machine.cpu, machine.cpu_features),
        "versions": {**machine.versions, "python": python},
    }


def difference(one: Mapping[str, object], other: Mapping[str, object]) -> str | None:
    """Return the name of the first condition in which the two differ, or None if they are the same."""
    return next((what for what in one if one[what] != other.get(what)), None)
