"""What "the same conditions" means, for the cache, for stored runs, for parts and for Ray's workers."""

from collections.abc import Mapping

from olive_image_eval.facts import Environment, ModelFacts, Placement, RunFacts


def conditions(run: RunFacts, model: ModelFacts) -> dict[str, object]:
    """All but the image that can change a model's record, by the words that a message uses for it."""
    return {
        "models": model.sha256,
        "batch sizes or outputs": (
            model.batch_size,
            [each.name for each in (model.output, *model.further_outputs) if each],
        ),
        "preprocessing": ((model.preprocess or run.preprocess).fingerprint, run.data.seeded_pixels and run.data.seed),
        **task_conditions(run),
        **device_conditions(model.placement, run.environment),
    }


def task_conditions(run: RunFacts) -> dict[str, object]:
    """Records that differ in these cannot even be compared."""
    return {"the task": run.task.model_dump(), "the classes": (run.labels.num_outputs, run.labels.subset)}


def device_conditions(placement: Placement, machine: Environment) -> dict[str, object]:
    python = machine.versions.get("python", "").split(".")[:2]
    return {
        "providers or devices": placement.model_dump(),
        "processors": (machine.cpu, machine.cpu_features),
        "versions": {**machine.versions, "python": python},
    }


def difference(one: Mapping[str, object], other: Mapping[str, object]) -> str | None:
    return next((what for what in one if one[what] != other[what]), None)
